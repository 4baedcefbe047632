"""Sorting, searching and interpolating. As in NumPy, NaN comes after every number."""

from typing import Any

import numpy as np

from shoal._frontend.library.support import each, in_memory, inexact, require

# Up to this length, comparing with every register beats picking registers at run time.
_SHORT = 32


def sort(a: Any) -> Any:
    items = list(a)
    for low, high in _network(len(items)):
        _exchange(items, low, high, _precedes(items[high], items[low]))
    return np.array(items, a.dtype)


def argsort(a: Any) -> Any:
    """Ties go by index, so the sort is stable."""
    items, order = list(a), list(range(len(a)))
    for low, high in _network(len(items)):
        is_tied = np.logical_not(_precedes(items[low], items[high]))
        swaps = _precedes(items[high], items[low]) | (is_tied & (order[high] < order[low]))
        _exchange(items, low, high, swaps)
        _exchange(order, low, high, swaps)
    return np.array(order, np.int64)


def searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    require(side in ("left", "right"), "side must be 'left' or 'right'")
    a = _vector(a)

    def place(x: Any) -> Any:
        if side == "left":
            return np.int64(_count(a, lambda item: _precedes(item, x)))
        return np.int64(_count(a, lambda item: not _precedes(x, item)))

    return each(place, v)


def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    bins, side = _vector(bins), "left" if right else "right"
    if len(bins) and bins[-1] < bins[0]:
        return len(bins) - searchsorted(bins[::-1], x, side)
    return searchsorted(bins, x, side)


def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    xp, fp = _vector(xp), _vector(fp)
    require(len(xp) == len(fp), "xp and fp must have the same length")
    require(len(xp) > 0, "xp and fp must not be empty")
    return each(lambda x: _interpolated(inexact(x), xp, fp, left, right), x)


def _interpolated(x: Any, xp: Any, fp: Any, left: Any, right: Any) -> Any:
    last = len(xp) - 1
    low = _count(xp[1:], lambda knot: knot <= x)
    high = min(low + 1, last)
    x0, x1, f0, f1 = [inexact(v) for v in (xp[low], xp[high], fp[low], fp[high])]
    slope = (f1 - f0) / (x1 - x0)
    value = slope * (x - x0) + f0
    if value != value:
        # An infinite end spoils the line from that side only.
        value = slope * (x - x1) + f1
        if value != value and f0 == f1 and (x == x or last == 0):
            value = f0
    dtype = value.dtype
    if x == x0 or low == last:
        value = f0
    if x < x0:
        value = f0 if left is None else left
    if x > x1:
        value = f1 if right is None else right
    return value.astype(dtype)


def _count(a: Any, holds: Any) -> Any:
    """How many elements pass a test that holds for the first few and for none after them."""
    if not in_memory(a) and len(a) <= _SHORT:
        return sum([int(holds(item)) for item in a])
    # Every sample makes the same number of passes, so no lane waits for another.
    low, size = 0, len(a)
    while size > 1:
        half = size >> 1
        low += half * holds(a[low + half - 1])
        size -= half
    return low + (size > 0 and holds(a[low]))


def _vector(a: Any) -> Any:
    a = np.asarray(a)
    require(a.ndim == 1, "the array to search must have one axis")
    return a


def _precedes(a: Any, b: Any) -> Any:
    return (a < b) | (np.isnan(b) & (a == a))


def _exchange(items: list[Any], low: int, high: int, swaps: Any) -> None:
    a, b = items[low], items[high]
    items[low], items[high] = np.where(swaps, b, a), np.where(swaps, a, b)


def _network(count: int) -> list[tuple[int, int]]:
    """The pairs that Batcher's merge exchange compares, in order."""
    powers = [1 << bit for bit in tuple(range(max(count - 1, 0).bit_length()))][::-1]
    pairs = []
    for p in powers:
        for gap, phase in [(p, 0)] + [(q - p, p) for q in powers if q > p]:
            pairs += [(i, i + gap) for i in tuple(range(count - gap)) if i & p == phase]
    return pairs
