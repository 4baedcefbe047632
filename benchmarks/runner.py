"""Hands each arm to a worker, one at a time, and reports progress."""

import os
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import replace

from benchmarks import libraries, report
from benchmarks.model import Arm, Case, Outcome
from benchmarks.worker import Worker

# CuPy compiles eagle's helper kernels, and the driver keeps what NVRTC and its own JIT compile.
CACHES = ("SHOAL_CACHE_DIR", "HAWK_CACHE_DIR", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH")
COLD_REPEATS = 3
COLD_SECONDS = 6.0


class Runner:
    """Keeps one worker for each library, because starting CUDA takes longer than most rows."""

    def __init__(self, quick: bool) -> None:
        self._quick = quick
        self._workers: dict[tuple, Worker] = {}

    def __enter__(self) -> "Runner":
        return self

    def __exit__(self, *exception) -> None:
        for worker in self._workers.values():
            worker.close()

    def run(self, case: Case, arm: Arm) -> Outcome:
        print(f"{case.device}: {case.name}: {arm.name}: ", end="", file=sys.stderr, flush=True)
        if missing := libraries.missing(arm.library, case.device):
            outcome = Outcome(case, arm, skipped=f"{missing} is not installed")
        elif case.cold:
            outcome = self._cold(case, arm)
        else:
            outcome = self._warm(case, arm)
        # A failure is shown at once as well, in case the run is stopped before its report.
        summary = outcome.failure or outcome.skipped or report.duration(outcome.median)
        print(summary, file=sys.stderr, flush=True)
        return outcome

    def _warm(self, case: Case, arm: Arm) -> Outcome:
        key = (arm.library, *arm.env.items())
        if key not in self._workers:
            self._workers[key] = Worker(arm.env)
        outcome = self._workers[key].measure(case, arm, self._quick)
        if outcome.failure:
            self._workers.pop(key).close()
        return outcome

    def _cold(self, case: Case, arm: Arm) -> Outcome:
        seconds = ()
        deadline = time.perf_counter() + (0.0 if self._quick else COLD_SECONDS)
        while True:
            with tempfile.TemporaryDirectory() as root:
                empty = {name: os.path.join(root, name) for name in CACHES}
                for path in empty.values():
                    os.mkdir(path)
                with closing(Worker({**arm.env, **empty})) as worker:
                    outcome = worker.measure(case, arm, self._quick)
            if outcome.failure:
                return outcome
            seconds += outcome.seconds
            if len(seconds) == COLD_REPEATS or time.perf_counter() > deadline:
                return replace(outcome, seconds=seconds)
