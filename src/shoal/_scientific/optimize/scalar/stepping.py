"""Searches for a root from a starting point: Newton's and Halley's methods, and the secant."""

import math
from collections.abc import Callable
from typing import Any

from shoal._frontend.library.support import rarely
from shoal._scientific.optimize.scalar.outcome import CONVERGED, EXHAUSTED, FLAT, GOING, Outcome
from shoal._scientific.solving import (
    is_first_trace,
    is_single,
    limits,
    refills,
    unknown,
    value_and_slope,
)

_FIRST_OFFSET = 1e-4


class Tolerance:
    """The test of an iteration's steps."""

    def __init__(self, absolute: Any, relative: Any, maxiter: Any) -> None:
        self.absolute, self.relative, self.maxiter = float(absolute), float(relative), maxiter
        self.last_size = unknown(math.inf)

    def status(self, x: Any, step: Any, iterations: Any) -> Any:
        size = abs(step)
        is_met = size <= self.absolute + self.relative * abs(x)
        if is_single():
            # Steps that have stopped shrinking near the root are the function's rounding errors.
            is_stalled = size >= self.last_size and self.is_within_noise(x, size)
            is_met, self.last_size = is_met or is_stalled or size <= limits()[0] * abs(x), size
        return CONVERGED if is_met else EXHAUSTED if iterations >= self.maxiter else GOING

    def is_within_noise(self, x: Any, size: Any) -> Any:
        return is_single() and size <= 64 * self.absolute + math.sqrt(limits()[0]) * abs(x)


def by_slopes(
    derivatives: Callable[[Any], Any], count: int, start: Any, tolerance: Tolerance
) -> Outcome:
    """`derivatives` gives a value and a slope, and with a `count` of 3 a curvature."""
    x, iterations = unknown(start), unknown(0)
    while True:
        refills()
        y, slope, *curvature = (x,) * count if is_first_trace() else derivatives(x)
        if y == 0:
            return Outcome(x, y, CONVERGED, iterations, count * iterations + 1)
        iterations += 1
        if slope == 0:
            return Outcome(x, y, FLAT, iterations, count * (iterations - 1) + 2)
        step = y / slope
        if count == 3 and abs(bend := step * curvature[0] / (2 * slope)) < 1:
            step /= 1 - bend
        following = x - step
        x, status = following, tolerance.status(x, following - x, iterations)
        if status != GOING:
            return Outcome(x, y, status, iterations, count * iterations)


def derived(f: Callable[[Any], Any], x: Any) -> tuple[Any, Any]:
    """A value and its exact slope, or a difference where that would stop the search."""
    y, slope = value_and_slope(f, x)
    if rarely(y != 0 and not 0 < abs(slope) < math.inf):
        beside = x + math.sqrt(limits()[0]) * max(abs(x), 1) * (1 if x.real >= 0 else -1)
        slope = (f(beside) - y) / (beside - x)
    return y, slope


def by_secants(f: Callable[[Any], Any], start: Any, second: Any, tolerance: Tolerance) -> Outcome:
    if second is None:
        second = start * (1 + _FIRST_OFFSET)
        second += _FIRST_OFFSET if second.real >= 0 else -_FIRST_OFFSET
    x, other, f_other, calls = unknown(start), unknown(second), unknown(0.0), unknown(0)
    while True:
        refills()
        y, calls = x if is_first_trace() else f(x), calls + 1
        if calls == 1 or (calls == 2 and abs(y) < abs(f_other)):
            x, y, other, f_other = other, f_other, x, y
        if calls == 1:
            continue
        if y == f_other:
            status = CONVERGED if tolerance.is_within_noise(x, abs(x - other)) else FLAT
            return Outcome((x + other) / 2, y, status, calls - 1, calls)
        # From the point of the smaller value, so that an infinite one does no harm.
        near, far, small, large = (x, other, y, f_other)
        if abs(y) > abs(f_other):
            near, far, small, large = other, x, f_other, y
        following = near + (far - near) * (small / (small - large))
        status = tolerance.status(x, following - x, calls - 1)
        x, other, f_other = following, x, y
        if status != GOING:
            return Outcome(x, y, status, calls - 1, calls)
