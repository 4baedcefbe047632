"""Sorting. As in NumPy, NaN comes after every number."""

from collections.abc import Callable
from typing import Any

import numpy as np

from shoal._frontend.library.support import blank, is_large


def precedes(a: Any, b: Any) -> Any:
    return (a < b) | (np.isnan(b) & (a == a))


def sort(a: Any) -> Any:
    items = _copied(a)

    def compare(low: Any, high: Any) -> None:
        x, y = items[low], items[high]
        _exchange(items, low, high, precedes(y, x), x, y)

    _merge_exchange(a, compare)
    return np.asarray(items, a.dtype)


def argsort(a: Any) -> Any:
    """The indices that sort a vector. Ties go by index, so the sort is stable."""
    items, order = _copied(a), blank(len(a), np.int64) if is_large(a) else [0] * len(a)
    for at in range(len(a)) if is_large(a) else tuple(range(len(a))):
        order[at] = at

    def compare(low: Any, high: Any) -> None:
        x, y, i, j = items[low], items[high], order[low], order[high]
        swaps = precedes(y, x) | (np.logical_not(precedes(x, y)) & (j < i))
        _exchange(items, low, high, swaps, x, y)
        _exchange(order, low, high, swaps, i, j)

    _merge_exchange(a, compare)
    return np.asarray(order, np.int64)


def _copied(a: Any) -> Any:
    return np.copy(a) if is_large(a) else list(a)


def _exchange(items: Any, low: Any, high: Any, swaps: Any, x: Any, y: Any) -> None:
    items[low], items[high] = np.where(swaps, y, x), np.where(swaps, x, y)


def _merge_exchange(a: Any, compare: Callable[[Any, Any], None]) -> None:
    """Batcher's network. Its pairs do not depend on the data, so all lanes go through in step."""
    if not is_large(a):
        for low, high in _network(len(a)):
            compare(low, high)
        return
    top = 1
    while 2 * top < len(a):
        top *= 2
    p = top
    while p > 0:
        _compare_at(compare, len(a), p, p, 0)
        q = top
        while q > p:
            _compare_at(compare, len(a), p, q - p, p)
            q >>= 1
        p >>= 1


def _compare_at(compare: Any, count: Any, p: Any, gap: Any, phase: Any) -> None:
    """The pairs `gap` apart whose lower index has `phase` in the place of the bit `p`."""
    span = max(count - gap - phase, 0)
    rest = span & (2 * p - 1)
    for k in range(((span - rest) >> 1) + min(rest, p)):
        low = k + (k & -p) + phase
        compare(low, low + gap)


def _network(count: int) -> list[tuple[int, int]]:
    """The pairs that Batcher's merge exchange compares, in order."""
    powers = [1 << bit for bit in tuple(range(max(count - 1, 0).bit_length()))][::-1]
    pairs = []
    for p in powers:
        for gap, phase in [(p, 0)] + [(q - p, p) for q in powers if q > p]:
            pairs += [(i, i + gap) for i in tuple(range(count - gap)) if i & p == phase]
    return pairs
