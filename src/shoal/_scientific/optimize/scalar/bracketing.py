"""Searches for a root between two points at which a function has opposite signs."""

import math
from collections.abc import Callable
from typing import Any

from shoal._scientific.optimize.scalar.outcome import (
    CONVERGED,
    EXHAUSTED,
    GOING,
    MET_NAN,
    SAME_SIGNS,
    Outcome,
)
from shoal._scientific.solving import is_first_trace, limits, refills, unknown


class Bracket:
    """A method's state. The root is between `a` and `b`, where the function is `fa` and `fb`."""

    def __init__(self, a: Any, b: Any, xtol: Any, rtol: Any, maxiter: Any) -> None:
        self.a, self.b, self.fa, self.fb = a, b, unknown(0.0), unknown(0.0)
        self.xtol, self.rtol = float(xtol), max(float(rtol), 4 * limits()[0])
        self.iterations, self.maxiter = unknown(0), maxiter

    def tolerance(self, x: Any) -> Any:
        return self.xtol + self.rtol * abs(x)

    def advance(self, x: Any, y: Any, is_first: Any) -> tuple[Any, Any]:
        """Take the value at `x`, which at first is `b`. Give the next point, and the status."""
        raise NotImplementedError


def search(f: Callable[[Any], Any], bracket: Bracket) -> Outcome:
    """Each pass takes one value, those at the ends too, so that `f` is inlined once."""
    x, calls = unknown(bracket.a), unknown(0)
    while True:
        refills()
        y, calls = x if is_first_trace() else f(x), calls + 1
        if math.isnan(y):
            status = MET_NAN
        elif calls == 1:
            bracket.fa, x, status = y, bracket.b, GOING
        elif calls == 2 and (bracket.fa == 0 or y == 0):
            x, status = bracket.a if bracket.fa == 0 else x, CONVERGED
        elif calls == 2 and (bracket.fa < 0) == (y < 0):
            status = SAME_SIGNS
        else:
            x, status = bracket.advance(x, y, calls == 2)
        if status != GOING:
            return Outcome(x, y, status, bracket.iterations, calls)


class Bisection(Bracket):
    """Bisection, in which `a` moves up to the root by steps that halve."""

    def __init__(self, a: Any, b: Any, xtol: Any, rtol: Any, maxiter: Any) -> None:
        super().__init__(a, b, xtol, rtol, maxiter)
        self.step = b - a

    def advance(self, x: Any, y: Any, is_first: Any) -> tuple[Any, Any]:
        if not is_first:
            if y == 0 or abs(self.step) < self.tolerance(x):
                return x, CONVERGED
            if (y < 0) == (self.fa < 0):
                self.a = x
        if self.iterations >= self.maxiter:
            return self.a, EXHAUSTED
        self.iterations, self.step = self.iterations + 1, self.step / 2
        return self.a + self.step, GOING


class Brent(Bracket):
    """The method of Brent (1973). `b` is the best point, and `last` is what it was before."""

    def __init__(self, a: Any, b: Any, xtol: Any, rtol: Any, maxiter: Any) -> None:
        super().__init__(a, b, xtol, rtol, maxiter)
        self.step = self.earlier_step = b - a

    def advance(self, x: Any, y: Any, is_first: Any) -> tuple[Any, Any]:
        if self.iterations >= self.maxiter:
            return x, EXHAUSTED
        self.iterations += 1
        last, f_last = (self.a, self.fa) if is_first else (self.b, self.fb)
        if (y < 0) != (f_last < 0):
            self.a, self.fa = last, f_last
            self.step = self.earlier_step = x - last
        if abs(self.fa) < abs(y):
            last, f_last = x, y
            x, y, self.a, self.fa = self.a, self.fa, x, y
        self.b, self.fb = x, y
        least, half = self.tolerance(x) / 2, (self.a - x) / 2
        if y == 0 or abs(half) < least:
            return x, CONVERGED
        # Ratios of values are used, since their products may leave the range of floats.
        by_last, by_far = y / f_last, y / self.fa
        above, below = self.interpolation(last - x, by_last, self.a - x, by_far)
        if last == self.a:
            above, below = (last - x) * by_last, by_last - 1
        guess = above / below
        is_falling = abs(self.earlier_step) > least and abs(y) < abs(f_last)
        if is_falling and 2 * abs(guess) < min(abs(self.earlier_step), 3 * abs(half) - least):
            self.step, self.earlier_step = guess, self.step
        else:
            self.step = self.earlier_step = half
        return x + (self.step if abs(self.step) > least else math.copysign(least, half)), GOING

    def interpolation(self, u: Any, r: Any, v: Any, s: Any) -> tuple[Any, Any]:
        """The step as a fraction, from two other points' offsets and the ratios to their values."""
        return u * r * r * (1 - s) - v * s * s * (1 - r), (s - r) * (1 - r) * (1 - s)


class HyperbolicBrent(Brent):
    """Brent's method with the rational interpolation of Bus and Dekker (1975)."""

    def interpolation(self, u: Any, r: Any, v: Any, s: Any) -> tuple[Any, Any]:
        return u * (s - r), (1 - r) - (1 - s) * (u / v)


class Ridders(Bracket):
    """The method of Ridders (1979). An iteration takes the middle, and then an exponential fit."""

    def __init__(self, a: Any, b: Any, xtol: Any, rtol: Any, maxiter: Any) -> None:
        super().__init__(a, b, xtol, rtol, maxiter)
        self.is_at_middle, self.f_middle = unknown(False), unknown(0.0)
        self.least = self.tolerance(min(abs(a), abs(b)))

    def advance(self, x: Any, y: Any, is_first: Any) -> tuple[Any, Any]:
        if self.is_at_middle:
            self.is_at_middle, self.f_middle, half = False, y, (self.b - self.a) / 2
            mean = math.sqrt(abs(self.fa)) * math.sqrt(abs(self.fb))
            step = (y if self.fa > 0 else -y) / math.hypot(y, mean) * half
            return x + math.copysign(min(abs(step), abs(half) - self.least / 2), step), GOING
        if is_first:
            self.fb = y
        else:
            self._narrow(x, y)
            if y == 0 or abs(self.b - self.a) < self.least:
                return x, CONVERGED
        if self.iterations >= self.maxiter:
            return x, EXHAUSTED
        self.iterations, self.is_at_middle = self.iterations + 1, True
        return self._middle(), GOING

    def _middle(self) -> Any:
        return self.a + (self.b - self.a) / 2

    def _narrow(self, x: Any, y: Any) -> None:
        if (y < 0) != (self.f_middle < 0):
            self.a, self.fa, self.b, self.fb = x, y, self._middle(), self.f_middle
        elif (y < 0) != (self.fa < 0):
            self.b, self.fb = x, y
        else:
            self.a, self.fa = x, y
        self.least = self.tolerance(x)
