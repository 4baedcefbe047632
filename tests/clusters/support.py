import contextlib
import pickle
from concurrent.futures import Executor, Future

import numpy as np
import pytest

import shoal


@contextlib.contextmanager
def local_client(n_workers=2):
    distributed = pytest.importorskip("distributed")
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    # Without a port of its own, the scheduler would serve its HTTP routes on 8787.
    http = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=n_workers, scheduler_kwargs=http, **settings) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


class Wire(Executor):
    """Runs each task at once, through pickle, and notes its size. It keeps the last of `runs`."""

    _max_workers = 2

    def __init__(self, runs=1):
        self.sizes, self._runs = [], runs

    def submit(self, function, *args):
        self.sizes.append(len(sent := pickle.dumps((function, args))))
        function, args = pickle.loads(sent)
        results = [function(*args) for _ in range(self._runs)]
        (future := Future()).set_result(pickle.loads(pickle.dumps(results[-1])))
        return future


@shoal.kernel
def walk(
    start: shoal.Vec[2],
    limit,
    kicks: shoal.Table,
    rng: shoal.Rng,
    path: shoal.Row,
    tally: shoal.Accumulator,
):
    x, steps = start.copy(), 0
    while x @ x < limit:
        x[0] += kicks[steps % len(kicks)] * rng.normal()
        path[steps % len(path)] += x[0]
        steps += 1
    tally[steps % len(tally)] += 1
    return {"end": x, "more": (steps, shoal.sample_index())}


def run_walk(shape=(3001,), limit=30.0, **options):
    """Everything that a run gives or changes."""
    source, rng = np.random.default_rng(0), shoal.rng(5)
    start = source.random((*shape, 4))[..., ::2]
    path, tally = source.random((*shape, 3)), np.arange(7)
    limits = source.uniform(1, limit, shape[-1:])
    run = walk.options(**options).run(start, limits, source.random(9) + 0.5, rng, path, tally)
    return *run, path, tally, rng.epoch
