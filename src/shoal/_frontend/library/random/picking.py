"""Draws from a population: `choice` and shuffles."""

import math
from enum import Enum
from typing import Any

import numpy as np

from shoal._frontend.library.random.discrete import NO_SLOPE, up_to
from shoal._frontend.library.random.elementary import open_unit
from shoal._frontend.library.random.intrinsics import double, each, shape_of, signed, unsigned
from shoal._frontend.library.random.stream import Stream
from shoal._frontend.library.support import (
    blank,
    constant,
    in_memory,
    inexact,
    repeat,
    require,
    require_as_python,
    without_slope,
)

# Up to so many are drawn without replacement by comparing each with all the others.
_FEW = 64
# Registers are indexed by comparisons, so a longer array is better off in memory.
_SHORT = 16


def choice(stream: Stream, a: Any, size: Any, replace: bool, p: Any, axis: int, mixes: bool) -> Any:
    if isinstance(a, list | tuple) and len(a) and isinstance(a[0], str | Enum) and size is None:
        return a[_places(stream, len(a), size, replace, p, mixes)]
    if np.ndim(a) == 0:
        require(np.result_type(a).kind in "iu", "a must be an integer or a sequence")
        return _places(stream, int(a), size, replace, p, mixes)
    a = np.asarray(a) if size is None else _indexable(np.asarray(a))
    axis = _axis(a, axis)
    chosen = a[(*[slice(None)] * axis, _places(stream, a.shape[axis], size, replace, p, mixes))]
    return chosen.copy() if size is None and a.ndim > 1 else chosen


def _indexable(a: Any) -> Any:
    if in_memory(a) or a.size <= _SHORT:
        return a
    copy = blank(a.shape, a.dtype)
    copy[...] = a
    return copy


def _axis(a: Any, axis: int) -> int:
    axis = constant(axis, "The axis")
    require(-a.ndim <= axis < a.ndim, f"an array of {a.ndim} axes has no axis {axis}")
    return int(axis % a.ndim)


def _below(stream: Stream, count: int) -> int:
    return signed(up_to(stream, unsigned(count - 1)))


def _places(stream: Stream, n: int, size: Any, replace: bool, p: Any, mixes: bool) -> Any:
    count = math.prod(shape := shape_of(size))
    if count == 0:
        return np.zeros(shape, np.int64)
    require_as_python(n > 0, "there is nothing to choose from")
    if p is not None:
        p = _probabilities(p, n)
    if size is None:
        return _below(stream, n) if p is None else _weighted(stream, p)
    if not constant(replace, "replace"):
        require(count <= n, "without replacement, a sample cannot be larger than its population")
        found = _distinct(stream, n, count, mixes) if p is None else _in_turn(stream, p, count)
        return found.reshape(shape)
    if p is None:
        return each(lambda: _below(stream, n), size, is_long=count > _SHORT)
    sums = _indexable(np.cumsum(each(_weight, None, p)))

    def place() -> Any:
        return np.searchsorted(sums[:-1], open_unit(stream.word()) * sums[-1], "right")

    return each(place, size, is_long=count > _SHORT)


def _weight(x: float) -> float:
    return double(without_slope(x, NO_SLOPE))


def _total(p: Any) -> float:
    total = double(0)
    for weight in p:
        total += _weight(weight)
    return total


def _probabilities(p: Any, n: int) -> Any:
    p = np.asarray(p)
    require(p.ndim == 1, "p must have one axis")
    require(len(p) == n, "a and p must have the same size")
    require(np.all(p >= 0), "a probability is negative or NaN")
    slack = math.sqrt(np.finfo(inexact(p[0]).dtype).eps)
    require(abs(_total(p) - 1) <= slack, "the probabilities do not sum to 1")
    return p


def _weighted(stream: Stream, p: Any) -> int:
    """The number of running sums that a uniform number has passed, so a weight of 0 never wins."""
    level, total, passed = open_unit(stream.word()) * _total(p), double(0), 0
    for weight in p[:-1]:
        total += _weight(weight)
        passed += int(total <= level)
    return passed


def _in_turn(stream: Stream, p: Any, count: int) -> Any:
    require(np.count_nonzero(p) >= count, "p has fewer entries above 0 than size")
    left, places = _indexable(np.array(p)), _indexable(np.zeros(count, np.int64))

    def take(at: int) -> None:
        places[at] = place = _weighted(stream, left)
        left[place] = 0

    repeat(count, take)
    return places


def _distinct(stream: Stream, n: int, count: int, mixes: bool) -> Any:
    if count > _FEW:
        everyone = _indexable(np.arange(n))
        _mix(stream, everyone, count)
        return everyone[:count].copy()
    places = _indexable(np.full(count, -1))

    def take(at: int) -> None:
        """Floyd's method, whose cost does not grow with the population."""
        last = n - count + at
        place, is_taken = _below(stream, last + 1), False
        for earlier in range(count):
            is_taken |= bool(places[earlier] == place)
        places[at] = last if is_taken else place

    repeat(count, take)
    if mixes:
        _mix(stream, places, count - 1)
    return places


def _mix(stream: Stream, items: Any, count: int) -> None:
    """Fisher and Yates's shuffle, for the first so many places."""
    for at in range(count):
        other = at + _below(stream, len(items) - at)
        items[at], items[other] = items[other], items[at]


def shuffle(stream: Stream, x: Any, axis: int) -> None:
    if isinstance(x, list):
        require(axis == 0, "a list is shuffled only along axis 0")
        _mix(stream, x, len(x) - 1)
        return
    require(isinstance(x, np.ndarray), "shuffle takes an array or a list")
    rows = np.swapaxes(x, _axis(x, axis), 0)
    if x.ndim == 1:
        _mix(stream, rows, len(rows) - 1)
    else:
        rows[...] = rows[permutation(stream, len(rows), 0)]


def permutation(stream: Stream, x: Any, axis: int) -> Any:
    if np.ndim(x) == 0:
        require(np.result_type(x).kind in "iu", "x must be an integer or a sequence")
    mixed = np.array(x) if np.ndim(x) else np.arange(constant(x, "The length of a permutation"))
    shuffle(stream, mixed := _indexable(mixed), axis)
    return mixed
