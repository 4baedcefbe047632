"""A down-and-out call along a log-normal path, watched daily for a year: one normal a step.

The exact answer is the price under continuous watch, with the barrier moved by the correction of
Broadie, Glasserman and Kou.
"""

import math

import numpy as np

from benchmarks import rows
from benchmarks.model import Case, Problem, standard_errors

STRIKE, BARRIER, RATE, EXPIRY, STEPS = 100.0, 90.0, 0.05, 1.0, 252
CORRECTION = 0.5826  # -zeta(1/2) / sqrt(2 pi)
TOLERANCE = 5.0  # standard errors


def problem(n: int) -> Problem:
    rng = np.random.default_rng(0)
    spot, sigma = rng.uniform(95.0, 120.0, n), rng.uniform(0.15, 0.4, n)
    price = _price(spot, sigma)
    contract = {"strike": STRIKE, "barrier": BARRIER, "rate": RATE, "expiry": EXPIRY}
    inputs = {"spot": spot, "sigma": sigma, **contract, "steps": STEPS, "seed": 1}
    return Problem(inputs, lambda payoffs: standard_errors(payoffs - price), TOLERANCE)


def _price(spot, sigma):
    barrier = BARRIER * np.exp(-CORRECTION * sigma * math.sqrt(EXPIRY / STEPS))
    reflection = (barrier / spot) ** (2 * RATE / sigma**2 - 1)
    return _plain_call(spot, sigma) - reflection * _plain_call(barrier**2 / spot, sigma)


def _plain_call(spot, sigma):
    cdf = np.vectorize(lambda x: 0.5 * math.erfc(-x / math.sqrt(2)))
    spread = sigma * math.sqrt(EXPIRY)
    d = (np.log(spot / STRIKE) + RATE * EXPIRY) / spread + spread / 2
    return spot * cdf(d) - STRIKE * math.exp(-RATE * EXPIRY) * cdf(d - spread)


def cases(device: str) -> list[Case]:
    return [rows.monte_carlo("barrier", device, 100_000 if device == "cpu" else 10**6)]
