"""Radiative cooling to a threshold, in float32: a very cheap step, whose count is not known."""

import numpy as np

from benchmarks import rows
from benchmarks.model import Case, Problem

DT = 1e-3


def problem(n: int) -> Problem:
    rng = np.random.default_rng(0)
    start = rng.uniform(1.2, 2.0, n).astype(np.float32)
    rate = (10 ** rng.uniform(-1, 0.5, n)).astype(np.float32)
    exact = (1 - start.astype(float) ** -3) / (3 * rate)

    def error(times: np.ndarray) -> float:
        return float(np.max(np.abs(times / exact - 1)))

    return Problem({"temperature": start, "rate": rate, "dt": DT}, error, tolerance=1e-3)


def cases(device: str) -> list[Case]:
    n = 100_000 if device == "cpu" else 10**6
    return [rows.against_the_floor("cooling", "float32", device, n)]
