"""Reads and writes a large array, or many elements of any, through arrays of indices."""

import functools
import operator
from typing import Any

import numpy as np

from shoal._frontend import arrays, buffers, constants, lengths
from shoal._frontend.large import copying, making
from shoal._frontend.large.holders import Index, memory_of
from shoal._frontend.library import support
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import NUMBERS, Table
from shoal._frontend.views import boxed


def constant_indices(t: Tracer, table: Table, key: tuple[Any, ...]) -> list[Any]:
    shape = lengths.constant_shape(t, table)
    lengths.check_size(t, shape)
    axes = (np.broadcast_to(each, shape) for each in np.indices(shape, sparse=True))
    found = [constants.evaluate(t, operator.getitem, axis, key) for axis in axes]
    return [constants.adopt(t, each, weak=False) for each in found]


class _Picks:
    """The elements that arrays of indices pick along a table's first axes. The rest are whole."""

    def __init__(self, t: Tracer, table: Table, indices: list[Any]) -> None:
        front = lengths.broadcast(t, *(arrays.shape_of(t, each) for each in indices))
        self.shape = front + lengths.shape_of(t, table)[len(indices) :]
        lengths.check_size(t, self.shape)
        self._rank, self._front = len(front), front
        self._indices = [x if isinstance(x, NUMBERS) else making.in_memory(t, x) for x in indices]

    def keep_from(self, t: Tracer, table: Table) -> None:
        """Make sure that writes to a table do not change them."""
        self._indices = [_apart(t, each, table) for each in self._indices]

    def key(self, t: Tracer, index: Index) -> Index:
        front, rest = index[: self._rank], index[self._rank :]
        picked = (
            making.reader(t, each, self._front)(front) if isinstance(each, Table) else each
            for each in self._indices
        )
        return *picked, *rest


def picked(t: Tracer, table: Table, indices: list[Any]) -> Any:
    picks = _Picks(t, table, indices)

    def element(index: Index) -> Any:
        return t.call(operator.getitem, table, picks.key(t, index))

    if not lengths.fits_registers(t, picks.shape):
        return making.built(t, picks.shape, table.dtype, element)
    elements = boxed([element(index) for index in np.ndindex(*picks.shape)], picks.shape)
    return arrays.new_array(t, elements, table.dtype)


def place(t: Tracer, table: Table, indices: list[Any], value: Any) -> None:
    """`table[indices] = value`. Where an index is repeated, the last element stays."""
    picks, source = _Picks(t, table, indices), arrays.as_array(t, value)
    picks.keep_from(t, table)
    arrays.require_fit(t, source, picks.shape)
    if not isinstance(source, NUMBERS):
        source = _apart(t, making.in_memory(t, source), table)
    store = functools.partial(t.call, support.set_item, table)

    def move(index: Index) -> None:
        is_number = isinstance(source, NUMBERS)
        store(
            picks.key(t, index),
            source if is_number else making.reader(t, source, picks.shape)(index),
        )

    making.sweep(t, picks.shape, move)


def _apart(t: Tracer, value: Any, table: Table) -> Any:
    is_shared = isinstance(value, Table) and memory_of(value) & {*buffers.parts_of(table.buffer)}
    return copying.snapshot(t, value) if is_shared else value
