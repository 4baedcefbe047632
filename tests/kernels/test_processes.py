"""Where a kernel's source comes from, other processes, and Ctrl-C."""

import doctest
import importlib.util
import linecache
import os
import pickle
import re
import subprocess
import sys

import numpy as np
import pytest

import shoal
from shoal._backends.cpu.threads import thread_count
from tests.support import interrupt_once_running, run_python, start_python

DEFINITION = "def f(x):\n    return x + 1\n"


def test_a_kernel_from_ipython(tmp_path):
    pytest.importorskip("IPython")
    script = """
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        shell.run_cell("import shoal\\ndef helper(x):\\n    return x + 1")
        shell.run_cell("@shoal.kernel\\ndef f(x):\\n    return 2 * helper(x)")
        shell.run_cell("print(f([1, 2]).tolist())")
        shell.run_cell("def helper(x):\\n    return x + 2")
        shell.run_cell("print(f([1, 2]).tolist())")
    """
    assert run_python(tmp_path, script, IPYTHONDIR=str(tmp_path)) == "[4, 6]\n[6, 8]\n"


def test_a_kernel_from_a_doctest():
    text = """
    >>> @shoal.kernel
    ... def f(x):
    ...     return x + 1
    >>> f([1, 2]).tolist()
    [2, 3]
    """
    test = doctest.DocTestParser().get_doctest(text, {"shoal": shoal}, "example", None, 0)
    assert tuple(doctest.DocTestRunner().run(test)) == (0, 2)


def test_a_kernel_from_the_prompt(tmp_path):
    typed = f"import shoal\n{DEFINITION}\nprint(shoal.kernel(f)([1, 2]).tolist())\n"
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    result = subprocess.run(
        [sys.executable, "-i"], input=typed, text=True, capture_output=True, env=environment
    )
    if sys.version_info >= (3, 13):
        assert "[2, 3]" in result.stdout
    else:
        assert re.search(r"CompileError.*source.*file", result.stderr)


def test_source_that_is_only_in_linecache():
    name = "<python-input-7>"
    linecache.cache[name] = len(DEFINITION), None, DEFINITION.splitlines(keepends=True), name
    exec(compile(DEFINITION, name, "exec"), names := {})
    assert shoal.kernel(names["f"])(1) == 2


def test_no_source_is_an_error_with_the_remedy():
    exec(DEFINITION, names := {})
    with pytest.raises(shoal.CompileError, match=r"source.*file"):
        shoal.kernel(names["f"])(1)


def test_lambdas_on_one_line_are_told_apart():
    plus, times = shoal.kernel(lambda x: x + 3), shoal.kernel(lambda x: x * 3)
    assert (plus(2), times(2)) == (5, 6)


def test_the_imported_definition_runs_after_an_edit(tmp_path):
    path = tmp_path / "model.py"
    path.write_text(f"import shoal\n{DEFINITION}@shoal.kernel\ndef g(x):\n    return 2 * f(x)\n")
    spec = importlib.util.spec_from_file_location("model", path)
    spec.loader.exec_module(model := importlib.util.module_from_spec(spec))
    path.write_text(path.read_text().replace("1", "100").replace("2", "200"))
    linecache.checkcache()
    assert model.g(1) == 4


def test_a_used_kernel_travels_to_a_spawned_worker(device, tmp_path):
    script = """
        import multiprocessing, sys, shoal

        @shoal.kernel(device=sys.argv[1])
        def square(x):
            return x * x

        if __name__ == "__main__":
            square([1.0])
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.apply(square.options(math="exact"), ([2.0, 3.0],)).tolist())
    """
    assert run_python(tmp_path, script, device) == "[4.0, 9.0]\n"


def test_a_created_stream_does_not_travel():
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(shoal.Stream("cpu"))


def test_import_starts_and_imports_nothing_heavy(tmp_path):
    script = """
        import sys, shoal
        shoal.Device("cuda")
        print(sorted({"cuda", "llvmlite", "torch", "cupy", "jax", "tqdm"} & set(sys.modules)))
    """
    assert run_python(tmp_path, script) == "[]\n"


def test_fork_after_use(device, tmp_path):
    script = """
        import os, sys, threading, warnings, numpy as np, shoal
        warnings.simplefilter("ignore")

        @shoal.kernel(device=sys.argv[1])
        def count(n):
            total = 0.0
            while total < n:
                total += 1.0
            return total

        work = np.full(2000, 5000.0)
        count(work)
        if os.fork() == 0:
            try:
                print(count(work).sum(), threading.active_count(), flush=True)
            except shoal.DeviceError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
    """
    output = run_python(tmp_path, script, device, SHOAL_NUM_THREADS="3")
    assert output == "10000000.0 3\n" if device == "cpu" else "spawn" in output


