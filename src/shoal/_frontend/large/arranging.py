"""Views, rearranged copies and joins of arrays in memory. NumPy says where each element goes."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from shoal._frontend import buffers, kinds, lengths, scalars
from shoal._frontend.large import copying, making
from shoal._frontend.large.holders import Flattened, Index
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Kind, Number, Own, Table
from shoal._ir.types import DType

Change = Callable[[NDArray[Any]], NDArray[Any]]


def view(t: Tracer, array: Table, change: Change) -> Table | None:
    """The view that NumPy's `change` gives, or None if it gives a copy."""
    array = replace(array, shape=lengths.constant_shape(t, array))
    lengths.check_size(t, array.shape)
    if (layout := _layout(t, array)) is None:
        return along_axes(t, array, change)
    unit, steps = layout
    # NumPy is shown an array that lies in memory as this one does.
    reaches = [step * max(extent - 1, 0) for step, extent in zip(steps, array.shape, strict=True)]
    memory = np.zeros(1 + sum(map(abs, reaches)), bool)
    twin = as_strided(memory[-sum(min(each, 0) for each in reaches) :], array.shape, steps)
    changed = change(twin)
    if not changed.ndim or not np.may_share_memory(changed, memory):
        return None
    if isinstance(array.offset, tuple):
        if found := along_axes(t, array, change):
            return found
        array, unit = _in_flat_buffer(t, array), (1,)
    offset = buffers.moved(t, array.offset, changed.ctypes.data - twin.ctypes.data, unit)
    strides = tuple(buffers.scaled(t, unit, step) for step in changed.strides)
    return replace(array, offset=offset, shape=changed.shape, strides=strides)


def _layout(t: Tracer, array: Table) -> tuple[Any, tuple[int, ...]] | None:
    """Its strides as multiples of one unit. A buffer without memory is taken to be in C order."""
    strides = array.strides
    if isinstance(array.offset, tuple):
        assert isinstance(array.buffer, Own)
        if not all(map(lengths.is_constant, (array.buffer.extents, *strides))):
            return None
        usual = buffers.c_strides(array.buffer.extents)
        return 1, tuple(sum(map(operator.mul, stride, usual)) for stride in strides)
    if lengths.is_constant(strides):
        return 1, strides
    forms = [lengths.linear_difference(t, stride, 0) for stride in strides]
    units = {value for terms, _ in forms for value in terms}
    if len(units) != 1 or any(constant for _, constant in forms):
        return None
    steps = tuple(sum(terms.values()) for terms, _ in forms)
    return kinds.number(units.pop(), kinds.WEAK_INT), steps


def _in_flat_buffer(t: Tracer, array: Table) -> Table:
    """An array without memory, with its offset in a vector of all its buffer's elements."""
    assert isinstance(array.buffer, Own)
    extents, offset = array.buffer.extents, 0
    for count, stride in zip(array.offset, buffers.c_strides(extents), strict=True):
        offset = buffers.moved(t, offset, count, stride)
    flat = flattened(t, making.whole(array.buffer, extents))
    return replace(flat, offset=(offset,), valid=array.valid)


