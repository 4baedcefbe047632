"""Makes a sample's large arrays, and loops over their elements."""

import math
import operator
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from numpy.typing import NDArray

from shoal._frontend import buffers, kinds, lengths, scalars
from shoal._frontend.large.holders import (
    Deferred,
    Index,
    Stored,
    computed_type,
    memory_of,
)
from shoal._frontend.lengths import Shape
from shoal._frontend.library import support
from shoal._frontend.placing import MAX_UNROLLED
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Array, Builtin, Elements, Kind, Number, Own, Slot, Table, tick
from shoal._frontend.views import gather
from shoal._ir.annotations import Role
from shoal._ir.nodes import TRUE, const
from shoal._ir.program import Input, Local
from shoal._ir.storage import part_count
from shoal._ir.types import BOOLEAN, U8, DType, register_type

# A last axis of up to this length, such as that of points in space, is unrolled.
_SHORT_AXIS = 4


def for_each_index(
    t: Tracer, shape: Shape, body: Callable[[Index], None], unrolls: bool = True
) -> None:
    """Run `body` for each index, in C order."""

    def along(*index: Any) -> None:
        if len(index) == len(shape):
            return body(index)
        extent, is_last = shape[len(index)], len(index) == len(shape) - 1
        if type(extent) is int and extent <= (_SHORT_AXIS if is_last and unrolls else 1):
            for at in range(extent):
                along(*index, at)
        else:
            t.call(support.repeat, extent, Builtin(lambda t, at: along(*index, at)))
        return None

    along()


def common(t: Tracer, shape: Shape, dtype: DType) -> dict[str, Any]:
    """The fields that every array of a sample's own starts with."""
    lengths.check_size(t, shape)
    if lengths.is_constant(shape) and math.prod(shape) <= MAX_UNROLLED:
        t.placing.has_left_registers = True
    slot = Slot(True, tick(), holds_numbers=True, is_large_array=True)
    fields = {"dtype": dtype, "extents": shape, "slot": slot, "guard": t.b.guard}
    return {"name": "", "role": Role.ARRAY, **fields}


def whole(buffer: Own, shape: Shape) -> Table:
    """The view of all of a buffer that has no memory."""
    axes = range(len(shape))
    strides = tuple(tuple(int(a == b) for b in axes) for a in axes)
    return Table(buffer, (0,) * len(shape), shape, strides)


def stored(t: Tracer, shape: Shape, dtype: DType) -> Table:
    """New memory. Before an element is read, it must be written."""
    room = tuple(lengths.bound_of(t, extent) for extent in shape)
    local = Local(next(t.local_numbers), max(1, math.prod(room)) * part_count(dtype))
    buffer = Stored(**common(t, room, dtype), local=local)
    return Table(buffer, 0, shape, buffers.c_strides(room))


def built(t: Tracer, shape: Shape, dtype: DType, formula: Callable[[Index], Any]) -> Table:
    """An array whose elements are computed now, in order."""
    array = stored(t, shape, dtype)

    def store(index: Index) -> None:
        buffers.write(t, "store", array, index, kinds.coerce(t, formula(index), Kind(dtype)))

    for_each_index(t, shape, store)
    return array


def collected(
    t: Tracer,
    shape: Shape,
    formula: Callable[[Index], Any],
    loop: Callable[[Callable[[Index], None]], None] | None = None,
) -> Table:
    """As `built`, with the type that the elements turn out to have. `loop` must not unroll."""
    made = []

    def store(index: Index) -> None:
        number = formula(index)
        kind = Kind(kinds.default_dtype(kinds.kind_of(t, number)))
        made.append(stored(t, shape, kind.dtype))
        buffers.write(t, "store", made[-1], index, kinds.coerce(t, number, kind))

    loop(store) if loop else for_each_index(t, shape, store, unrolls=False)
    array = made[-1] if made else stored(t, shape, kinds.default_dtype(t.weak_float))
    return renewed(t, array)


def renewed(t: Tracer, array: Table) -> Table:
    """An array that a loop's body made, for use after the loop."""
    assert isinstance(array.buffer, Own)
    fields = common(t, array.buffer.extents, array.dtype)
    return replace(array, buffer=replace(array.buffer, **fields, readers=[]))


