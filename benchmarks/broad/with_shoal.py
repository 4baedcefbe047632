"""shoal: an ordinary call, with `out=` once the first call has made the result."""

import functools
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
    array = _shared_copy(argument, device)
    if argument.is_writable:
        array[...] = argument.value
    return array


@functools.cache
def _shared_copy(argument: Argument, device: str) -> shoal.Array:
    """With a copy for each of shoal's arms, the kernels would not all fit in a GPU."""
    if argument.is_writable:
        return shoal.empty(argument.value.shape, argument.value.dtype, device=device)
    return shoal.asarray(argument.value, device=device)
