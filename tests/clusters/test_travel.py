"""Kernels reach workers that have never seen their source."""

import pickle
import sys

import numpy as np
import pytest

import shoal
from shoal._backends.cpu import threads
from shoal._backends.cpu.runner import Runner
from shoal._kernel.tracing import TracedSpecialization
from tests.clusters.support import Wire, run_walk, walk
from tests.support import assert_identical, run_python

SCALE = 2.0

NOTEBOOK = '''
    from IPython.core.interactiveshell import InteractiveShell

    CELLS = """
    import contextlib, numpy as np, shoal
    from tests.clusters.support import local_client
    ---
    SHIFT, TABLE = 1, np.arange(10)
    def helper(k):
        return TABLE[k] + SHIFT
    def times(factor):
        return shoal.kernel(lambda k: factor * helper(k))
    def decay(t, y):
        return -SHIFT * y
    ---
    executor = (stack := contextlib.ExitStack()).enter_context(local_client(1))
    f = times(2).options(executor=executor)
    print(f([1, 2]).tolist())
    ---
    SHIFT = 2
    print(f([1, 2]).tolist())
    ---
    TABLE[1] = 10
    print(f([1, 2]).tolist())
    ---
    def helper(k):
        return -k
    print(f([1, 2]).tolist())
    ---
    solution = shoal.ode.solve_ivp(decay, (0, 1), [[1.0]], rtol=1e-8, executor=executor)
    print(round(float(np.log(solution.y_final[0, 0])), 3))
    ---
    from __future__ import annotations
    import dataclasses
    @dataclasses.dataclass(frozen=True)
    class Spring:
        k: int
        def force(self, x):
            return self.k * x
    ---
    SPRING, STEPS = Spring(3), (lambda x: x + SHIFT, times(10))
    ---
    @shoal.kernel
    def pull(v: shoal.Vec[2], extra=100):
        return Spring(SPRING.k).force(v[0]) + STEPS[0](v[1]) + STEPS[1](1) + extra
    def study(n):
        return int(pull([n, 0]))
    first = executor.submit(pull, [[1, 2]])
    print(first.result(), executor.gather(executor.map(study, [0, 1])))
    SHIFT = 3
    print(executor.submit(pull, [[1, 2]]).result())
    stack.close()
    """
    if __name__ == "__main__":
        shell = InteractiveShell.instance()
        for cell in CELLS.split("---"):
            shell.run_cell(cell).raise_error()
'''


def test_from_a_notebook(tmp_path):
    pytest.importorskip("IPython")
    pytest.importorskip("distributed")
    output = run_python(tmp_path, NOTEBOOK, IPYTHONDIR=str(tmp_path))
    assert "[4, 6]\n[6, 8]\n[24, 8]\n[-2, -4]\n-2.0\n[97] [92, 95]\n[98]\n" in output


def test_from_a_script_that_never_imports_dask(tmp_path):
    script = """
        import multiprocessing, os, sys, shoal
        from concurrent.futures import ProcessPoolExecutor

        if __name__ == "__main__":
            os.environ.pop("SHOAL_NUM_THREADS", None)

            @shoal.kernel
            def square(x):
                return x * x

            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                print(square.options(executor=pool)([2, 3]).tolist())
                print(pool.submit(os.getenv, "SHOAL_NUM_THREADS").result())
            print({"dask", "distributed"} & set(sys.modules))
    """
    assert run_python(tmp_path, script) == "[4, 9]\nNone\nset()\n"


def test_a_task_of_another_process_takes_one_thread_and_leaves_no_trace(monkeypatch):
    seen, launch = set(), Runner.launch
    monkeypatch.delenv("SHOAL_NUM_THREADS", raising=False)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr("shoal._kernel.cluster.preparing.this_process", lambda: "another")
    monkeypatch.setattr(
        Runner,
        "launch",
        lambda *a, **k: seen.add(threads.thread_count()) or launch(*a, **k),
    )
    run_walk(executor=Wire())
    assert (seen, threads.thread_count()) == ({1}, 8)
    monkeypatch.setenv("SHOAL_NUM_THREADS", "3")
    run_walk(executor=Wire())
    assert seen == {1, 3}


def test_a_kernel_is_pickled_as_a_function_would_be(monkeypatch):
    cloudpickle = pytest.importorskip("cloudpickle")

    @shoal.kernel(max_steps=5)
    def power(x, n: shoal.Static = 3):
        return x * power(x, n - 1) if n else SCALE

    sent, by_name = cloudpickle.dumps(power), pickle.dumps(walk, 2)
    monkeypatch.setitem(globals(), "SCALE", 0.0)
    assert pickle.loads(sent)([2, 3]).tolist() == [16, 54]
    for each in (by_name, cloudpickle.dumps(walk)):
        assert len(each) < 1000 and pickle.loads(each).__wrapped__ is walk.__wrapped__
    monkeypatch.delattr("tests.clusters.support.walk")
    with pytest.raises(shoal.Error, match="walk was pickled by name"):
        pickle.loads(by_name)


def test_a_modules_global_has_the_callers_value(processes, monkeypatch):
    scaled = shoal.kernel(lambda x: SCALE * x, executor=processes)
    for scale in (2.0, 3.0, 2.0):
        monkeypatch.setattr(sys.modules[__name__], "SCALE", scale)
        assert scaled(np.ones(1000)).tolist() == [scale] * 1000


def test_a_worker_compiles_once_for_all_tasks_and_calls(monkeypatch):
    made, program = [], TracedSpecialization.program
    monkeypatch.setattr(TracedSpecialization, "program", lambda *a: made.append(a) or program(*a))
    odd = shoal.kernel(lambda x, y: 12345 * x + y, executor=(wire := Wire()))
    for n in (5000, 7001):
        assert_identical(odd(np.arange(n), n), 12345 * np.arange(n) + n)
    assert len(wire.sizes) > 10 and len(made) == 1


def test_a_very_long_chain_of_operations_travels():
    @shoal.kernel
    def chain(x):
        while x < 100:
            for k in tuple(range(1200)):
                x = x + (k % 7, -k % 5)[k % 2]
        return x

    assert_identical(chain.options(executor=Wire())(np.arange(9)), chain(np.arange(9)))


def test_a_plugin_travels(processes, tmp_path, monkeypatch):
    example = np.ones((4, 2)), np.ones(4), np.ones(9), 1, np.ones((4, 3)), np.arange(7)
    shoal.plugins.export(tmp_path / "bundle", {"walk": (walk, example)})
    expected = run_walk()
    plugin = shoal.plugins.Registry.load(tmp_path / "bundle")["walk"]
    monkeypatch.setattr("tests.clusters.support.walk", plugin)
    assert_identical(run_walk(executor=processes), expected)


def test_a_worker_of_another_version_is_refused(processes, monkeypatch):
    monkeypatch.setattr(shoal, "__version__", "0.0.1")
    with pytest.raises(shoal.Error, match=r"caller has 0\.0\.1.*same version"):
        run_walk(executor=processes)
