"""Products of arrays in memory, and of sparse matrices. Each sum goes from left to right."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from shoal._frontend.library.support import blank, rarely, require

# Rows that share each load from the vector, and whose sums hide one another's latency.
_ROWS = 4


def long_dot(a: Any, b: Any) -> Any:
    require(len(a) == len(b), "the vectors of a product must have the same length")
    total = _zero(a, b)
    for at in range(len(a)):
        total = np.add(total, np.multiply(a[at], b[at]))
    return total


def in_loops(a: Any, b: Any) -> Any:
    if a.ndim == 1:
        return long_dot(a, b) if b.ndim == 1 else in_loops(b.T, a)
    zero = _zero(a, b)
    out = blank((len(a), *b.shape[1:]), zero.dtype)
    if b.ndim == 1:
        _combine(np.add, lambda i: zero, out, a, b)
    else:
        for j in range(b.shape[1]):
            _combine(np.add, lambda i: zero, out[:, j], a, b[:, j])
    return out


def of_stacks(a: Any, b: Any) -> Any:
    """`a @ b`, where the axes before the last two broadcast."""
    inner = b.shape[0] if b.ndim == 1 else b.shape[-2]
    require(a.shape[-1] == inner, "the stacks of a matrix product do not fit")
    if b.ndim == 1:
        terms = a * b
    else:
        columns = np.swapaxes(b, -1, -2)
        terms = a * columns if a.ndim == 1 else a[..., None, :] * columns[..., None, :, :]
    return np.sum(terms, -1, dtype=terms.dtype)


def subtract_product(out: Any, a: Any, x: Any) -> None:
    """`out -= a @ x`, where `out` lies apart from the others."""
    _combine(np.subtract, lambda i: out[i], out, a, x)


def _combine(step: Any, start: Callable[[Any], Any], out: Any, a: Any, x: Any) -> None:
    def rows(first: Any, count: int) -> None:
        sums = [start(first + r) for r in tuple(range(count))]
        for k in range(len(x)):
            factor = x[k]
            sums = [step(s, np.multiply(a[first + r, k], factor)) for r, s in enumerate(sums)]
        for r, total in enumerate(sums):
            out[first + r] = total

    for group in range(len(out) // _ROWS):
        rows(group * _ROWS, _ROWS)
    for last in range(len(out) // _ROWS * _ROWS, len(out)):
        rows(last, 1)


def _zero(a: Any, b: Any) -> Any:
    return np.multiply(a.dtype.type(0), b.dtype.type(0))


def sparse(starts: Any, columns: Any, weights: Any, x: Any, type: Any) -> Any:
    """A matrix in compressed rows times a vector. Tuples of places are written out."""
    return _row_sums(starts, lambda at: weights[at] * x[columns[at]], type(0))


def without_zeros(starts: Any, columns: Any, weights: Any, x: Any, type: Any) -> Any:
    """The same for a dense matrix whose zeros have been left out."""
    out = sparse(starts, columns, weights, x, type)
    if np.dtype(type).kind not in "iu" and rarely(not np.isfinite(np.sum(x))):
        # Zero times an infinity or NaN is NaN, so a row that has skipped one must be NaN.
        met = _row_sums(starts, lambda at: not np.isfinite(x[columns[at]]), np.int32(0))
        out[:] = np.where(met < np.count_nonzero(~np.isfinite(x)), math.nan, out)
    return out


def _row_sums(starts: Any, term: Callable[[Any], Any], zero: Any) -> Any:
    if isinstance(starts, tuple):
        spans = [tuple(range(a, b)) for a, b in zip(starts, starts[1:], strict=False)]  # noqa: RUF007
        return np.array([sum([term(at) for at in span], zero) for span in spans])
    out = blank(len(starts) - 1, zero.dtype)
    for row in range(len(out)):
        total = zero
        for at in range(starts[row], starts[row + 1]):
            total += term(at)
        out[row] = total
    return out
