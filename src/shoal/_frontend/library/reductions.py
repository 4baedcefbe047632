"""Reductions of a whole array, in the order of its elements. In memory they are loops."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from shoal._frontend.library.elementwise import difference
from shoal._frontend.library.reals import root_of_squares
from shoal._frontend.library.support import (
    blank,
    inexact,
    is_large,
    order,
    require,
    require_as_python,
    stopped,
    varies,
)

Combiner = Callable[[Any, Any], Any]

_MOST_NESTED = 8  # each further loop would double the time of tracing


def fold(step: Combiner, state: Any, a: Any) -> Any:
    if a.ndim > _MOST_NESTED:
        a = np.ravel(a)
    for item in a:
        state = fold(step, state, item) if a.ndim > 1 else step(state, item)
    return state


def total(a: Any, dtype: Any = None, initial: Any = 0) -> Any:
    return _accumulated(np.add, a, dtype, initial)


def product(a: Any, dtype: Any = None, initial: Any = 1) -> Any:
    return _accumulated(np.multiply, a, dtype, initial)


def smallest(a: Any, initial: Any = None) -> Any:
    return fold(np.minimum, _extreme_start(a, initial, math.inf), a)


def largest(a: Any, initial: Any = None) -> Any:
    return fold(np.maximum, _extreme_start(a, initial, -math.inf), a)


def spread(a: Any) -> Any:
    return largest(a) - smallest(a)


def any_true(a: Any) -> Any:
    return fold(np.logical_or, False, a)


def all_true(a: Any) -> Any:
    return fold(np.logical_and, True, a)


def parity(a: Any, axis: Any) -> Any:
    return np.count_nonzero(a, axis) % 2 == 1


def count_nonzero(a: Any) -> Any:
    return fold(lambda count, x: count + bool(x), np.int64(0), a)


def mean(a: Any, dtype: Any = None) -> Any:
    if dtype is None and a.dtype.kind in "biu":
        # A conversion to a 16-bit working float would round each element, or overflow.
        return fold(lambda sum, x: sum + inexact(x), _zero(a), a) / a.size
    found = total(a, dtype)
    if found.dtype.kind in "biu":
        return found.dtype.type(np.float64(found) / a.size)
    return found / a.size


def variance(a: Any, ddof: Any = 0) -> Any:
    centre = mean(a)
    return fold(lambda sum, x: sum + _square(x - centre), _zero(a), a) / max(a.size - ddof, 0)


def deviation(a: Any, ddof: Any = 0) -> Any:
    return root_of_squares(variance(a, ddof))


def nansum(a: Any) -> Any:
    return fold(lambda sum, x: sum + np.where(x == x, x, 0), _widened(a, None)(0), a)


def nanmean(a: Any) -> Any:
    if a.dtype.kind in "biu":
        return mean(a)
    return nansum(a) / fold(lambda count, x: count + (x == x), 0, a)


def nanmin(a: Any) -> Any:
    return fold(np.fmin, _first(a), a)


def nanmax(a: Any) -> Any:
    return fold(np.fmax, _first(a), a)


def argmin(a: Any) -> Any:
    return _position(lambda x, best: x < best, a)


def argmax(a: Any) -> Any:
    return _position(lambda x, best: x > best, a)


def median(a: Any) -> Any:
    ordered = np.sort(a, axis=None)
    count = len(ordered)
    middle = mean(ordered[(count - 1) // 2 : count // 2 + 1])
    return np.where(np.isnan(ordered[-1]), math.nan, middle)


def norm(a: Any, ord: Any = None) -> Any:
    if a.ndim == 2 and ord in (2, -2, "nuc"):
        values = np.linalg.svdvals(a)
        return np.sum(values) if ord == "nuc" else values[0 if ord == 2 else -1]
    if isinstance(ord, str):
        require(ord == "fro" and a.ndim == 2, "the named norms are 'fro' and 'nuc', of a matrix")
        ord = None
    zero = _zero(a)
    if ord is not None and a.ndim > 1:
        message = "a matrix norm's ord must be None, 'fro', 'nuc', 1, -1, 2, -2, inf or -inf"
        require(a.ndim == 2 and abs(ord) in (1, math.inf), message)
        sums = np.sum(np.abs(inexact(a)), axis=0 if abs(ord) == 1 else 1)
        return largest(sums) if ord > 0 else smallest(sums)
    if ord is None or ord == 2:
        return root_of_squares(fold(lambda sum, x: sum + _square(inexact(x)), zero, a))
    if abs(ord) == math.inf:
        pick, start = (np.maximum, zero) if ord > 0 else (np.minimum, zero + math.inf)
        return fold(lambda best, x: pick(best, abs(inexact(x))), start, a)
    if ord == 0:
        return zero + int(count_nonzero(a))
    length = fold(lambda sum, x: sum + abs(inexact(x)) ** ord, zero, a) ** (1 / ord)
    return np.where(length == 0, stopped(length), length) if order() else length


def average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return np.mean(a, axis)
    a, weights = inexact(np.array(a)), np.array(weights)
    if weights.shape != a.shape:
        require(axis is not None and weights.shape == (a.shape[axis],), "the weights do not fit")
        a, axis = np.moveaxis(a, axis, -1), -1
    is_whole, dtype = weights.dtype.kind in "biu", np.result_type(a, weights)
    if dtype.itemsize == 2:  # its sums would overflow long before the average
        wider = average(np.float32(a), axis, np.float32(weights))
        return wider.astype(np.float64 if is_whole else dtype)
    whole = np.sum(weights, axis, dtype=np.float64 if is_whole else None)
    if np.any(whole == 0):
        raise ZeroDivisionError("the weights sum to zero")
    return np.sum(a * weights, axis) / whole


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y, x = np.asarray(y), x if x is None else np.asarray(x)
    if y.ndim > 1:
        y = np.moveaxis(y, axis, -1)
        widths = dx if x is None else np.diff(x if x.ndim == 1 else np.moveaxis(x, axis, -1))
        return np.sum(widths * (y[..., 1:] + y[..., :-1]) / 2, -1)
    require(y.ndim == 1 and (x is None or x.ndim == 1), "x has more axes than y")
    require(axis in (0, -1), "a vector has only one axis")
    require(x is None or len(x) == len(y), "x and y must have the same length")
    area = _inexact_type(y)(0)
    for at in range(len(y) - 1):
        width = dx if x is None else difference(x[at + 1], x[at])
        area += width * np.add(y[at + 1], y[at]) / 2
    return area


def where_chosen(function: Any, a: Any, axis: Any, where: Any, **options: Any) -> Any:
    """A reduction with `where=`. The other elements become what changes no result."""
    a = np.asarray(a)
    where = np.broadcast_to(where, a.shape)
    if function is np.mean:
        sums = np.sum(np.where(where, inexact(a), 0), axis, **options)
        return sums / np.count_nonzero(where, axis, keepdims=options["keepdims"]).astype(sums.dtype)
    if function in (np.sum, np.any, np.prod, np.all):
        return function(np.where(where, a, function in (np.prod, np.all)), axis, **options)
    require("initial" in options, "where= needs initial= here")
    beaten = math.inf if function in (np.min, np.amin) else -math.inf
    start = _extreme_start(a, options["initial"], beaten)
    return function(np.where(where, a, start), axis, **options)


def running_totals(a: Any, dtype: Any = None) -> Any:
    return running(np.add, _converted(_widened(a, dtype), a))


def running_products(a: Any, dtype: Any = None) -> Any:
    return running(np.multiply, _converted(_widened(a, dtype), a))


def running(step: Combiner, a: Any) -> Any:
    if is_large(a):
        totals, total = blank(len(a), a.dtype), a.dtype.type(0)
        for at, x in enumerate(a):
            totals[at] = total = step(total, x) if at else x
        return totals
    results: list[Any] = []
    for x in a:
        results.append(step(results[-1], x) if results else x)
    return np.array(results, a.dtype)


def _accumulated(step: Combiner, a: Any, dtype: Any, initial: Any) -> Any:
    convert = _widened(a, dtype)
    return fold(lambda state, x: step(state, _converted(convert, x)), _start(convert, initial), a)


def _converted(convert: Any, x: Any) -> Any:
    """`convert(x)`, with the test that a float fits, which a built-in's conversions skip."""
    converted = convert(x)
    if converted.dtype.kind in "iu" and x.dtype.kind not in "biu":
        require(np.all(converted == np.trunc(x)), "a float is NaN or does not fit dtype=")
    return converted


