"""Sorting. As in NumPy, NaN comes after every number."""

from typing import Any

import numpy as np


def precedes(a: Any, b: Any) -> Any:
    return (a < b) | (np.isnan(b) & (a == a))


def sort(a: Any) -> Any:
    items = list(a)
    for low, high in _network(len(items)):
        _exchange(items, low, high, precedes(items[high], items[low]))
    return np.array(items, a.dtype)


def argsort(a: Any) -> Any:
    """Ties go by index, so the sort is stable."""
    items, order = list(a), list(range(len(a)))
    for low, high in _network(len(items)):
        is_tied = np.logical_not(precedes(items[low], items[high]))
        swaps = precedes(items[high], items[low]) | (is_tied & (order[high] < order[low]))
        _exchange(items, low, high, swaps)
        _exchange(order, low, high, swaps)
    return np.array(order, np.int64)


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
