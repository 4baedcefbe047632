"""What all interpolants do with their points and their tables."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from shoal._frontend import buffers, indexing
from shoal._frontend.library.support import each, inexact, is_large, require
from shoal._frontend.registry import implements
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Own, Table

# More points than these are gone through in a loop.
_MOST_WRITTEN_OUT = 4


def pointwise(function: Callable[..., Any], coordinates: Any, rank: int, axis: int = 0) -> Any:
    """A function of numbers at each point. The points' axes go to `axis` among its `rank` own."""
    require(not any(map(np.iscomplexobj, coordinates)), "the points must be real")
    arrays = [np.asarray(x) if np.ndim(x) else x for x in coordinates]
    if not any(map(np.ndim, arrays)):
        return function(*map(inexact, arrays))
    spread: Any = sum(arrays)
    if not rank and (is_large(spread) or spread.size <= _MOST_WRITTEN_OUT):
        return each(lambda *point: function(*map(inexact, point)), *arrays)
    flat = [inexact(np.broadcast_to(x, spread.shape)).ravel() for x in arrays]
    first = function(*[x[0] for x in flat])
    found = np.empty((spread.size, *first.shape), first.dtype)
    for at in range(spread.size):
        found[at] = function(*[x[at] for x in flat])
    own = list(range(spread.ndim, spread.ndim + rank))
    axes = [*own[:axis], *range(spread.ndim), *own[axis:]]
    return found.reshape(spread.shape + first.shape).transpose(axes)


def entry(table: Any, *index: Any) -> Any:
    """`table[index]` with no test of the indices, which must be in range."""
    return table[index]


@implements(entry)
def _entry(t: Tracer, table: Any, *index: Any) -> Any:
    if not isinstance(table, Table) or isinstance(table.buffer, Own):
        return indexing.get_item(t, table, index)
    if (count := len(index)) == len(table.shape):
        return buffers.element(t, table, index)
    leading = Table(table.buffer, table.offset, table.shape[:count], table.strides[:count])
    offset = buffers.offset_of(t, leading, index)
    return Table(table.buffer, offset, table.shape[count:], table.strides[count:], table.valid)


def weighted(read: Callable[..., Any], stencils: Any, *index: Any) -> Any:
    """The sum over a tensor product. Each axis has a first index, and weights from there on."""
    if len(index) == len(stencils):
        return read(*index)
    start, weights = stencils[len(index)]
    terms = [w * weighted(read, stencils, *index, start + at) for at, w in enumerate(weights)]
    return sum(terms[1:], terms[0])


def wrapped(x: Any, first: Any, last: Any) -> Any:
    """Its place in the period between two ends."""
    return first + (x - first) % (last - first)


def within(x: Any, first: Any, last: Any, extrapolate: Any, value: Any) -> Any:
    """The value, or NaN if x is NaN or is beyond the ends with no leave to be."""
    is_known = x == x if extrapolate else (min(first, last) <= x) & (x <= max(first, last))
    return np.where(is_known, value, math.nan)


def is_periodic(extrapolate: Any) -> bool:
    return isinstance(extrapolate, str) and extrapolate == "periodic"
