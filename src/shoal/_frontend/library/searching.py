"""Searching sorted arrays, and interpolating in them.

A long array that looks evenly spaced is first tried where a straight line would put the number.
The guess is checked against its neighbours, so the result is the binary search's in any case.
"""

from typing import Any

import numpy as np

from shoal._frontend.library.ordering import precedes
from shoal._frontend.library.support import (
    each,
    guessed_index,
    in_memory,
    inexact,
    item,
    order,
    rarely,
    require,
    require_as_python,
    rough_quotient,
    varies,
    with_slope_of,
)

# Up to this length, comparing with every register beats picking registers at run time.
_SHORT = 32
# How far, in cells, an entry of an evenly spaced array may be from its place.
_SLACK = 0.125


def searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    require(side in ("left", "right"), "side must be 'left' or 'right'")
    a = _vector(a)
    return each(lambda x: np.int64(_place(a, x, side)), v)


def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    bins, side = _vector(bins), "left" if right else "right"
    if len(bins) and bins[-1] < bins[0]:
        return len(bins) - searchsorted(bins[::-1], x, side)
    return searchsorted(bins, x, side)


def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    xp, fp = _vector(xp), _vector(fp)
    require(len(xp) == len(fp), "xp and fp must have the same length")
    require_as_python(len(xp) > 0, "xp and fp must not be empty")
    return each(lambda x: _interpolated(inexact(x), xp, fp, left, right), x)


def _place(a: Any, x: Any, side: str) -> Any:
    def holds(entry: Any) -> Any:
        return precedes(entry, x) if side == "left" else np.logical_not(precedes(x, entry))

    if _is_short(a):
        return sum([int(holds(entry)) for entry in a])
    low, is_before, is_after, is_found = 0, False, False, False
    is_even, guess = _guess(a, x)
    if is_even:
        is_before, is_after = holds(item(a, guess)), holds(item(a, guess + 1))
        is_found = (is_before | (guess == 0)) & ((not is_after) | (guess == len(a) - 2))
        low = guess + int(is_before) + int(is_after)
    if not is_found:
        low = _last(a, len(a), holds)
        low += int(len(a) > 0 and holds(item(a, low)))
    return low


def cell(knots: Any, x: Any, descends: Any = False, exists: Any = True) -> tuple[Any, Any, Any]:
    """The index and both ends of the cell that x lies in, or else of the nearest.

    A knot belongs to the cell that starts there.
    """

    def is_reached(knot: Any) -> Any:
        return knot >= x if descends else knot <= x

    last = len(knots) - 1
    is_found, low = _guess(knots, x)
    x0 = x1 = inexact(knots[0])
    if is_found:
        x0, x1 = _ends(knots, low, exists)
        is_found = (is_reached(x0) | (low == 0)) & ((not is_reached(x1)) | (low == last - 1))
    if not is_found:
        low = _last(knots, last, is_reached)
        x0, x1 = _ends(knots, low, exists)
    return low, x0, x1


def _ends(a: Any, low: Any, exists: Any) -> tuple[Any, Any]:
    return inexact(item(a, low, exists)), inexact(item(a, low + int(len(a) > 1), exists))


def _interpolated(x: Any, xp: Any, fp: Any, left: Any, right: Any) -> Any:
    last, exists = len(xp) - 1, (len(xp) > 0) & (len(fp) == len(xp))
    low, x0, x1 = cell(xp, x, exists=exists)
    f0, f1 = _ends(fp, low, exists)
    slope = (f1 - f0) / (x1 - x0)
    value = slope * (x - x0) + f0
    dtype = value.dtype
    if rarely(not (x0 < x) & (x < x1) & (value == value)):
        if value != value:
            # An infinite end spoils the line from that side only.
            value = slope * (x - x1) + f1
            if value != value and f0 == f1 and (x == x or last == 0):
                value = f0
        at_knot = f1 if x == x1 else f0 if x == x0 else value
        value = with_slope_of(at_knot, value) if order() and x0 < x1 else at_knot
        if x < x0:
            value = f0 if left is None else left
        if x > x1:
            value = f1 if right is None else right
    return value.astype(dtype)


def _guess(a: Any, x: Any) -> tuple[Any, Any]:
    """Whether an array looks evenly spaced, and if so the start of the cell that x should be in."""
    if (not varies(len(a)) and len(a) == 0) or _is_short(a):
        return False, 0
    if np.iscomplexobj(x) or np.iscomplexobj(a[0]):
        return False, 0
    last = len(a) - 1
    first, probed = inexact(a[0]), (last * 3 + 4) >> 3
    scale = rough_quotient(inexact(last), inexact(a[last]) - first)
    is_even = (last > 1) & (abs((a[probed] - first) * scale - probed) < _SLACK)
    return is_even, min(max(guessed_index((x - first) * scale), 0), last - 1)


def _last(a: Any, size: Any, holds: Any) -> Any:
    """The last place below `size` whose entry passes a test that only the first few pass, or 0."""
    if _is_short(a):
        return sum([int(holds(entry)) for entry in a[1:size]])
    # Every sample makes the same number of passes, so no lane waits for another.
    low = 0
    while size > 1:
        half = size >> 1
        low = low + half if holds(item(a, low + half)) else low
        size -= half
    return low


def _is_short(a: Any) -> bool:
    return not in_memory(a) and len(a) <= _SHORT


def _vector(a: Any) -> Any:
    a = np.asarray(a)
    require(a.ndim == 1, "the array to search must have one axis")
    return a
