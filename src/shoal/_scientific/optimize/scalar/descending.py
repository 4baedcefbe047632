"""Searches for a minimum: first for three points that enclose one, and then between them."""

import math
from collections.abc import Callable
from typing import Any

from shoal._scientific.optimize.scalar.outcome import (
    CONVERGED,
    EXHAUSTED,
    GOING,
    MET_NAN,
    NO_BRACKET,
    Outcome,
)
from shoal._scientific.solving import is_first_trace, refills, unknown

_SECTION, _ROUNDED_SECTION = (3 - math.sqrt(5)) / 2, 0.381966
_GROWTH, _MOST_GROWTH, _MOST_WIDENINGS, _LEAST_BEND = 1.618034, 110.0, 1000, 1e-21
# Where a trial point lies: a parabola's vertex between `b` and `c` or beyond them, or elsewhere.
_BETWEEN, _BEYOND, _ONWARD = range(3)


class Triple:
    """Three given points, of which `b` should be the lowest. They are filled in from the right."""

    def __init__(self, *points: Any) -> None:
        self.points = points
        self.a, self.b, self.c, self.fa, self.fb, self.fc = map(unknown, (0.0,) * 6)

    def advance(self, x: Any, y: Any, calls: Any) -> tuple[Any, Any]:
        """Take the value at `x`. Give the next point, and whether that is still one of its own."""
        self.shift(x, y)
        if calls == 3 and not (self.fb < self.fa and self.fb < self.fc):
            raise ValueError("the middle point of a bracket must have the lowest value")
        return self.points[1] if calls == 1 else self.points[2], calls < 3

    def shift(self, x: Any, y: Any) -> None:
        self.a, self.b, self.c = self.b, self.c, x
        self.fa, self.fb, self.fc = self.fb, self.fc, y

    def encloses(self) -> Any:
        return True


class Interval(Triple):
    """Two bounds, and the point of the golden section between them."""

    def __init__(self, low: Any, high: Any) -> None:
        self.points = (low + _SECTION * (high - low),)
        self.a, self.b, self.c = low, self.points[0], high
        self.fa = self.fb = self.fc = unknown(0.0)

    def advance(self, x: Any, y: Any, calls: Any) -> tuple[Any, Any]:
        self.fb = y
        return x, False


class Downhill(Triple):
    """A walk downhill from two points, in growing steps that parabolas guide, until it rises."""

    def __init__(self, first: Any, second: Any) -> None:
        super().__init__(first, second)
        self.trial, self.widenings = unknown(_ONWARD), unknown(0)

    def advance(self, x: Any, y: Any, calls: Any) -> tuple[Any, Any]:
        trial, self.trial, is_lowest = self.trial, _ONWARD, y < self.fc
        if trial != _BETWEEN:
            self.shift(x, y)
        elif is_lowest:
            self.a, self.fa, self.b, self.fb = self.b, self.fb, x, y
            return x, False
        elif y > self.fb:
            self.c, self.fc = x, y
            return x, False
        if calls == 1:
            return self.points[1], True
        if calls == 2 and self.fb < self.fc:
            self.b, self.fb, self.c, self.fc = self.c, self.fc, self.b, self.fb
        onward = self.c + _GROWTH * (self.c - self.b)
        if calls == 2 or trial == _BETWEEN or (trial == _BEYOND and is_lowest):
            return onward, True
        return (self._guided(onward), True) if self.fc < self.fb else (x, False)

    def _guided(self, onward: Any) -> Any:
        if self.widenings > _MOST_WIDENINGS:
            raise RuntimeError("no bracket of a minimum was found within the limit of iterations")
        self.widenings += 1
        a, b, c = self.a, self.b, self.c
        above, below = _vertex(b, self.fb, a, self.fa, c, self.fc)
        vertex = b + above / (2 * _LEAST_BEND if abs(below) < 2 * _LEAST_BEND else below)
        farthest = b + _MOST_GROWTH * (c - b)
        if (vertex - c) * (b - vertex) > 0:
            self.trial = _BETWEEN
        elif (vertex - farthest) * (farthest - c) >= 0:
            return farthest
        elif (vertex - farthest) * (c - vertex) > 0:
            self.trial = _BEYOND
        return onward if self.trial == _ONWARD else vertex

    def encloses(self) -> Any:
        a, b, c, fa, fb, fc = self.a, self.b, self.c, self.fa, self.fb, self.fc
        is_dip = fb <= fa and fb <= fc and (fb < fa or fb < fc)
        return is_dip and (a < b < c or c < b < a) and math.isfinite(a) and math.isfinite(c)


def _vertex(x: Any, fx: Any, w: Any, fw: Any, v: Any, fv: Any) -> tuple[Any, Any]:
    """The offset from `x` of the vertex of a parabola through three points, as a fraction."""
    by_w, by_v = (x - w) * (fx - fv), (x - v) * (fx - fw)
    return (x - w) * by_w - (x - v) * by_v, 2 * (by_v - by_w)