def deferred(
    t: Tracer,
    shape: Shape,
    dtype: DType,
    formula: Callable[[Index], Any],
    operands: Iterable[Table] = (),
    is_free: bool = False,
) -> Table:
    """An array whose formula has no effects, and reads no arrays but its operands."""
    origin = t.origin("deferred")
    if origin in t.placing.stored or not t.placing.fuses:
        return built(t, shape, dtype, formula)
    for each in operands:
        buffers.require_usable(t, each)
    sources = list(set().union(*map(memory_of, operands)))
    # Rows lie far apart, so they are costlier to read again than the lane's own memory is.
    is_near = all(isinstance(each, Own) or each.role is Role.TABLE for each in sources)
    buffer = _deferred(t, shape, dtype, formula, origin, sources, is_free and is_near)
    for source in sources:
        source.readers.append(buffer)
    return whole(buffer, shape)


def unneeded(t: Tracer, shape: Shape, dtype: DType, origin: Hashable) -> Table:
    """An array that has no elements unless something turns out to use them."""
    buffer = _deferred(t, shape, dtype, lambda index: 0, origin, [], is_free=False)
    buffer.is_stale = True
    return whole(buffer, shape)


def _deferred(
    t: Tracer,
    shape: Shape,
    dtype: DType,
    formula: Callable[[Index], Any],
    origin: Hashable,
    sources: list[Any],
    is_free: bool,
) -> Deferred:
    return Deferred(
        **common(t, shape, dtype),
        formula=formula,
        sources=sources,
        origin=origin,
        frames=[replace(frame) for frame in t.frames],
        weak_float=t.weak_float,
        levels=t.levels,
        depth=len(t.placing.loops),
        is_free=is_free,
    )


def copy_of(t: Tracer, array: Table) -> Table:
    """A new array with the same elements, which are copied only if they must be."""
    shape = lengths.shape_of(t, array)
    if (data := constant_data(t, array, only_own=True)) is not None:
        return constant(t, data, array.dtype)
    read = reader(t, array, shape)
    return deferred(t, shape, array.dtype, read, [array], is_free=True)


def reader(t: Tracer, array: Table, shape: Shape) -> Callable[[Index], Number]:
    """Gives the elements of an array that is broadcast to a shape."""
    moves = [extent != 1 for extent in lengths.shape_of(t, array)]
    skipped = len(shape) - len(moves)

    def read(index: Index) -> Number:
        own = tuple(at if moving else 0 for at, moving in zip(index[skipped:], moves, strict=True))
        return buffers.element(t, array, own)

    return read


def constant(t: Tracer, data: NDArray[Any], dtype: DType) -> Table:
    """An array that starts with these elements."""
    lengths.check_size(t, data.shape)
    core = np.ascontiguousarray(unrepeated(data), computed_type(dtype))
    if core.size and core.tobytes() == core.flat[0].tobytes() * core.size:
        core = core[(slice(1),) * core.ndim].copy()
    key = core.dtype, core.shape, core.tobytes()
    table = t.placing.constants.setdefault(key, buffers.global_table(t, core, "a constant"))
    entries = _entries(core) if core.size <= MAX_UNROLLED else ()

    def formula(index: Index) -> Number:
        index = tuple(at if extent > 1 else 0 for at, extent in zip(index, core.shape, strict=True))
        place = buffers.place_of(t, table, index)
        if place.op == "const" and 0 <= place.attr < core.size:
            parts = kinds.constant_number(core.flat[place.attr], core.dtype).parts
        elif entries:
            found = (t.b.emit("lookup", place, type=each[0].type, attr=each) for each in entries)
            parts = tuple(t.b.cast(part, register_type(dtype)) for part in found)
        else:
            parts = buffers.element(t, table, index).parts
        return Number(parts, Kind(dtype))

    array = deferred(t, data.shape, dtype, formula, is_free=True)
    if isinstance(array.buffer, Deferred):
        array.buffer.data = np.broadcast_to(core, data.shape)
    return array


def is_made(t: Tracer, data: NDArray[Any]) -> bool:
    """Whether a captured array is the table of a `constant`, which nothing can change."""
    return any(table.buffer.data is data for table in t.placing.constants.values())


def unrepeated(data: NDArray[Any]) -> NDArray[Any]:
    """An array as it was before it was broadcast."""
    return data[(*(slice(None) if stride else slice(1) for stride in data.strides), ...)]