def test_fork_while_a_stream_is_busy(tmp_path):
    script = """
        import os, time, warnings, shoal
        warnings.simplefilter("ignore")
        stream = shoal.Stream("cpu")
        stream.call(lambda: time.sleep(0.5))
        x = shoal.full(2, 7, stream=stream)
        if os.fork() == 0:
            print(x.tolist(), flush=True)
            os._exit(0)
        os.wait()
    """
    assert run_python(tmp_path, script) == "[7, 7]\n"


ENDLESS = """
    import signal, sys, numpy as np, shoal
    signal.signal(signal.SIGINT, signal.default_int_handler)
    device, schedule, where = sys.argv[1:]

    @shoal.kernel(schedule=schedule)
    def settle(x):
        while x > 1.0:
            x = 0.5 * x + 1.0
        return x

    stream = shoal.Stream.default(device) if where == "default" else shoal.Stream(device)
    endless = shoal.full(1_000_000, 5.0, stream=stream)
    settle(shoal.zeros(4, stream=stream)).numpy()
    try:
        print("running", flush=True)
        result = settle(settle(endless))
        if where == "event":
            stream.record().synchronize()
        with shoal.Stream(device) if where == "another" else stream:
            result.copy().numpy()
    except KeyboardInterrupt:
        print("stopped", settle(shoal.full(2, 0.5, stream=stream)).tolist())
    if where != "default":
        try:
            print(result.numpy())
        except shoal.Error as error:
            assert "Ctrl-C" in str(error)
"""


@pytest.mark.parametrize(
    ("schedule", "where"),
    [
        ("static", "default"),
        ("refill", "default"),
        ("static", "created"),
        ("refill", "another"),
        ("refill", "event"),
    ],
)
def test_ctrl_c_stops_an_endless_kernel(device, tmp_path, schedule, where):
    process = start_python(tmp_path, ENDLESS, device, schedule, where)
    try:
        interrupt_once_running(process)
        assert process.communicate(timeout=60)[0] == "stopped [0.5, 0.5]\n"
    finally:
        process.kill()


COUNTED = """
    import signal, sys, numpy as np, shoal
    signal.signal(signal.SIGINT, signal.default_int_handler)
    device, schedule, samples, passes = sys.argv[1:]

    @shoal.kernel(device=device, schedule=schedule)
    def plain(x, passes, total: shoal.Accumulator):
        for _ in range(passes + shoal.sample_index() % 13):
            x = 0.5 * x + 1.0
        total[0] += x

    # Its lanes burn fuel at different rates, so they do not all see a cancel at once.
    @shoal.kernel(device=device, schedule=schedule)
    def uneven(x, passes, total: shoal.Accumulator):
        at = shoal.sample_index()
        for _ in range(passes + at % 13):
            x = 0.5 * x + 1.0
        if at % 3 == 0:
            for _ in range(200):
                x = 0.5 * x + 1.0
        total[0] += x

    for kernel in (plain, uneven):
        kernel.options(n=5)(2.0, 1, np.zeros(1))
        try:
            print("running", flush=True)
            kernel.options(n=int(samples))(5.0, int(passes), np.zeros(1))
        except KeyboardInterrupt:
            kernel.options(n=1_000_003)(2.0, 1, total := np.zeros(1))
            print("stopped", total[0], flush=True)
"""


@pytest.mark.parametrize(
    ("schedule", "samples", "passes"),
    [("static", 1000, 2**62), ("refill", 1000, 2**62), ("refill", 2**44, 1)],
)
def test_ctrl_c_stops_loops_of_known_length(device, tmp_path, schedule, samples, passes):
    process = start_python(tmp_path, COUNTED, device, schedule, samples, passes)
    try:
        for _ in range(2):
            interrupt_once_running(process)
            assert process.stdout.readline() == "stopped 2000006.0\n"
        assert process.communicate(timeout=60)[0] == ""
    finally:
        process.kill()


def test_progress_counts_every_sample(device, monkeypatch, capsys):
    monkeypatch.setattr("shoal._kernel.progress._SECONDS_UNSEEN", 0)

    @shoal.kernel(device=device, progress=True)
    def halvings(x):
        count = 0
        while x > 1:
            x, count = x / 2, count + 1
        return count

    assert halvings(np.full(1234, 8.0)).tolist() == [3] * 1234
    assert re.search(r"halvings: 100%.*1234/1234", capsys.readouterr().err)


def test_threads_follow_the_setting_or_else_the_affinity(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 4, 5}, raising=False)
    monkeypatch.delenv("SHOAL_NUM_THREADS", raising=False)
    assert thread_count() == 3
    monkeypatch.setenv("SHOAL_NUM_THREADS", "7")
    assert thread_count() == 7
    monkeypatch.setenv("SHOAL_NUM_THREADS", "all")
    with pytest.raises(ValueError, match="SHOAL_NUM_THREADS"):
        shoal.kernel(lambda x: np.exp(x))(np.ones(10**7))
