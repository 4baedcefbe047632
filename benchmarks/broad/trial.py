"""Checks the arms of one kernel against each other, and times them."""

import importlib
import os
import time
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from typing import Any

from benchmarks import machine
from benchmarks.broad.problems import Problem
from benchmarks.model import Job
from benchmarks.parallel import summary

# Each arm's library, and the options of that library's `jobs`.
ARMS = {
    "shoal": ("shoal", {}),
    "static": ("shoal", {"schedule": "static"}),
    "refill": ("shoal", {"schedule": "refill"}),
    "approximate": ("shoal", {"math": "approximate"}),
    "numba": ("numba", {}),
    "fastmath": ("numba", {"fastmath": True}),
    "loops": ("numba", {"by_loops": True}),
    "drjit": ("drjit", {}),
    "cuda": ("cuda", {}),
}
# What an arm gave: "seconds", and perhaps why it is "wrong", "failed" or "absent".
Cell = dict[str, Any]


def problems(group: str) -> Mapping[str, Problem]:
    return importlib.import_module(f"benchmarks.broad.{group}").PROBLEMS


def prepare(
    group: str, name: str, n: int, device: str, arms: list[str], repeats: int
) -> Callable[[], dict[str, Cell]]:
    """Compiles and checks each arm, and gives the function that times them."""
    os.environ["SHOAL_NUM_THREADS"] = "1"
    problem, wait = problems(group)[name], machine.synchronizer(device)
    arguments = problem.arguments(n)
    cells, jobs, answers = {arm: {} for arm in arms}, {}, {}
    for arm in arms:
        library, options = ARMS[arm]
        try:
            if not find_spec(library):
                raise NotImplementedError(f"{library} is not installed")
            module = importlib.import_module(f"benchmarks.broad.with_{library}")
            settings = module.jobs(problem, arguments, device, **options)
            answers[arm] = settings[0].fetch(settings[0].run())
            for job in settings:
                job.run()
            jobs[arm] = settings
        except NotImplementedError as error:
            cells[arm]["absent"] = str(error)
        except Exception as error:
            cells[arm]["failed"] = summary(error)
        wait()  # raises if the arm broke the CUDA context

    # Numba without fastmath is the nearest to Python.
    judge = next((arm for arm in ("numba", "cuda", "shoal", *arms) if arm in answers), None)
    for arm, found in answers.items():
        if difference := problem.disagreement(found, answers[judge]):
            cells[arm]["wrong"] = f"against {judge}, {difference}"

    def measure() -> dict[str, Cell]:
        for arm, best in fastest(jobs, wait, repeats).items():
            cells[arm]["seconds"] = best
        return cells

    return measure


def fastest(jobs: Mapping[str, list[Job]], wait: Callable, repeats: int) -> dict[str, float]:
    """Each arm's best time. The arms take turns, so that a slow spell falls on all of them."""
    times = {arm: [] for arm in jobs}
    for _ in range(repeats):
        for arm, settings in jobs.items():
            times[arm] += [_seconds(job, wait) for job in settings]
    return {arm: min(each) for arm, each in times.items()}


def _seconds(job: Job, wait: Callable[[], None]) -> float:
    job.reset()
    start = time.perf_counter()
    result = job.run()
    wait()
    elapsed = time.perf_counter() - start
    return getattr(result, "kernel_seconds", elapsed)  # a library that traces each call has these
