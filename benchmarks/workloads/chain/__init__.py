"""A decay chain of 24 species by classic RK4, each sample to its own time: a wide state.

With equal rates, the amounts follow the Poisson law.
"""

import numpy as np

from benchmarks import rows
from benchmarks.model import Case, Problem, largest_difference

SPECIES, DT = 24, 0.01


def problem(n: int) -> Problem:
    rng = np.random.default_rng(0)
    rate, steps = rng.uniform(0.5, 2.0, n), np.rint(1000 ** rng.random(n)).astype(np.int32)
    mean = (rate * steps * DT)[:, None]
    exact = np.cumprod(np.hstack([np.exp(-mean), mean / np.arange(1, SPECIES)]), axis=1)
    return Problem({"rate": rate, "steps": steps, "dt": DT}, largest_difference(exact), 1e-8)


def cases(device: str) -> list[Case]:
    n = 20_000 if device == "cpu" else 10**6
    return [rows.against_the_floor("chain", f"{SPECIES} states", device, n)]