def _start(convert: Any, initial: Any) -> Any:
    start = convert(initial)
    if start.dtype.kind in "iu":
        require(start == np.trunc(initial), "initial= does not fit the type of the result")
    return start


def _extreme_start(a: Any, initial: Any, beaten: float) -> Any:
    """The start for a minimum or a maximum.

    `beaten` is the infinity that every element beats. For integers it stands for the end of their
    range.
    """
    if initial is None:
        return _first(a)
    if a.dtype.kind in "iu" and not varies(initial) and initial == beaten:
        initial = np.iinfo(a.dtype).max if beaten > 0 else np.iinfo(a.dtype).min
    return _start(a.dtype.type, initial)


def _widened(a: Any, dtype: Any) -> Any:
    """The type that NumPy adds and multiplies elements in."""
    if dtype is not None:
        return np.dtype(dtype).type
    return {"b": np.int64, "i": np.int64, "u": np.uint64}.get(a.dtype.kind, a.dtype.type)


def _inexact_type(a: Any) -> Any:
    return inexact(a.dtype.type(0)).dtype.type


def _zero(a: Any) -> Any:
    return _inexact_type(a)(0).real


def _square(x: Any) -> Any:
    return x.real * x.real + x.imag * x.imag if np.iscomplexobj(x) else x * x


def _first(a: Any) -> Any:
    require_as_python(a.size > 0, "an empty array has no smallest or largest element")
    return a[(0,) * a.ndim]


def _position(beats: Combiner, a: Any) -> Any:
    """The flat index of the first element that none beats. NaN beats every number."""

    def step(state: Any, x: Any) -> Any:
        best, found, at = state
        wins = beats(x, best) | (np.isnan(x) & (best == best))
        return np.where(wins, x, best), np.where(wins, at, found), at + 1

    return fold(step, (_first(a), np.int64(0), 0), a)[1]
