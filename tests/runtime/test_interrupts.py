"""Interrupts at any instant. `SHOAL_TEST_INTERRUPTS=2000` is the long mode."""

import contextlib
import gc
import itertools
import os
import random
import signal
import sys
import threading
import time
import weakref

import numpy as np
import pytest

import shoal
from shoal._runtime import cancelling
from tests.runtime.interrupting import (
    WORK,
    Alarm,
    compiling,
    elsewhere,
    interrupt_after,
    interrupt_at,
)
from tests.runtime.work import double, held, positive, slowly

ROUNDS = int(os.environ.get("SHOAL_TEST_INTERRUPTS", "0"))


@pytest.fixture(autouse=True, scope="module")
def no_old_garbage():
    """JAX's hook, and the finalizers of what other tests have left, would swallow interrupts."""
    gc.collect()
    gc.freeze()
    hooks, gc.callbacks[:] = gc.callbacks[:], []
    yield
    gc.callbacks[:] = hooks
    gc.unfreeze()


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return request.getfixturevalue("gpu") if request.param == "cuda" else "cpu"


@pytest.fixture(params=WORK, ids=lambda make: make.__name__)
def work(request, device, monkeypatch):
    # A busy machine must not make short work look long.
    monkeypatch.setattr(cancelling, "SECONDS_OF_GRACE", 30)
    (work := request.param(device))()
    work.is_slow = request.param is compiling
    return work


def check(work):
    elsewhere(work)
    work()


