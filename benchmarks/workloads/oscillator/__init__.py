"""Damped oscillators by classic RK4: a cheap step, and each sample has its own number of them."""

import numpy as np

from benchmarks import rows
from benchmarks.model import Arm, Case, Problem, largest_difference

DT = 0.01
MAX_STEPS = 1000
# RK4's own error reaches 6e-8, and rounding dominates in float32. One step too few or too many
# would be out by 1e-2.
TOLERANCE = {"float64": 1e-7, "float32": 1e-4}

INTEGER_COUNT = Arm("eagle", "eagle", "integer count", {"count": "int"})
COMPACTING = Arm("eagle", "eagle", "compacting", {"compacting": True})


def problem(n: int, lengths: str, dtype: str) -> Problem:
    rng = np.random.default_rng(0)
    x, v = rng.uniform(-1.0, 1.0, (2, n)).astype(dtype)
    omega = rng.uniform(0.5, 2.0, n).astype(dtype)
    zeta = rng.uniform(0.0, 0.1, n).astype(dtype)
    exponent = rng.random(n) if lengths == "spread" else np.ones(n)
    steps = np.rint(MAX_STEPS**exponent).astype(np.int32)

    exact = _closed_form(*(np.asarray(a, np.float64) for a in (x, v, omega, zeta)), steps * DT)
    inputs = {"x": x, "v": v, "omega": omega, "zeta": zeta, "steps": steps, "dt": DT}
    return Problem(inputs, largest_difference(exact), TOLERANCE[dtype])


def _closed_form(x, v, omega, zeta, t):
    rate, frequency = zeta * omega, omega * np.sqrt(1 - zeta**2)
    decay = np.exp(-rate * t)
    cos, sin = decay * np.cos(frequency * t), decay * np.sin(frequency * t) / frequency
    return np.stack([x * cos + (v + rate * x) * sin, v * cos - (rate * v + omega**2 * x) * sin], 1)


def cases(device: str) -> list[Case]:
    def row(lengths, n, dtype="float64"):
        eagle = (rows.EAGLE, INTEGER_COUNT if device == "cuda" else COMPACTING)
        detail = f"{lengths}, {dtype}"
        return rows.throughput("oscillator", detail, device, n, (lengths, dtype), eagle)

    n = 200_000 if device == "cpu" else 10**6
    common = [
        row(lengths, n, dtype)
        for dtype in ("float64", "float32")
        for lengths in ("spread", "uniform")
    ]
    spread = ("spread", "float64")
    if device == "cpu":
        return [*common, rows.scaling("oscillator", "spread", 4 * 10**6, spread)]
    whole = rows.whole_call("oscillator", "spread", device, n, spread)
    return [*common, row("spread", 10**7), row("spread", 10**3), whole]
