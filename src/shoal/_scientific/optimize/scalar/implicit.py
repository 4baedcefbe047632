"""The slopes of a solution, from the equation that it satisfies and not from the iteration."""

import math
from collections.abc import Callable
from typing import Any

from shoal._frontend.library.support import order, with_slope_of
from shoal._scientific.solving import value_and_slope, without_slopes

# A step of Newton's method that is longer than this, for a solution of size 1, shows a jump or
# a kink, where the rule does not hold.
_LONGEST_STEP = 0.01


def following(x: Any, correction: Callable[[Any], Any]) -> Any:
    """`x`, moving as the zero of a correction whose own slope by `x` is 1 there.

    Each subtraction makes one more order of derivatives exact.
    """
    for _ in (None,) * order():
        x = with_slope_of(x, x - correction(x))
    return x


def root_with_slopes(f: Callable[[Any], Any], x: Any, is_found: Any, tolerance: Any) -> Any:
    """The slopes are NaN unless `x` is a zero of `f` at which that is smooth."""
    if not order():
        return x
    y, slope = without_slopes(value_and_slope, f, x)
    reach = 10 * tolerance + _LONGEST_STEP * (1 + abs(x))
    slope = slope if is_found and abs(y) <= reach * abs(slope) else math.nan
    return following(x, lambda x: f(x) / slope)


def minimum_with_slopes(
    f: Callable[[Any], Any], x: Any, y: Any, is_found: Any, tolerance: Any, bounds: Any
) -> tuple[Any, Any]:
    """A minimum and its value. One that a bound holds back moves with that bound."""

    def slope_at(x: Any) -> Any:
        return value_and_slope(f, x)[1]

    if not order():
        return x, y
    moved = root_with_slopes(slope_at, x, is_found, tolerance)
    if bounds is not None:
        slope, curvature = without_slopes(value_and_slope, slope_at, x)
        bound = bounds[0] if slope > 0 else bounds[1]
        gap = abs(bound - x)
        if is_found and gap <= 4 * tolerance and abs(slope) > curvature * gap:
            moved = with_slope_of(x, bound)
    return moved, with_slope_of(y, f(moved))
