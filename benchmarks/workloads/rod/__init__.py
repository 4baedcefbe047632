"""Heat leaves a rod of 31 nodes until its middle has cooled: a wide state and an unknown count.

The rod starts in its slowest mode, which each explicit step shrinks by a known factor.
"""

import numpy as np

from benchmarks import rows
from benchmarks.model import Case, Problem, largest_difference

NODES = 31
MODE = np.sin(np.pi * np.arange(1, NODES + 1) / (NODES + 1))


def problem(n: int) -> Problem:
    rng = np.random.default_rng(0)
    peak, diffusivity = rng.uniform(1.1, 3.0, n), 10 ** rng.uniform(-1.3, -0.3, n)
    factor = 1 - 4 * diffusivity * np.sin(np.pi / (2 * NODES + 2)) ** 2
    steps = np.ceil(-np.log(peak) / np.log(factor))
    inputs = {"u": peak[:, None] * MODE, "diffusivity": diffusivity}
    # Rounding may move a crossing to the next step.
    return Problem(inputs, largest_difference(steps), tolerance=1.0)


def cases(device: str) -> list[Case]:
    n = 20_000 if device == "cpu" else 10**6
    return [rows.against_the_floor("rod", f"{NODES} states", device, n)]
