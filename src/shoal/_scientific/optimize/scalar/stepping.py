"""Searches for a root from a starting point: Newton's and Halley's methods, and the secant."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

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

_FIRST_OFFSET, FEW_ROUNDINGS = 1e-4, 16


class Tolerance:
    """The test of an iteration's steps. In float32 it also tells when rounding errors end them."""

    def __init__(self, absolute: Any, relative: Any, maxiter: Any) -> None:
        self.absolute, self.relative, self.maxiter = float(absolute), float(relative), maxiter
        self.last_size = unknown(math.inf)

    def status(self, x: Any, size: Any, iterations: Any, is_at_limit: Any) -> Any:
        is_met = size <= self.absolute + self.relative * abs(x) or is_at_limit
        return CONVERGED if is_met else EXHAUSTED if iterations >= self.maxiter else GOING

    def has_stalled(self, x: Any, size: Any) -> Any:
        """Whether short steps have stopped shrinking, as they also may far from any root."""
        if not is_single():
            return False
        has_grown, self.last_size = size >= self.last_size, size
        return has_grown and self.is_short(x, size)

    def is_short(self, x: Any, size: Any) -> Any:
        return size <= 64 * self.absolute + math.sqrt(limits()[0]) * abs(x)


def is_rounding(x: Any, size: Any, count: int = 1) -> Any:
    """Whether a distance is within some roundings of a float32."""
    return is_single() and size <= count * limits()[0] * abs(x)


class Ending:
    """What ends a search for a root.

    Steps that stall in float32 prove nothing. If the function has changed its sign nearby, halving
    closes in on that place. A complex function has no sign, and its value must have all but gone.
    """

    def __init__(self, tolerance: Tolerance, start: Any) -> None:
        self.tolerance, self.is_real = tolerance, not np.iscomplexobj(start)
        self.above, self.below = unknown(math.inf), unknown(-math.inf)  # latest places of each sign
        self.is_halving = unknown(False) if is_single() and self.is_real else False
        self.largest = self.latest = self.move = unknown(0.0)

    def note(self, x: Any, y: Any) -> None:
        if not is_single():
            return
        if self.is_real:
            self.above, self.below = (x, self.below) if y > 0 else (self.above, x)
        if not self.is_halving:
            self.largest = max(self.largest, abs(y))

    def after(self, x: Any, y: Any, step: Any, iterations: Any, is_local: Any) -> tuple[Any, Any]:
        """The next point and the status. `is_local` is whether the step is by the slope at `x`."""
        following, tolerance = x + step, self.tolerance
        if not is_single():
            return following, tolerance.status(x, abs(following - x), iterations, False)
        size = abs(step)
        is_least, has_stalled = is_rounding(x, size), tolerance.has_stalled(x, size)
        is_at_limit = is_least and is_local
        if not self.is_real:
            is_gone = self.latest <= abs(y) <= math.sqrt(limits()[0]) * self.largest
            is_at_limit |= has_stalled and (is_gone or is_rounding(x, size, FEW_ROUNDINGS))
        is_level, self.latest = abs(y) == self.latest, abs(y)
        status = tolerance.status(x, size, iterations, is_at_limit)
        if self.is_real and status != CONVERGED and has_stalled and self.straddles(x):
            return self.halved(x, y)
        # The next point must differ, and get off any stair that rounding has made.
        least = 2 * self.move if has_stalled and is_level else 2 * limits()[0] * abs(x)
        if (is_least or has_stalled) and size < least and status == GOING:
            following = x + step / size * least
        self.move = abs(following - x)
        return following, status

    def straddles(self, x: Any) -> Any:
        return self.is_real and self.tolerance.is_short(x, abs(self.above - self.below))

    def halved(self, x: Any, y: Any) -> tuple[Any, Any]:
        self.is_halving, half = True, (self.above - self.below) / 2
        if y != 0 and self.tolerance.status(x, abs(half), 0, is_rounding(x, abs(half))) == GOING:
            return self.below + half, GOING if math.isfinite(y) else EXHAUSTED
        # The sign changes at a pole too.
        return x, CONVERGED if abs(y) <= self.largest else EXHAUSTED


def by_slopes(
    derivatives: Callable[[Any], Any], count: int, start: Any, tolerance: Tolerance
) -> Outcome:
    """`derivatives` gives a value and a slope, and with a `count` of 3 a curvature."""
    x, iterations, ending = unknown(start), unknown(0), Ending(tolerance, start)
    while True:
        refills()
        y, slope, *curvature = (x,) * count if is_first_trace() else derivatives(x)
        if y == 0:
            return Outcome(x, y, CONVERGED, iterations, count * iterations + 1)
        iterations += 1
        ending.note(x, y)
        if slope == 0 and not ending.is_halving:
            return Outcome(x, y, FLAT, iterations, count * (iterations - 1) + 2)
        step = y / slope
        if count == 3 and abs(bend := step * curvature[0] / (2 * slope)) < 1:
            step /= 1 - bend
        x, status = (
            ending.halved(x, y)
            if ending.is_halving
            else ending.after(x, y, -step, iterations, True)
        )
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
    ending = Ending(tolerance, start)
    while True:
        refills()
        y, calls = x if is_first_trace() else f(x), calls + 1
        ending.note(x, y)
        if calls == 1 or (calls == 2 and abs(y) < abs(f_other)):
            x, y, other, f_other = other, f_other, x, y
        if calls == 1:
            continue
        gap = x - other
        if ending.is_halving or (is_single() and y == f_other and ending.straddles(x)):
            following, status = ending.halved(x, y)
        elif y != f_other:
            # From the point of the smaller value, so that an infinite one does no harm.
            near, far, small, large = (x, other, y, f_other)
            if abs(y) > abs(f_other):
                near, far, small, large = other, x, f_other, y
            step = (near - x) + (far - near) * (small / (small - large))
            is_local = is_rounding(x, abs(gap), FEW_ROUNDINGS)
            following, status = ending.after(x, y, step, calls - 1, is_local)
        elif is_single() and gap != 0 and tolerance.is_short(x, abs(gap)):
            # Rounding makes a staircase of the function, whose next stair may be near.
            following = x if y == 0 else x + 2 * gap
            status = tolerance.status(x, math.inf, calls - 1, y == 0)
        else:
            following, status = (x + other) / 2, FLAT
        x, other, f_other = following, x, y
        if status != GOING:
            return Outcome(x, y, status, calls - 1, calls)
