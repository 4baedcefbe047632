"""shoal: an ordinary call, with `out=` once the first call has made the result."""

from typing import Any

import numpy as np

import shoal
from benchmarks.broad.problems import Argument, Problem, answer
from benchmarks.model import Job


def jobs(problem: Problem, arguments: list[Argument], device: str, **options: str) -> list[Job]:
    values = [_placed(argument, device) for argument in arguments]
    return [job(problem, arguments, values, **options)]


def job(problem: Problem, arguments: list[Argument], values: list[Any], **options: str) -> Job:
    """The job for `values` that are on the device already."""
    kernel, out = shoal.kernel(problem.function).options(**options), None

    def run() -> Any:
        nonlocal out
        out = kernel(*values) if out is None else kernel(*values, out=out)
        return out

    return Job(run, lambda result: answer(result, arguments, values, fetch))


def fetch(array: Any) -> np.ndarray:
    return array.copy() if isinstance(array, np.ndarray) else array.numpy()


def _placed(argument: Argument, device: str) -> Any:
    if argument.role == "shared":
        return argument.value
    if device == "cpu":
        return argument.value.copy() if argument.is_writable else argument.value
    return shoal.asarray(argument.value, device=device)
