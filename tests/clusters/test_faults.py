"""Lost workers, errors, Ctrl-C and calls that make no sense."""

import contextlib
import os
import pickle
import signal
import threading
import time
from concurrent.futures import Future

import numpy as np
import pytest

import shoal
from tests.clusters.support import Wire, run_walk
from tests.support import assert_identical

double = shoal.kernel(lambda x: 2 * x)


@shoal.kernel
def count(x, tally: shoal.Accumulator):
    tally[0] += 1


def test_all_workers_share_the_work_and_the_table_is_sent_once(client, monkeypatch):
    sizes, submit = [], client.submit

    def measured(function, *args, **keywords):
        sizes.append(len(pickle.dumps([x for x in args if not hasattr(x, "key")])))
        return submit(function, *args, **keywords)

    def executed():
        return client.run(lambda dask_worker: dask_worker.state.executed_count)

    client.wait_for_workers(2, timeout=60)
    monkeypatch.setattr(client, "submit", measured)
    table, at, before = np.random.default_rng(0).random(1_500_000), np.arange(50_000), executed()
    assert_identical(shoal.kernel(lambda at: table[at], executor=client)(at), table[at])
    assert sum(sizes) < table.nbytes + 1.2 * at.nbytes
    assert all(done > before[worker] + 1 for worker, done in executed().items())


def test_a_clients_own_executor_is_fed_by_the_size_of_the_cluster(client, monkeypatch):
    executor, x, tasks = client.get_executor(), np.arange(20), []
    monkeypatch.setattr(client, "nthreads", lambda: {"a": 4, "b": 6})
    monkeypatch.setattr(
        executor, "submit", lambda *a, to=executor.submit: tasks.append(a) or to(*a)
    )
    assert_identical(double.options(executor=executor)(x), 2 * x)
    assert len(tasks) == 10


class Stalled(Wire):
    """Finishes one task, and then calls `mishap` on the future of the next. The rest wait."""

    def __init__(self, mishap):
        super().__init__()
        self.waiting, self._mishap = [], mishap

    def submit(self, function, *args):
        if not self.sizes:
            return super().submit(function, *args)
        self.waiting.append(future := Future())
        if len(self.waiting) == 5:  # this one follows the first outcome
            self._mishap(self.waiting.pop(0))
        return future


def interrupt(future):
    threading.Timer(0.05, signal.pthread_kill, (threading.get_ident(), signal.SIGINT)).start()


@pytest.mark.parametrize(
    ("mishap", "error"),
    [(lambda future: future.set_exception(OSError()), OSError), (interrupt, KeyboardInterrupt)],
)
def test_a_mishap_cancels_the_rest_and_adds_nothing(interruptible, mishap, error):
    executor, tally = Stalled(mishap), np.zeros(1, int)
    with pytest.raises(error):
        count.options(executor=executor)(np.zeros(100_000), tally)
    assert [future.cancelled() for future in executor.waiting] == [True] * 4
    assert tally[0] == 0


def test_an_interrupted_run_leaves_nothing_on_the_cluster(client, monkeypatch):
    @contextlib.contextmanager
    def interrupted(name, total):
        def show(finished):
            raise KeyboardInterrupt

        yield show

    monkeypatch.setattr("shoal._kernel.cluster.spreading.progress_bar", interrupted)
    with pytest.raises(KeyboardInterrupt) as caught:  # whose frames keep the futures alive
        double.options(executor=client, progress=True)(np.zeros(100_000))

    def wanted(dask_scheduler):
        return [task.key for task in dask_scheduler.tasks.values() if task.who_wants]

    deadline = time.monotonic() + 20
    while client.run_on_scheduler(wanted) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert caught.traceback and client.run_on_scheduler(wanted) == []
    assert double.options(executor=client)([1, 2]).tolist() == [2, 4]


@pytest.mark.parametrize("wrong", [4, "tcp://127.0.0.1:8786", Wire, map])
def test_what_is_no_executor_is_refused(wrong):
    with pytest.raises(TypeError, match=r"distributed\.Client or a concurrent\.futures\.Executor"):
        double.options(executor=wrong)


def test_a_cluster_is_not_its_client(client):
    with pytest.raises(TypeError, match="get_client"):
        double.options(executor=client.cluster)


def test_what_belongs_to_this_process_is_refused():
    spread, x = double.options(executor=(wire := Wire())), shoal.zeros(4)
    with pytest.raises(ValueError, match=r"stream.*executor="):
        spread.options(stream=shoal.Stream("cpu"))
    with pytest.raises(ValueError, match=r"ActiveSet.*gather"):
        double.options(over=shoal.ActiveSet(4)).options(executor=wire)
    with pytest.raises(shoal.GraphError, match="executor="), shoal.Graph():
        spread(x)
    with pytest.raises(TypeError, match=r"options\(executor="):
        double(x, executor=wire)
    assert wire.sizes == []


def test_a_bad_call_sends_nothing():
    both, x = shoal.kernel(lambda x: (x, -x), executor=(wire := Wire())), np.zeros(4)
    with pytest.raises(ValueError, match="share memory"):
        both(1.0, out=(x, x))
    with pytest.raises(ValueError, match="broadcast"):
        both(np.zeros(5), out=(x, None))
    with pytest.raises(shoal.CompileError):
        shoal.kernel(lambda x: open(x), executor=wire)(x)  # noqa: SIM115
    assert wire.sizes == []


@pytest.mark.parametrize("victims", [1, 2])
def test_killed_workers_lose_nothing_and_count_nothing_twice(client, victims, monkeypatch):
    size, killed = 20_000, []

    @contextlib.contextmanager
    def kill_midway(name, total):
        def show(finished):
            if not killed and finished > total / 4:
                killed.append(finished)
                for pid in pids[:victims]:
                    os.kill(pid, signal.SIGKILL)

        yield show

    monkeypatch.setattr("shoal._kernel.cluster.spreading.progress_bar", kill_midway)
    client.wait_for_workers(2, timeout=60)  # those that were killed are started again
    pids = list(client.run(os.getpid).values())
    found = run_walk((size,), 3000.0, executor=client, progress=True)
    assert killed[0] < size / 2
    assert found[4].sum() == size + sum(range(7))
    assert_identical(found, run_walk((size,), 3000.0))