class Sections:
    """The golden-section search. `x` is the lowest point so far between `low` and `high`."""

    def __init__(self, atol: Any, rtol: Any, maxiter: Any) -> None:
        self.atol, self.rtol, self.maxiter = atol, rtol, maxiter
        self.low = self.high = self.x = self.y = unknown(0.0)
        self.iterations, self.goes_up = unknown(-1), unknown(False)

    def start(self, low: Any, high: Any, x: Any, y: Any) -> None:
        self.low, self.high, self.x, self.y = low, high, x, y
        self.goes_up = high - x > x - low

    def tolerance(self, x: Any) -> Any:
        return self.atol + self.rtol * abs(x)

    def take(self, x: Any, y: Any) -> None:
        is_lower = y < self.y
        self.narrow(x, y, is_lower)
        self.goes_up = self.goes_up == is_lower

    def narrow(self, x: Any, y: Any, is_lower: Any) -> None:
        end, is_low = (self.x, x >= self.x) if is_lower else (x, x < self.x)
        self.low, self.high = (end, self.high) if is_low else (self.low, end)
        if is_lower:
            self.x, self.y = x, y
        self.iterations += 1

    def propose(self) -> tuple[Any, Any]:
        """The next point, and whether the search has converged without it."""
        trial = self.x + _SECTION * ((self.high if self.goes_up else self.low) - self.x)
        return trial, self.high - self.low <= 2 * self.tolerance(self.x)


class Parabolas(Sections):
    """The method of Brent (1973). `w` is the second lowest point, and `v` the one before it.

    SciPy's two forms round the golden section differently, and only the bounded one avoids a NaN.
    """

    def __init__(self, atol: Any, rtol: Any, maxiter: Any, is_bounded: bool) -> None:
        super().__init__(atol, rtol, maxiter)
        self.is_bounded, self.iterations = is_bounded, unknown(0)
        self.w = self.fw = self.v = self.fv = self.step = self.earlier_step = unknown(0.0)

    def start(self, low: Any, high: Any, x: Any, y: Any) -> None:
        self.low, self.high, self.x, self.y = low, high, x, y
        self.w, self.fw, self.v, self.fv = x, y, x, y

    def take(self, x: Any, y: Any) -> None:
        is_lower = y <= self.y if self.is_bounded else not y > self.y
        if is_lower or y <= self.fw or self.w == self.x:
            self.v, self.fv = self.w, self.fw
            self.w, self.fw = (self.x, self.y) if is_lower else (x, y)
        elif y <= self.fv or self.v in (self.x, self.w):
            self.v, self.fv = x, y
        self.narrow(x, y, is_lower)

    def propose(self) -> tuple[Any, Any]:
        x, least, middle = self.x, self.tolerance(self.x), (self.low + self.high) / 2
        above, below = _vertex(x, self.y, self.w, self.fw, self.v, self.fv)
        step = above / below
        is_shrinking = least < abs(self.earlier_step) and 2 * abs(step) < abs(self.earlier_step)
        if is_shrinking and self.low - x < step < self.high - x:
            if min(x + step - self.low, self.high - (x + step)) < 2 * least:
                step = least if middle >= x else -least
            self.step, self.earlier_step = step, self.step
        else:
            self.earlier_step = (self.low if x >= middle else self.high) - x
            self.step = (_SECTION if self.is_bounded else _ROUNDED_SECTION) * self.earlier_step
        size = max(abs(self.step), least)
        has_converged = abs(x - middle) <= 2 * least - (self.high - self.low) / 2
        return x + (size if self.step >= 0 else -size), has_converged


def descend(f: Callable[[Any], Any], bracket: Triple, method: Sections) -> Outcome:
    """Each pass takes one value, for the bracket or for the method, so `f` is inlined once."""
    x, calls, is_bracketing = unknown(bracket.points[0]), unknown(0), unknown(True)
    while True:
        refills()
        y, calls = x if is_first_trace() else f(x), calls + 1
        if is_bracketing:
            x, is_bracketing = bracket.advance(x, y, calls)
            if is_bracketing:
                continue
            if not bracket.encloses():
                status = NO_BRACKET
                break
            a, c = bracket.a, bracket.c
            method.start(min(a, c), max(a, c), bracket.b, bracket.fb)
        else:
            method.take(x, y)
        x, has_converged = method.propose()
        status = CONVERGED if has_converged else GOING
        if method.iterations >= method.maxiter:
            status = EXHAUSTED
        if status != GOING:
            break
    if status == NO_BRACKET:
        x, y = _lowest(bracket)
        return Outcome(x, y, status, 0, calls)
    status = MET_NAN if math.isnan(y) or math.isnan(method.y) else status
    return Outcome(method.x, method.y, status, method.iterations, calls)


def _lowest(bracket: Triple) -> tuple[Any, Any]:
    x, y = bracket.a, bracket.fa
    for other, value in ((bracket.b, bracket.fb), (bracket.c, bracket.fc)):
        if value < y or math.isnan(value):
            x, y = other, value
    return (math.nan if math.isnan(y) else x), y
