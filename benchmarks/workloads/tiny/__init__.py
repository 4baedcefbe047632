"""a * x + b on a few numbers: so little work that the time is the cost of a warm call."""

import numpy as np

from benchmarks import rows
from benchmarks.model import Case, Problem, largest_difference


def problem(n: int) -> Problem:
    x = np.arange(float(n))
    return Problem({"x": x, "a": 2.0, "b": 1.0}, largest_difference(2.0 * x + 1.0), tolerance=0.0)


def cases(device: str) -> list[Case]:
    table = f"{rows.PLACES[device]}: the cost of a call"
    return [Case("tiny", "warm call", table, device, 32, (rows.SHOAL, rows.FLOORS[device]))]
