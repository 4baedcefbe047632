"""A batch on the host goes through a GPU in parts, with the results of the whole run."""

import os
import signal
import threading

import numpy as np
import pytest

import shoal
from shoal._kernel import parts
from shoal._runtime.devices import backend_of
from tests.support import assert_identical, target_of

N = 10_007
WEIGHTS = np.linspace(0, 1, 7)


@pytest.fixture
def started(gpu, monkeypatch):
    """The sizes of the parts that have been started, which are made small."""
    for name, value in {"BYTES": 64, "SAMPLES": 100}.items():
        monkeypatch.setattr(parts, f"_FEWEST_{name}", value)
        monkeypatch.setattr(parts, f"_USUAL_{name}", 10 * value)
    sizes, start = [], parts._Parts._start
    monkeypatch.setattr(parts._Parts, "_start", lambda *a: sizes.append(a[1].size) or start(*a))
    return sizes


def walk(x, v: shoal.Vec[2], row: shoal.Row, total: shoal.Accumulator, rng: shoal.Rng):
    steps = 0
    while x < 3:
        x, steps = x + rng.random(), steps + 1
    row[steps % len(row)] = WEIGHTS[steps % 7] + shoal.sample_index()
    total[steps % 4] += 1
    return x, v * steps


@pytest.mark.parametrize("shape", [(N,), (7, 1430), (3, 1, 2111)])
@pytest.mark.parametrize("progress", [False, True])
def test_all_kinds_of_argument(started, shape, progress):
    draw, kernel = np.random.default_rng(0), shoal.kernel(walk, progress=progress)
    x, v = draw.random((*shape, 2))[..., 0], draw.random((shape[-1], 2))
    host = [x, v, np.zeros((*shape, 3)), np.zeros(4, int)]
    there = [shoal.asarray(each, "cuda") for each in host]
    generators = shoal.rng(3), shoal.rng(3)
    for _ in range(3):
        found = kernel.options(device="cuda").run(*host, generators[0])
        wanted = kernel.run(*there, generators[1])
        for ours, theirs in zip(
            (*found.value, *found[1:], *host), (*wanted.value, *wanted[1:], *there), strict=True
        ):
            assert type(ours) is np.ndarray
            assert_identical(ours, theirs.numpy())
    assert len(started) > 12 and sum(started) == 3 * x.size


def test_parts_that_are_too_large_to_stage(started, monkeypatch):
    monkeypatch.setattr(parts, "_MOST_STAGED", 0)
    x = np.arange(2.0 * N)
    assert_identical(
        shoal.kernel(lambda a, b: a - b, device="cuda")(x[::2], x[:N]), np.arange(float(N))
    )
    assert sum(started) == N


def test_the_failures_of_all_parts_are_one_error(started):
    def root(x):
        assert x >= 0
        return x

    x, out = np.arange(float(N)), np.zeros(N)
    x[[4000, 4001, N - 1]] = -1
    with pytest.raises(shoal.SampleError, match="Sample 4000 of root failed, as did 2 more"):
        shoal.kernel(root, device="cuda")(x, out=out)
    assert_identical(out, np.where(x < 0, np.nan, x))
    assert_identical(shoal.kernel(root, device="cuda")(abs(x)), abs(x))


@pytest.mark.parametrize("source", [np.s_[:-1], np.s_[1:], np.s_[:0:-1]])
def test_inputs_are_read_before_out_is_written(started, source):
    data = np.arange(N + 1.0)
    wanted = 2 * data[source]
    shoal.kernel(lambda x: 2 * x, device="cuda")(data[source], out=data[1:])
    assert_identical(data[1:], wanted)
    assert len(started) > 4


def test_a_solve_and_a_plugin(started, tmp_path):
    rates = np.linspace(0.5, 2, N)
    found = shoal.ode.solve_ivp(
        lambda t, y, k: -k * y,
        (0, 1),
        [1.0],
        t_eval=[0.5, 1],
        args=(rates,),
        rtol=1e-9,
        device="cuda",
    )
    np.testing.assert_allclose(found.y[:, 0], np.exp(-np.outer(rates, [0.5, 1])), atol=1e-5)
    assert found.success.all() and sum(started) == N
    example = shoal.kernel(lambda x, y: x + y), (rates, rates)
    shoal.plugins.export(tmp_path, {"add": example}, target_of("cuda"))
    add = shoal.plugins.Registry.load(tmp_path)["add"].options(device="cuda")
    assert_identical(add(rates, 1.0), rates + 1)
    assert sum(started) == 2 * N


def test_a_batch_that_the_gpu_has_no_room_for(gpu, monkeypatch):
    shoal.cuda.empty_cache()
    backend = backend_of(shoal.Device(gpu))
    allocate = backend.allocate
    monkeypatch.setattr(
        backend, "allocate", lambda n, pinned: allocate(n, pinned) if pinned or n < 2**20 else None
    )
    x = np.arange(2.0**22)
    with pytest.raises(MemoryError):
        shoal.asarray(x, gpu)
    assert_identical(shoal.kernel(lambda x: x + 1, device=gpu)(x), x + 1)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_large_results_are_the_callers_own(gpu):
    kernel, x = shoal.kernel(lambda x, a: x + a, device=gpu), np.arange(2.0**21)
    kept = [kernel(x, a)[5:] for a in range(4)]
    for a in range(4):
        kernel(x, -1)
        assert_identical(kept[a], x[5:] + a)
    if not (child := os.fork()):
        kept[1][0] = 0
        os._exit(int(kept[1][1]))
    assert (os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), kept[1][0]) == (7, 6)


def test_ctrl_c_stops_all_parts(started, interruptible):
    def endless(x):
        while x > 0:
            x = x * 1.0 + 0.0 * x
        return x

    kernel = shoal.kernel(endless, device="cuda")
    assert not kernel(np.zeros(N)).any()
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        kernel(np.ones(N))
    assert_identical(kernel(-np.ones(N)), -np.ones(N))
    shoal.cuda.empty_cache()  # which waits for all that is under way
