"""Birth and death by Gillespie's method: two draws an event, and from ten to 2000 events a sample.

A population that starts empty has a Poisson law at every later time.
"""

import numpy as np

from benchmarks import rows
from benchmarks.model import Case, Problem, standard_errors

DURATION = 10.0
TOLERANCE = 5.0  # standard errors


def problem(n: int) -> Problem:
    rng = np.random.default_rng(0)
    birth, death = 10 ** rng.uniform(0, 2, n), 10 ** rng.uniform(-1, 1, n)
    mean = birth / death * -np.expm1(-death * DURATION)

    def error(counts: np.ndarray) -> float:
        scores = (counts - mean) / np.sqrt(mean)
        return float(np.max([standard_errors(scores), standard_errors(scores**2 - 1)]))

    inputs = {"birth": birth, "death": death, "duration": DURATION, "seed": 1}
    return Problem(inputs, error, TOLERANCE)


def cases(device: str) -> list[Case]:
    return [rows.monte_carlo("gillespie", device, 20_000 if device == "cpu" else 10**6)]
