"""The slopes of a solution, from the equation that it satisfies and not from the iteration."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from shoal._frontend.library.support import order, repeat, stopped, with_slope_of
from shoal._scientific.optimize.infinities import past_infinities
from shoal._scientific.optimize.scalar import breaks
from shoal._scientific.solving import limits, unknown, value_and_slope, without_slopes

# A step of Newton's method that is longer than this, for a solution of size 1, shows that the
# rule does not hold, even if rounding errors are to blame.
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
    f = functools.partial(past_infinities, f)

    def valid_slope() -> Any:
        y, slope = value_and_slope(f, x)
        may_jump = not np.iscomplexobj(x) and breaks.may_break(f, x, breaks.JUMPS)
        is_valid = is_found and _is_smooth(f, x, -y / slope, tolerance, may_jump, True)
        return slope if is_valid else math.nan

    slope = without_slopes(valid_slope)
    return following(x, lambda x: f(x) / slope)


def minimum_with_slopes(
    f: Callable[[Any], Any], x: Any, y: Any, is_found: Any, tolerance: Any, bounds: Any
) -> tuple[Any, Any]:
    """A minimum and its value. One that a bound or a kink holds moves with that."""

    def slope_at(x: Any) -> Any:
        return value_and_slope(f, x)[1]

    if not order():
        return x, y
    f = functools.partial(past_infinities, f)
    # The term in x avoids a warning that a piecewise linear function's slope only jumps.
    slope, curvature = without_slopes(value_and_slope, lambda x: slope_at(x) + 0.0 * x, x)
    may_break, tolerance = without_slopes(breaks.may_break, f, x, breaks.KINKS), stopped(tolerance)
    # The search has left the minimum within two tolerances, or where the values are all alike.
    reach = 2.5 * tolerance + _level_width(x, y, slope)
    low, high, bound, is_held = x - reach, x + reach, x, False
    if bounds is not None:
        low, high = max(low, stopped(bounds[0])), min(high, stopped(bounds[1]))
        bound = bounds[0] if slope > 0 else bounds[1]
        gap = stopped(abs(bound - x))
        is_held = gap <= 4 * tolerance and abs(slope) > curvature * gap
    turn = without_slopes(breaks.kink_between, f, low, high, curvature) if may_break else 0.0
    is_valid = is_found and (
        turn > 0
        or is_held
        or without_slopes(_is_smooth, f, x, -slope / curvature, tolerance, may_break, False)
    )
    if not is_valid:
        moved = x
    elif turn > 0:
        # A kink is where the branches on its two sides are equal.
        moved = following(x, lambda at: _rise(f, low + (at - x), high + (at - x)) / turn)
    elif is_held:
        moved = with_slope_of(x, bound)
    else:
        moved = following(x, lambda at: slope_at(at) / curvature)
    lowest = f(moved)
    if not is_valid:
        # The slope of a piecewise linear function has no tangent that could be made NaN.
        moved = lowest = math.nan * (lowest + bound)
    return with_slope_of(x, moved), with_slope_of(y, lowest)


def _level_width(x: Any, y: Any, slope: Any) -> Any:
    """How far a line of this slope goes before a rounded value shows it, unless that is far."""
    width = 4 * limits()[0] * abs(y / slope)
    return width if width <= math.sqrt(limits()[0]) * (1 + abs(x)) else 0.0


def _is_smooth(
    f: Callable[[Any], Any], x: Any, step: Any, tolerance: Any, may_break: bool, is_root: bool
) -> Any:
    """Whether the rule holds at a solution from which Newton's method would take this step."""
    reach = 4 * (tolerance + 4 * limits()[0] * abs(x))
    if not abs(step) <= reach + _LONGEST_STEP * (1 + abs(x)):
        return False
    return not may_break or abs(step) <= reach or breaks.is_unbroken(f, x, step, is_root)


def _rise(f: Callable[[Any], Any], low: Any, high: Any) -> Any:
    rise = unknown(0.0)

    def add(at: Any) -> None:
        nonlocal rise
        rise = f(high if at else low) - rise

    # A loop, so that the function is inlined once.
    repeat(2, add)
    return rise
