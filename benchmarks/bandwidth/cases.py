"""The kernels, and the bytes that one sample of each must read and write."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import shoal
from benchmarks.broad import tuning
from benchmarks.broad.problems import Inputs, Problem


@dataclass(frozen=True)
class Case:
    problem: Problem
    bytes_per_sample: float
    schedules: tuple[str, ...] = ("static", "refill")


def weighted(x, weight, sums: shoal.Accumulator):
    sums[int(x * len(sums))] += weight
    return x


def cross(v: shoal.Vec[3]):
    return [v[1] - 2.0 * v[2], 3.0 * v[2] - v[0], 2.0 * v[0] - 3.0 * v[1]]


def shrink(v: shoal.Vec[3]):
    """Its loop gives refill something to do."""
    x, y, z = v
    while x * x + y * y + z * z > 0.05:
        x, y, z = 0.5 * x, 0.5 * y, 0.5 * z
    return [x, y, z]


def _problem(
    function: Callable, inputs: Inputs, cuda: float, cpu: float, **checks: float
) -> Problem:
    return Problem(function, inputs, {"cuda": int(cuda), "cpu": int(cpu)}, **checks)


def _sums(function: Callable, inputs: Inputs, bytes_per_sample: int = 16, **checks: float) -> Case:
    return Case(_problem(function, inputs, 1e8, 1e7, **checks), bytes_per_sample, ("auto",))


def _histogram(bins: int, dtype: type = np.int64, skew: int = 1) -> Case:
    def inputs(r: np.random.Generator, n: int) -> tuple[np.ndarray, ...]:
        return r.random(n) ** skew, np.zeros(bins, dtype)

    return _sums(tuning.histogram, inputs, tolerance=1e-4)  # for float32; integers must be equal


def _rows(function: Callable, columns: int, dtype: type, trips: int = 1) -> Case:
    def inputs(r: np.random.Generator, n: int) -> tuple[np.ndarray, ...]:
        offset = 2.0 if function is tuning.write_rows else 0.0
        return offset + r.random(n, dtype), r.random((n, columns), dtype)

    size = np.dtype(dtype).itemsize * (trips * columns + 2)
    return Case(_problem(function, inputs, 1e6, 5e4), size)


def _vectors(function: Callable) -> Case:
    return Case(_problem(function, lambda r, n: (r.random((n, 3)),), 3e7, 4e6), 48)


CASES = {
    "tally": _sums(tuning.tally, tuning.PROBLEMS["tally"].inputs),
    "histogram, 1 bin": _histogram(1),
    **{f"histogram, {bins} bins": _histogram(bins) for bins in (16, 256, 4096)},
    "histogram, 256 bins, float64 weights": _sums(
        weighted, lambda r, n: (r.random(n), r.random(n), np.zeros(256)), 24
    ),
    # On a GPU each count passes 2**24, where adding one to a float32 does nothing.
    "histogram, 4 bins, float32 counts": _histogram(4, np.float32),
    "histogram, 1000000 bins, skewed": _histogram(10**6, skew=8),
    **{
        f"{function.__name__}, {columns} {dtype.__name__}": _rows(function, columns, dtype)
        for function in (tuning.write_rows, tuning.read_rows)
        for dtype in (np.float64, np.float32)
        for columns in (256, 251)
    },
    "update_rows, 256 float64": _rows(tuning.smooth, 256, np.float64, trips=2),
    "update_rows, 251 float32": _rows(tuning.smooth, 251, np.float32, trips=2),
    # A ball bounces 38 times on average.
    "write_rows, unlike lengths": Case(
        _problem(tuning.bounces, tuning.PROBLEMS["bounces"].inputs, 1e6, 1e5), 8 * (38 + 2)
    ),
    "Mat[6, 6] @ Vec[6]": Case(tuning.PROBLEMS["product"], 8 * 48),
    "Vec[3] in and out": _vectors(cross),
    "Vec[3] in and out, with a loop": _vectors(shrink),
}
