"""Exits, forks and small stacks."""

import gc
import os
import sys

import pytest

import shoal
from shoal._runtime.timeline import Chore, chores
from tests.runtime.work import double, positive
from tests.support import run_python

HEADING = """
    import os, signal, sys, threading, time, warnings, numpy as np, shoal
    from shoal._runtime import leaving
    from tests.runtime.work import double, positive, slowly
    warnings.simplefilter("ignore", DeprecationWarning)
    device = sys.argv[1]

    @shoal.kernel
    def settle(x):
        while x > 1.0:
            x = 0.5 * x + 1.0
        return x
"""


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return request.getfixturevalue("gpu") if request.param == "cuda" else "cpu"


def test_an_exit_finishes_work_and_prints_what_nobody_has_read(device, tmp_path):
    script = """
    streams = [shoal.Stream(device) for _ in range(5)]
    x = shoal.asarray([1.0, -1.0, -1.0, -1.0], device)
    for stream, length in zip(streams, (2, 3)):
        kept = positive.options(stream=stream)(x[:length])
    try:
        kept.numpy()
    except shoal.SampleError:
        pass
    with shoal.Graph(device) as graph:
        positive(x)
    (run := graph.launcher(streams[2])).launch()
    streams[3].call(lambda: [][1])
    y = slowly.options(stream=streams[4])(x)
    streams[4].call(lambda: (time.sleep(0.2), print("saved", y.tolist())))
    """
    output = run_python(tmp_path, HEADING + script, device)
    assert output.count("no read or synchronize() raised it") == 3
    for words in ("positive failed: ", "as did 2 more", "IndexError", "saved [2.0, 0.0, 0.0, 0.0]"):
        assert words in output
    assert "cancelled" not in output


def test_an_exit_gives_endless_work_up_and_says_so(device, tmp_path):
    script = """
    leaving._SECONDS = leaving._SECONDS_BEFORE_FUNCTION = 0.3
    x = shoal.full(100_000, 5.0, device=device)
    settle(x[:1] * 0), double(x)
    with shoal.Stream(device) as first:
        y = settle(x)
        first.call(lambda: print("garbage"))
    with shoal.Stream(device):
        double(y)
    shoal.Stream(device).call(lambda: settle(x))
    """
    output = run_python(tmp_path, HEADING + script, device)
    assert output.count("still at work") == 1
    assert "garbage" not in output


@pytest.mark.skipif(sys.platform != "linux", reason="it uses glibc's handlers of an exit")
def test_a_kernel_that_outlives_the_interpreter_does_not_call_it(tmp_path):
    script = """
    import ctypes
    from shoal._backends.cpu import runner
    runner._SECONDS_BETWEEN_POLLS = 0.4
    settle(np.zeros(64))
    threading.Thread(target=settle, args=(np.full(64, 5.0),), daemon=True).start()
    time.sleep(0.2)
    libc = ctypes.CDLL(None)
    libc["__cxa_atexit"](libc.usleep, ctypes.c_void_p(800_000), None)  # a slow library's last work
    """
    assert run_python(tmp_path, HEADING + script, "cpu", SHOAL_NUM_THREADS="1") == ""


def test_an_exit_waits_for_a_long_kernel_whose_samples_keep_ending(tmp_path):
    script = """
    leaving._SECONDS = leaving._SECONDS_BEFORE_FUNCTION = 0.5
    x = np.zeros(1 << 16)
    slowly(x, 1000)
    started = time.perf_counter()
    slowly(x, 1000)
    passes = int(1000 * 1.5 / (time.perf_counter() - started))
    with shoal.Stream("cpu") as stream:
        y = slowly(shoal.asarray(x), passes)
    stream.call(lambda: print("saved", slowly(y, passes).numpy().min()))
    """
    assert run_python(tmp_path, HEADING + script, "cpu", SHOAL_NUM_THREADS="1") == "saved 2.0\n"


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_the_end_of_a_worker_is_an_exit(tmp_path, method):
    script = """
    def work():
        stream = shoal.Stream("cpu")
        y = slowly(shoal.full(2, 1.0, stream=stream))
        stream.call(lambda: (time.sleep(0.2), print("saved", y.tolist(), flush=True)))
        positive(shoal.full(3, -1.0, stream=stream))

    if __name__ == "__main__":
        import multiprocessing
        stream = shoal.Stream("cpu")
        stream.call(lambda: {}["the parent's"])
        (worker := multiprocessing.get_context(sys.argv[2]).Process(target=work)).start()
        worker.join()
    """
    output = run_python(tmp_path, HEADING + script, "cpu", method)
    for words in ("saved [2.0, 2.0]", "positive failed", "KeyError"):
        assert output.count(words) == 1


def test_a_worker_that_imports_shoal_itself_prints_its_failure(tmp_path):
    script = """
    import multiprocessing

    def work():
        import shoal
        (stream := shoal.Stream("cpu")).call(lambda: [][1])

    (worker := multiprocessing.get_context("fork").Process(target=work)).start()
    worker.join()
    """
    assert run_python(tmp_path, script).count("IndexError") == 1


def test_an_exit_does_not_wait_on_pytorchs_stream(gpu, tmp_path):
    pytest.importorskip("torch")
    script = """
    import torch
    leaving._SECONDS = 0.3
    y = settle(torch.full((4,), 5.0, device="cuda"))
    """
    assert "still at work" in run_python(tmp_path, HEADING + script, gpu)


def test_a_dropped_stream_prints_its_unread_failure(device, capsys):
    stream = shoal.Stream(device)
    failed = positive.options(stream=stream)(shoal.full(2, -1.0, device=device))
    stream.record().synchronize()
    assert not capsys.readouterr().err
    del stream, failed
    gc.collect()
    shoal.cuda.empty_cache()
    shoal.Stream(device)
    assert "Sample 0 of positive failed" in capsys.readouterr().err


