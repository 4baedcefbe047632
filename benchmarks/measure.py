"""Checking and timing one arm. This runs inside a worker process."""

import functools
import importlib
import os
import time

from benchmarks import libraries, machine, workloads
from benchmarks.model import Arm, Case, Job, Outcome, Problem

# The checked call is warm-up enough for a CPU. A GPU needs time for its clock to rise, and eagle
# a few calls to choose how to launch.
GPU_WARM_UP_CALLS = 4
GPU_WARM_UP_SECONDS = 0.1
TIMED_SECONDS = 0.15
MIN_REPEATS = {"cpu": 3, "cuda": 5}


class WrongAnswerError(Exception):
    """An arm's answer is further from the exact one than the problem allows."""


def measure(case: Case, arm: Arm, quick: bool) -> Outcome:
    # shoal and eagle read these at every call. The Numba arms are serial.
    os.environ["SHOAL_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = str(arm.threads)
    synchronize = machine.synchronizer(case.device)
    for module in libraries.modules(arm.library, case.device):
        importlib.import_module(module)
    problem = _problem(case.workload, case.n, case.variant)
    job = workloads.code(case.workload, arm.library).prepare(problem, case.device, **arm.options)

    first, result = _time(job, synchronize)
    error = _check(problem, job.fetch(result))
    if case.cold:
        return Outcome(case, arm, (first,), error)

    if case.device == "cuda" and not quick:
        _repeat(job, synchronize, GPU_WARM_UP_CALLS, GPU_WARM_UP_SECONDS)
    repeats, budget = (1, 0.0) if quick else (MIN_REPEATS[case.device], TIMED_SECONDS)
    seconds, result = _repeat(job, synchronize, repeats, budget)
    # A job that was not really reset, or that changed strategy since, could be fast and wrong.
    error = max(error, _check(problem, job.fetch(result)))
    return Outcome(case, arm, seconds, error)


@functools.lru_cache(maxsize=1)
def _problem(workload: str, n: int, variant: tuple) -> Problem:
    return workloads.load(workload).problem(n, *variant)


def _check(problem: Problem, answer) -> float:
    error = problem.error(answer)
    if not error <= problem.tolerance:  # written so that NaN fails
        raise WrongAnswerError(f"the error is {error:.3g}, over {problem.tolerance:.3g}")
    return error


def _time(job: Job, synchronize):
    job.reset()
    synchronize()
    start = time.perf_counter()
    result = job.run()
    synchronize()
    return time.perf_counter() - start, result


def _repeat(job: Job, synchronize, at_least: int, budget: float):
    seconds = []
    deadline = time.perf_counter() + budget
    while len(seconds) < at_least or time.perf_counter() < deadline:
        result = None  # so that every call finds the last one's memory free again
        elapsed, result = _time(job, synchronize)
        seconds.append(elapsed)
    return tuple(seconds), result