def along_axes(t: Tracer, array: Table, change: Change) -> Table | None:
    """A view in which each of the array's indices is linear in the new ones.

    An axis whose length is known only at run time must stay whole. NumPy is shown its two ends.
    """
    extents = lengths.shape_of(t, array)
    shown = tuple(2 if isinstance(extent, Number) else extent for extent in extents)
    counts = np.indices(shown, np.int32, sparse=True)
    grids = [change(np.broadcast_to(each, shown)) for each in counts]
    if not all(grid.ndim and np.may_share_memory(grid, x) for grid, x in zip(grids, counts)):  # noqa: B905
        return None
    offset, strides = array.offset, [buffers.scaled(t, array.offset, 0)] * grids[0].ndim
    shape = list(grids[0].shape)
    for grid, extent, stride in zip(grids, extents, array.strides, strict=True):
        first = int(grid[(0,) * grid.ndim])
        if isinstance(extent, Number):
            first = first and scalars.binary(t, operator.sub, extent, 1)
            axes = zip(shape, grid.shape, grid.strides, strict=True)
            shape = [extent if step and count == 2 else old for old, count, step in axes]
        offset = buffers.moved(t, offset, first, stride)
        steps = zip(strides, grid.strides, strict=True)
        strides = [buffers.moved(t, old, step // grid.itemsize, stride) for old, step in steps]
    return replace(array, offset=offset, shape=tuple(shape), strides=tuple(strides))


def flattened(t: Tracer, array: Table) -> Table:
    """A view of its elements as a vector, whatever its strides."""
    if len(array.shape) == 1:
        return array
    array = replace(array, shape=lengths.constant_shape(t, array))
    shape = (math.prod(array.shape),)
    layout = None if isinstance(array.offset, tuple) else _layout(t, array)
    if layout is not None and layout[1] == buffers.c_strides(array.shape):
        return replace(array, shape=shape, strides=layout[:1])
    return making.whole(Flattened(**making.common(t, shape, array.dtype), source=array), shape)


def rearranged(t: Tracer, array: Table, change: Change) -> Any:
    """A new array of the elements, and the zeros, that NumPy's `change` gives."""
    shape = lengths.constant_shape(t, array)
    lengths.check_size(t, shape)
    if (data := making.constant_data(t, array, only_own=True)) is not None:
        return making.constant(t, np.atleast_1d(change(data)), array.dtype)
    places = np.atleast_1d(
        change(np.arange(1, 1 + math.prod(shape), dtype=np.int32).reshape(shape))
    )
    flat, has_zeros = flattened(t, array), not places.all()
    if places.size == flat.shape[0] and (np.diff(places.ravel()) == 1).all() and not has_zeros:
        found = view(t, making.copy_of(t, flat), lambda x: x.reshape(places.shape))
        assert found is not None
        return found
    place_of = making.reader(t, making.constant(t, places - 1, places.dtype), places.shape)

    def formula(index: Index) -> Number:
        at = kinds.as_integer(t, place_of(index), "A place")
        if not has_zeros:
            return buffers.element(t, flat, (at,))
        exists = scalars.compare(t, operator.ge, at, 0)
        with t.under(t.b.both(t.b.guard, exists)):
            number = buffers.element(t, flat, (at,))
        return kinds.select(t, exists, number, kinds.coerce(t, False, Kind(array.dtype)))

    return making.deferred(t, places.shape, array.dtype, formula, [flat])


def rolled(t: Tracer, array: Table, shift: Any, axis: int) -> Table:
    shape = lengths.shape_of(t, array)
    length = shape[axis]
    shift = scalars.binary(t, operator.mod, shift, t.call(max, length, 1))
    # The shorter way round keeps the index near its counter.
    is_back = type(shift) is int and type(length) is int and 2 * shift > length
    step = length - shift if is_back else scalars.unary(t, operator.neg, shift)

    def formula(index: Index) -> Number:
        at = scalars.binary(t, operator.add, index[axis], step)
        is_outside = scalars.compare(
            t, *((operator.ge, at, length) if is_back else (operator.lt, at, 0))
        )
        other = scalars.binary(t, operator.sub if is_back else operator.add, at, length)
        at = kinds.number(kinds.select(t, is_outside, other, at).value, kinds.WEAK_INT)
        return buffers.element(t, array, (*index[:axis], at, *index[axis + 1 :]))

    return making.deferred(t, shape, array.dtype, formula, [array], is_free=True)


def joined(t: Tracer, pieces: Sequence[Table], axis: int, dtype: DType) -> Table:
    """`np.concatenate`."""
    shapes = [lengths.shape_of(t, piece) for piece in pieces]
    others = [shape[:axis] + shape[axis + 1 :] for shape in shapes]
    if len({*map(len, shapes)}) > 1 or len({*filter(lengths.is_constant, others)}) > 1:
        listed = ", ".join(map(lengths.shown, shapes))
        t.refuse(f"Shapes {listed} cannot be joined: all but axis {axis} must be the same.")
    for other in others[1:]:
        for a, b in zip(others[0], other, strict=True):
            lengths.require_equal(t, a, b)
    constants = [making.constant_data(t, piece, only_own=True) for piece in pieces]
    if all(data is not None for data in constants):
        return making.constant(t, np.concatenate(constants, axis), dtype)  # type: ignore[arg-type]
    extents = [shape[axis] for shape in shapes]
    add = functools.partial(scalars.binary, t, operator.add)
    *starts, total = itertools.accumulate(extents, add, initial=0)
    lengths.note_bound(t, total, *extents)
    result = making.stored(t, (*others[0][:axis], total, *others[0][axis:]), dtype)
    for piece, shape, start in zip(pieces, shapes, starts, strict=True):
        offset = buffers.moved(t, 0, start, result.strides[axis])
        part = replace(result, offset=offset, shape=shape)
        copying.copy(t, part, piece, lambda x: kinds.coerce(t, x, Kind(dtype)))
    return result