def test_a_fork_while_other_threads_compile_and_launch(tmp_path):
    script = """
    import itertools, random
    gains, rng, stream = itertools.count(1), shoal.rng(1), shoal.Stream("cpu")
    x = shoal.full(3000, 1.0)

    @shoal.kernel(progress=True)
    def draw(x, rng: shoal.Rng):
        return x + 0 * rng.random()

    def compiles():
        gain = next(gains) + 1000.0 * os.getpid()
        assert shoal.kernel(lambda x: np.exp(x) * gain)(0.0) == gain

    def launches():
        assert slowly(draw(np.ones(300), rng), 20_000)[-1] == 2

    def replays():
        run.launch()
        assert double.options(stream=stream)(x)[0].item() == 2

    def repeat(work):
        while True:
            work()

    with shoal.Graph() as graph:
        slowly(x[:300], 20_000)
    run = graph.launcher(stream)
    for work in (compiles, launches, replays):
        threading.Thread(target=repeat, args=[work], daemon=True).start()
    for _ in range(int(sys.argv[2])):
        time.sleep(random.random() * 0.05)
        if not (child := os.fork()):
            import faulthandler
            faulthandler.dump_traceback_later(40, exit=True)
            compiles(), launches(), replays()
            os._exit(0)
        assert not os.waitpid(child, 0)[1]
    print("done", flush=True)
    os._exit(0)
    """
    forks = int(os.environ.get("SHOAL_TEST_INTERRUPTS", "0")) // 20 or 5
    output = run_python(tmp_path, HEADING + script, "cpu", forks, SHOAL_NUM_THREADS="2")
    assert output.endswith("done\n")


def test_a_fork_does_not_wait_on_an_endless_kernel(tmp_path):
    script = """
    leaving._SECONDS = 0.2
    stream = shoal.Stream("cpu")
    before = double(shoal.full(2, 0.25, stream=stream))
    stuck, event = settle(before + 5), stream.record()
    if not os.fork():
        event.synchronize()
        try:
            stuck.numpy()
        except shoal.Error as error:
            print("fork" in str(error), settle(before).tolist(), flush=True)
        os._exit(0)
    os.wait()
    os._exit(0)
    """
    assert run_python(tmp_path, HEADING + script, "cpu") == "True [0.5, 0.5]\n"


def test_a_fork_waits_for_a_function_that_logs_and_uses_a_pool(tmp_path):
    script = """
    import faulthandler, logging
    from concurrent.futures import ThreadPoolExecutor
    faulthandler.dump_traceback_later(40, exit=True)

    def function():
        time.sleep(0.2)
        logging.getLogger("mine").info("here")
        pool.submit(int).result()

    pool = ThreadPoolExecutor(1)
    shoal.Stream("cpu").call(function)
    if not os.fork():
        os._exit(0)
    print("forked")
    """
    assert run_python(tmp_path, HEADING + script, "cpu") == "forked\n"


def test_a_thread_that_outlives_the_main_one_may_import_shoal(tmp_path):
    script = """
    import threading

    def late():
        threading.main_thread().join()
        import shoal
        print(shoal.Device("cpu"))

    threading.Thread(target=late).start()
    """
    assert run_python(tmp_path, script) == "cpu\n"


def test_a_forked_child_may_drop_what_used_a_gpu(gpu, tmp_path):
    script = """
    import gc
    with shoal.Stream(device) as stream:
        y = double(shoal.full(4, 1.0, device=device))
    with shoal.Graph(device) as graph:
        double(y)
    (run := graph.launcher(stream)).launch()
    if not os.fork():
        del stream, y, graph, run
        gc.collect()
        print(double(np.ones(2)).tolist(), flush=True)
        os._exit(0)
    os.wait()
    """
    assert run_python(tmp_path, HEADING + script, gpu) == "[2.0, 2.0]\n"


def test_a_lost_gpu_does_not_fail_calls_on_the_cpu():
    def fail():
        raise shoal.DeviceError("lost")

    chores.add(chore := Chore([], fail))
    assert double(1.0) == 2
    assert chore not in chores


def test_kernels_run_on_threads_with_small_stacks(tmp_path):
    script = """
    @shoal.kernel(math="exact")
    def wide(x, n):
        state = [x + at for at in range(300)]
        for _ in range(n):
            state = [0.5 * (a + b) for a, b in zip(state, state[1:] + state[:1])]
        return sum(state)

    @shoal.kernel
    def rows(a: shoal.Row, b: shoal.Row):
        total = 0.0
        for at in range(len(a)):
            total = 0.5 * total + a[at] * b[at]
        return total

    def nested(x, depth):
        return x if depth == 0 else nested(x + 1.0, depth - 1)

    def run():
        assert shoal.kernel(lambda x: nested(x, 90))(0.0) == 90
        x, n, a = np.arange(3000.0), np.arange(3000) % 50, np.ones((3000, 600))
        for stream in (None, shoal.Stream("cpu")):
            with stream or shoal.Stream.default():
                assert wide(shoal.asarray(x), n)[-1].item() == wide.python(x[-1], n[-1])
                assert rows(shoal.asarray(a), a)[-1].item() == 2
        print("done")

    threading.stack_size(96 << 10)
    (thread := threading.Thread(target=run)).start()
    thread.join()
    print(threading.stack_size())
    """
    assert run_python(tmp_path, HEADING + script, "cpu", SHOAL_NUM_THREADS="3") == "done\n98304\n"
