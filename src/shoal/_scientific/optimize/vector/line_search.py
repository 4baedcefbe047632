"""A search along a line for a point that meets Wolfe's weak conditions, one trial at a time."""

import math
from typing import Any

import numpy as np

from shoal._scientific.optimize.vector.box import Box

_MOST_TRIALS = 50


class Line:
    """The state of the search. Distances are in multiples of the direction.

    `short` is known to be too short, and `long` too long. At `bend`, the line meets a bound.
    """

    def __init__(self, c1: Any, c2: Any) -> None:
        self._c1, self._c2 = c1, c2
        self.start(np.float64(0), np.float64(0), np.float64(0), np.float64(0))

    def start(self, value: Any, slope: Any, reach: Any, bend: Any) -> None:
        self.reach, self.bend, self._trials = reach, bend, 0
        self._short, self._short_value, self._short_slope = np.float64(0), value, slope
        self._long = np.float64(math.inf)

    def judge(
        self, gain: Any, before: Any, after: Any, value: Any, noise: Any, is_tiny: Any
    ) -> tuple[Any, Any]:
        """Whether to take the trial, and whether to give up. If neither, `reach` is the next.

        `before` and `after` are the slopes at the two ends of the move, times the move.
        """
        self._trials += 1
        is_finite, tried, short = math.isfinite(value + after), self.reach, self._short
        # Where rounding hides the gain, the slopes tell of it.
        is_lower = gain > -self._c1 * before
        is_lower |= gain >= -noise and 0.9 * before <= after <= -0.8 * before
        is_lower &= is_finite and before < 0
        is_last = self._trials >= _MOST_TRIALS
        is_cornered = is_last or tried >= self.bend or self._long - short <= 0.1 * short
        if is_lower and (after >= self._c2 * before or is_cornered):
            return True, False
        if is_last or (is_tiny and self._long < math.inf):
            return False, True
        slope = after / tried
        guess = _cubic_minimum(short, self._short_value, self._short_slope, tried, value, slope)
        if is_lower or (is_tiny and is_finite):
            self._short, self._short_value, self._short_slope = tried, value, slope
            further = min(max(2 * tried, guess), 10 * tried) if guess > tried else 10 * tried
            self.reach = further if self._long == math.inf else (tried + self._long) / 2
        else:
            self._long, width = tried, tried - short
            back = min(guess - short, 0.6 * width) if guess > short else 0.0
            reach = short + max(back, (0.1 if is_finite else 0.3) * width)
            self.reach = self.bend if reach < self.bend < tried else reach
        return False, False

    def point(self, x: Any, direction: Any, box: Box | None) -> Any:
        if box is None:
            return x + self.reach * direction
        # A step that is meant to end on a bound must not miss it by a rounding.
        return box.clip(x + self.reach * (1 + 1e-12) * direction)


def first_bend(x: Any, direction: Any, box: Box | None) -> Any:
    if box is None:
        return np.float64(math.inf)
    return np.min(np.where(direction == 0, math.inf, box.room(x, direction) / np.abs(direction)))


def _cubic_minimum(a: Any, fa: Any, slope_a: Any, b: Any, fb: Any, slope_b: Any) -> Any:
    """That of the cubic with these values and slopes, or NaN if it has none."""
    mean = slope_a + slope_b - 3 * (fb - fa) / (b - a)
    root = np.sqrt(mean * mean - slope_a * slope_b)
    return b - (b - a) * (slope_b + root - mean) / (slope_b - slope_a + 2 * root)