def test_an_interrupt_at_each_step_in_turn(work):
    stride = (1 if ROUNDS else 13) * (61 if work.is_slow else 1)
    for step in itertools.count(0, stride):
        if not interrupt_at({step}, work, (KeyboardInterrupt, Alarm)[step // stride % 3 == 2]):
            break
        check(work)
    assert step > 20  # even a repeated call on the CPU has so many


def test_a_second_interrupt_while_the_first_is_handled(work):
    draws = random.Random(0)
    for _ in range((ROUNDS or 20) // (10 if work.is_slow else 1)):
        first = int(2 ** draws.uniform(3, 12))
        interrupt_at({first, first + draws.randrange(1, 25)}, work)
        check(work)


def test_interrupts_at_random_times(work):
    draws = random.Random(0)
    started = time.perf_counter()
    work()
    period = time.perf_counter() - started
    for _ in range((ROUNDS or 20) // (10 if work.is_slow else 1)):
        kind, again = draws.choice([KeyboardInterrupt, Alarm]), draws.choice([0, 0, 2e-4])
        interrupt_after(1e-5 + draws.random() * min(period, 0.1), work, kind, again)
        check(work)


def test_dropping_a_stream_runs_no_python_that_could_swallow_an_interrupt():
    stream, calls = shoal.Stream("cpu"), []
    result = positive.options(stream=stream)(shoal.full(2, 1.0))
    stream.record().synchronize()
    gc.collect()
    dropped = weakref.ref(stream)
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code))
    try:
        del stream, result
        gc.collect()
    finally:
        sys.setprofile(None)
    assert dropped() is None
    assert [code for code in calls if code.co_filename.startswith(shoal.__path__[0])] == []


@shoal.kernel
def settle(x):
    """It never ends above 1."""
    while x > 1.0:
        x = 0.5 * x + 1.0
    return x


def ctrl_c(function, *args, **kwargs):
    def once():
        function(*args, **kwargs)
        raise AssertionError("it ended by itself")

    interrupt_after(0.1, once)


def cancelled(array):
    with pytest.raises(shoal.Error, match="Ctrl-C"):
        array.numpy()


@pytest.fixture
def ends(device):
    """Arrays on which `settle` ends and does not."""
    fine, endless = (shoal.full(2000, value, device=device) for value in (0.5, 5.0))
    double(settle(fine))
    settle(fine, out=fine)
    return fine, endless


def test_only_work_that_had_not_ended_is_spoilt(device, ends):
    stream, other = shoal.Stream(device), shoal.Stream(device)
    with stream:
        before, stuck, after = (settle(ends[at]) for at in (0, 1, 0))
    with other:
        apart, derived = double(ends[0]), double(stuck)
    ctrl_c(before.numpy)
    assert (before.numpy() == 0.5).all()
    assert (apart.numpy() == 1).all()
    for array in (stuck, after, derived):
        cancelled(array)


def test_a_cancelled_array_is_mended_only_by_writing_all_of_it(device, ends):
    with shoal.Stream(device) as stream:
        whole, part = settle(ends[1]), settle(ends[1])
    ctrl_c(stream.synchronize)
    whole[...], part[:5] = 1, 1
    assert (whole.numpy() == 1).all()
    cancelled(part)


def test_a_generator_outlives_a_cancel(device, ends):
    rng = shoal.rng(1)

    @shoal.kernel
    def draw(x, rng: shoal.Rng):
        return settle(x) + rng.random()

    with shoal.Stream(device):
        first = draw(ends[0], rng).numpy()
        ctrl_c(draw(ends[1], rng).numpy)
        assert not np.isin(draw(ends[0], rng).numpy(), first).any()


def test_another_thread_hears_that_its_work_was_cancelled(device, ends):
    stream, heard = shoal.Stream(device), []
    stuck = settle.options(stream=stream)(ends[1])

    def read():
        with pytest.raises(shoal.Error, match="Ctrl-C") as caught:
            stuck.numpy()
        heard.append(caught)

    (reader := threading.Thread(target=read, daemon=True)).start()
    ctrl_c(stream.synchronize)
    reader.join(60)
    assert heard


def test_a_graph_that_is_launched_again_is_known_to_be_cancelled(device, ends):
    # The first launch turns 1 into 2, on which the second never ends.
    x = shoal.full(4, 1.0, device=device)
    with shoal.Graph(device) as graph:
        double(settle(x), out=x)
    run = graph.launcher()
    run.launch()
    run.synchronize()
    run.launch()
    ctrl_c(run.synchronize)
    cancelled(x)
    x[...] = 0.25
    run.launch()
    assert x.tolist() == [0.5] * 4


@pytest.mark.parametrize("make", [shoal.Stream.default, shoal.Stream])
def test_a_graph_runs_again_after_a_cancel(device, ends, make):
    x = ends[1].copy()
    with shoal.Graph(device) as graph:
        y = settle(x)
        z = double(y)
    with make(device):
        ctrl_c(lambda: (graph(), z.numpy()))
        x[...] = 0.25
        graph()
    assert (y.numpy() == 0.25).all()
    assert (z.numpy() == 0.5).all()


def test_ctrl_c_does_not_wait_for_a_function(device):
    with held(stream := shoal.Stream(device)):
        ctrl_c(stream.synchronize)
        assert not stream.is_idle
    assert shoal.zeros(1, stream=stream).tolist() == [0]


def test_another_error_ends_a_wait_and_cancels_nothing(device, ends):
    with held(stream := shoal.Stream(device)):
        y = double.options(stream=stream)(ends[0])
        interrupt_after(0.05, stream.synchronize, Alarm)
    assert (y.numpy() == 1).all()


@pytest.mark.parametrize("kind", [KeyboardInterrupt, Alarm])
def test_a_storm_of_interrupts_stops_an_endless_kernel(device, ends, kind):
    for again in (1e-4, 1e-3, 0.03):
        interrupt_after(0.02, lambda: settle(ends[1]), kind, again)
        assert (settle(ends[0]).numpy() == 0.5).all()


def test_ctrl_c_is_heard_with_thousands_of_launches_waiting(device, ends):
    with shoal.Stream(device) as stream:
        settle(ends[1])
        interrupt_after(0.5, lambda: double(ends[0]))
        with contextlib.suppress(AssertionError):  # a GPU's full queue was a wait already
            ctrl_c(stream.synchronize)
        assert (double(ends[0]).numpy() == 1).all()


@pytest.mark.parametrize("size", [2**13, 2**17, 2**20, 2**22])
def test_ctrl_c_is_heard_during_an_upload(gpu, size):
    x, target = shoal.full(4, 5.0, device=gpu), shoal.empty(size, device=gpu)
    settle(x * 0)

    def upload():
        target[...] = np.ones(size)
        target.numpy()

    with shoal.Stream(gpu) as stream:
        settle(x)
        ctrl_c(upload)
    assert stream.is_idle


def test_ctrl_c_is_heard_while_new_code_waits_to_be_loaded(device, ends):
    new = shoal.kernel(lambda x: x + 0.40625)
    with shoal.Stream(device) as stream:
        settle(ends[1])
        interrupt_after(3 if device == "cuda" else 0.01, lambda: new(ends[0]).numpy())
        with contextlib.suppress(AssertionError):  # the first may have met a wait already
            ctrl_c(stream.synchronize)
        assert (new(ends[0]).numpy() == 0.90625).all()


def test_an_interrupted_large_copy_spoils_no_other(gpu):
    data, draws = np.arange(2.0**22), random.Random(0)
    for _ in range(ROUNDS // 10 or 10):
        interrupt_after(draws.uniform(1e-4, 0.02), lambda: shoal.asarray(-data[::-1], gpu).numpy())
        assert np.array_equal(shoal.asarray(data, gpu).numpy(), data)


@pytest.fixture
def torch(gpu):
    return pytest.importorskip("torch")


@pytest.mark.parametrize("way", ["tensor", "on a stream", "exported", "upstream"])
def test_ctrl_c_spares_what_another_library_has_been_given(torch, way):
    x, stream = torch.full((100,), 10.0, dtype=torch.float64, device="cuda"), shoal.Stream("cuda")
    mine, on_stream = shoal.full(100, 10.0, device="cuda"), slowly.options(stream=stream)

    def give(passes):
        if way == "tensor":
            return slowly(x, passes), lambda: positive(x)
        if way == "on a stream":
            return on_stream(x, passes), double.options(stream=stream)(mine).numpy
        y = on_stream(mine, passes)
        if way == "exported":
            return torch.from_dlpack(y), y.numpy
        return slowly(y, 0, out=torch.empty_like(x)) - 1, y.numpy

    give(1)[1]()
    given, wait = give(80_000_000)
    ctrl_c(wait)
    assert (given == 11).all()


def test_waiting_for_the_stream_cancels_that_too_with_a_warning(torch):
    x = torch.full((100,), 5.0, device="cuda")
    stream = shoal.Stream.adopt(theirs := torch.cuda.Stream())
    settle(x * 0)
    with torch.cuda.stream(theirs):
        theirs.wait_stream(torch.cuda.default_stream())
        settle(x)
    with pytest.warns(shoal.AccuracyWarning, match="another library"):
        ctrl_c(stream.synchronize)
    assert stream.is_idle


def test_an_endless_kernel_after_a_finished_tensor_is_cancelled(torch):
    x = torch.full((100,), 5.0, device="cuda")
    settle(shoal.asarray(x * 0)).numpy()
    doubled = [double(x) for _ in range(20)]
    ctrl_c(settle(shoal.asarray(x)).numpy)
    assert (doubled[-1] == 10).all()


def test_the_handlers_of_signals_are_left_alone():
    before = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGALRM)]
    shoal.kernel(lambda x: x + 0.375)(np.ones(10**6))
    assert [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGALRM)] == before
