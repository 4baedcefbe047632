"""Reads and writes arrays in memory through arrays of indices, and through constant masks."""

import math
import operator
from typing import Any

import numpy as np

from shoal._frontend import arrays, constants, lengths
from shoal._frontend.indexing.keys import axis_keys, constant_indices, parts_of
from shoal._frontend.indexing.tables import table_view
from shoal._frontend.large import copying, making
from shoal._frontend.large.holders import Index
from shoal._frontend.library import support
from shoal._frontend.placing import MAX_UNROLLED
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import NUMBERS, Table
from shoal._frontend.views import boxed


class _Picks:
    """The elements that a key with arrays of indices picks.

    `view` is what the key's slices leave of the array, and `indices` index that view, by axis.
    """

    def __init__(self, t: Tracer, table: Table, key: Any) -> None:
        given = _without_masks(t, table, parts_of(key))
        keys = axis_keys(t, tuple(given), len(table.shape))
        self.indices = {axis: each for axis, each in enumerate(keys) if _is_index(each)}
        self.view = table_view(t, table, tuple(slice(None) if _is_index(x) else x for x in keys))
        self._picked = lengths.broadcast(t, *(arrays.shape_of(t, x) for x in self.indices.values()))
        # As in NumPy, the picked axes come first unless the indices stand side by side.
        places = [at for at, each in enumerate(given) if _is_index(each)]
        self._first = min(self.indices) if places[-1] - places[0] < len(places) else 0
        extents = enumerate(lengths.shape_of(t, self.view))
        rest = [extent for axis, extent in extents if axis not in self.indices]
        self.shape = (*rest[: self._first], *self._picked, *rest[self._first :])
        lengths.check_size(t, self.shape)

    def key(self, t: Tracer, index: Index) -> Index:
        last = self._first + len(self._picked)
        own, key = index[self._first : last], [*index[: self._first], *index[last:]]
        for axis, each in self.indices.items():
            key.insert(axis, _element(t, each, self._picked, own))
        return tuple(key)


def picked(t: Tracer, table: Table, key: Any) -> Any:
    if (data := _picked_constants(t, table, key)) is not None:
        return arrays.from_numpy(t, data, weak=False)
    picks = _Picks(t, table, key)

    def element(index: Index) -> Any:
        return t.call(operator.getitem, picks.view, picks.key(t, index))

    if not lengths.fits_registers(t, picks.shape):
        return making.built(t, picks.shape, table.dtype, element)
    elements = boxed([element(index) for index in np.ndindex(*picks.shape)], picks.shape)
    return arrays.new_array(t, elements, table.dtype)


def place(t: Tracer, table: Table, key: Any, value: Any) -> None:
    """`table[key] = value`. Where an index is repeated, the last element stays."""
    picks, source = _Picks(t, table, key), arrays.as_array(t, value)
    arrays.require_fit(t, source, picks.shape)
    picks.indices = {axis: copying.apart(t, each, table) for axis, each in picks.indices.items()}
    source = copying.apart(t, _indexable(t, source), table)

    def move(index: Index) -> None:
        element = _element(t, source, picks.shape, index)
        t.call(support.set_item, picks.view, picks.key(t, index), element)

    making.for_each_index(t, picks.shape, move)


def _picked_constants(t: Tracer, table: Table, key: Any) -> Any:
    """What a constant key picks from a small constant array, or else None.

    The result stays a constant, so that it can still set a shape or the bound of a loop.
    """
    if table.buffer.data is None or math.prod(table.buffer.data.shape) > MAX_UNROLLED:
        return None
    try:
        return constants.evaluate(t, operator.getitem, *constants.export_value(t, (table, key)))
    except constants.NotConstantError:
        return None


def _without_masks(t: Tracer, table: Table, keys: tuple[Any, ...]) -> list[Any]:
    """The keys, with a mask as an array of indices for each of its axes."""
    found, masked = [], {}
    for each in keys:
        each = arrays.as_array(t, each) if isinstance(each, arrays.ARRAY_LIKES) else each
        if not isinstance(each, arrays.ARRAYS) or each.dtype != np.bool_:
            found.append(each)
            continue
        mask = constant_indices(t, each)
        for extent, places in zip(mask.shape, mask.nonzero(), strict=True):
            found.append(arrays.from_numpy(t, places, weak=False))
            masked[id(found[-1])] = extent
    axes = (each for each in axis_keys(t, tuple(found), len(table.shape)) if each is not None)
    for each, extent in zip(axes, lengths.shape_of(t, table), strict=True):
        if id(each) in masked:
            message = f"a mask of length {masked[id(each)]} does not fit its axis of the array"
            t.call(support.require, t.call(operator.eq, masked[id(each)], extent), message)
    return [_indexable(t, each) for each in found]


def _is_index(key: Any) -> bool:
    return isinstance(key, (*NUMBERS, Table))


def _indexable(t: Tracer, value: Any) -> Any:
    return making.in_memory(t, value) if isinstance(value, arrays.ARRAYS) else value


def _element(t: Tracer, value: Any, shape: lengths.Shape, index: Index) -> Any:
    return value if isinstance(value, NUMBERS) else making.reader(t, value, shape)(index)