def eye(t: Tracer, shape: tuple[int, int], offset: int, dtype: DType) -> Table:
    """`np.eye`, which needs no table of its elements."""

    def formula(index: Index) -> Any:
        distance = scalars.binary(t, operator.sub, index[1], index[0])
        return kinds.boolean(scalars.compare(t, operator.eq, distance, offset))

    array = deferred(t, shape, dtype, formula, is_free=True)
    if isinstance(array.buffer, Deferred):
        line = (np.arange(1 - shape[0], shape[1]) == offset).astype(computed_type(dtype))
        array.buffer.data = sliding_window_view(line, shape[1])[::-1]
    return array


def _entries(data: NDArray[Any]) -> list[tuple[Any, ...]]:
    type = U8 if data.dtype == BOOLEAN else register_type(data.dtype)
    parts = (data.real, data.imag) if data.dtype.kind == "c" else (data,)
    return [tuple(const(type, x) for x in part.ravel().tolist()) for part in parts if data.size]


def constant_data(t: Tracer, array: Any, only_own: bool = False) -> NDArray[Any] | None:
    """The elements of an array, in the type that they are computed in, if all are constants."""
    if isinstance(array, Array):
        return _as_data(gather(t, array, t.read(array.slot)), array.dtype)
    buffer, data = array.buffer, array.buffer.data
    if data is None or array.valid is not TRUE or not lengths.is_constant(array.shape):
        return None
    numbers = np.array([array.offset, *array.strides], object).reshape(1 + len(array.shape), -1)
    if not lengths.is_constant(tuple(numbers.flat)) or (only_own and not isinstance(buffer, Own)):
        return None
    if isinstance(buffer, Own):
        t.read(buffer.slot)
    else:
        buffers.depend_on(t, data)
        data = np.array(data, computed_type(buffer.dtype), order="C").reshape(-1)
    if not math.prod(array.shape):
        return np.empty(array.shape, data.dtype)
    start = data[tuple(slice(at, None) for at in numbers[0])]
    return as_strided(start, array.shape, tuple(numbers[1:] @ data.strides), writeable=False)


def _as_data(elements: Elements, dtype: DType) -> NDArray[Any] | None:
    known = []
    for number in elements.flat:
        known.append(kinds.known(number))
        if isinstance(known[-1], Number):
            return None
    return np.array(known, computed_type(dtype)).reshape(elements.shape)


def held(t: Tracer, elements: Elements, dtype: DType, must_store: bool = False) -> Table:
    """A large array of these numbers, which are in registers."""
    data = _as_data(elements, dtype)
    if array := _as_argument(t, elements, dtype) if data is None else constant(t, data, dtype):
        read = reader(t, array, elements.shape)
        return built(t, elements.shape, dtype, read) if must_store else array
    if elements.size <= _SHORT_AXIS and not must_store:
        return deferred(t, elements.shape, dtype, lambda at: _picked(t, elements, at), is_free=True)
    array = stored(t, elements.shape, dtype)
    for index in np.ndindex(*elements.shape):
        buffers.write(t, "store", array, index, cast(Number, elements[index]))
    return array


def _as_argument(t: Tracer, elements: Elements, dtype: DType) -> Table | None:
    """A copy of the Vec or Mat that has just these elements, for a loop to read where it lies."""
    numbers: list[Any] = list(elements.flat)
    if len(numbers) <= t.placing.limits.indexed or numbers[0].value.op != "input":
        return None
    at = numbers[0].value.attr.operand
    if (share := t.shares.get(at)) is None or (share.shape, share.dtype) != (elements.shape, dtype):
        return None
    for index, number in zip(np.ndindex(*elements.shape), numbers, strict=True):
        for part, value in enumerate(number.parts):
            if value.op != "input" or value.attr != Input(at, index, part):
                return None
    return copy_of(t, share)


def _picked(t: Tracer, elements: Any, index: Index) -> Any:
    if not index:
        return elements
    if not isinstance(index[0], Number):
        return _picked(t, elements[index[0]], index[1:])
    found = _picked(t, elements[0], index[1:])
    for at in range(1, len(elements)):
        is_here = t.b.emit("eq", index[0].value, const(index[0].value.type, at))
        found = kinds.select(t, is_here, _picked(t, elements[at], index[1:]), found)
    return found


def in_memory(t: Tracer, array: Array | Table) -> Table:
    """The array, or what a small one holds now, in a form that takes run-time indices."""
    if isinstance(array, Table):
        return array
    return held(t, gather(t, array, t.read(array.slot)), array.dtype)
