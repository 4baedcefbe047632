"""Arrays, wherever they live: making them, computing with them and assigning to them."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal._frontend import buffers, kinds, lengths, scalars
from shoal._frontend.large import arranging, copying, making, mapping
from shoal._frontend.library import slices
from shoal._frontend.placing import MAX_UNROLLED, NeedsStoring
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import (
    NUMBERS,
    Array,
    Elements,
    Grid,
    Kind,
    List,
    Number,
    Table,
    describe,
)
from shoal._frontend.views import boxed, gather, scatter, whole_view
from shoal._ir.annotations import MAX_ARRAY_SIZE
from shoal._ir.types import FLOAT64, DType, category

ARRAYS = (Array, Table)
ARRAY_LIKES = (Array, Table, Grid, List, tuple, range)
_ON_BOOLS = {operator.add: operator.or_, operator.mul: operator.and_}
_MOST_AXES = 32  # that NumPy can iterate over


class TruncationError(Exception):
    """The signal that a float is being put into an array of integers, with the message to show."""


def check_unrolled(t: Tracer, shape: tuple[int, ...]) -> None:
    if len(shape) > _MOST_AXES:
        t.refuse(
            f"This needs an array of {len(shape)} axes, and a kernel computes with at most "
            f"{_MOST_AXES}. Reshape it outside the kernel."
        )
    if math.prod(shape) > MAX_UNROLLED:
        t.refuse(
            f"This needs each element of shape {shape} as a value of its own, and can have at most "
            f"{MAX_UNROLLED:,}. Keep them in a NumPy array, and loop over it or use it as a whole."
        )


def _typed(t: Tracer, elements: Elements, dtype: DType | None) -> tuple[list[Number], DType]:
    check_unrolled(t, elements.shape)
    items: list[Any] = list(elements.flat)
    if dtype is not None:
        return [scalars.convert(t, item, dtype) for item in items], dtype
    kind = Kind(kinds.default_dtype(kinds.common_kind(t, *items or [0.0])))
    return [kinds.coerce(t, item, kind) for item in items], kind.dtype


def new_array(t: Tracer, elements: Elements, dtype: DType | None = None) -> Any:
    """An array of these elements, or the one element if they have no axes."""
    numbers, dtype = _typed(t, elements, dtype)
    if not elements.ndim:
        return numbers[0]
    origin = t.origin(elements.shape)
    if origin in t.placing.stored or not lengths.fits_registers(t, elements.shape):
        return making.held(t, boxed(numbers, elements.shape), dtype, origin in t.placing.stored)
    array = whole_view(numbers, elements.shape, dtype)
    array.slot.origin = origin
    t.placing.note_use(array.slot, elements=elements.size)
    return array


def in_registers(t: Tracer, value: Any) -> Array:
    """A copy that no use moves to memory."""
    elements, dtype = elements_of(t, value)
    numbers, dtype = _typed(t, elements, dtype)
    return whole_view(numbers, np.atleast_1d(elements).shape, dtype)


def move_to_memory(t: Tracer, array: Array) -> None:
    """Start the trace again with this array stored, if it can be."""
    if (origin := array.slot.origin) is not None and origin not in t.placing.stored:
        raise NeedsStoring(origin)


def from_numpy(t: Tracer, data: NDArray[Any], weak: bool) -> Any:
    is_working = weak and data.dtype == FLOAT64
    if not lengths.fits_registers(t, data.shape):
        lengths.check_size(t, data.shape)
        with np.errstate(over="ignore"):
            dtype = kinds.default_dtype(t.weak_float) if is_working else data.dtype
            return making.constant(t, data, dtype)
    elements = boxed(data.ravel().tolist(), data.shape)
    return new_array(t, elements, None if is_working else data.dtype)


def as_array(t: Tracer, value: Any) -> Any:
    """An array or a number as it is, and anything else like an array as a new one."""
    if isinstance(value, (*NUMBERS, *ARRAYS)):
        return value
    if isinstance(value, Grid):
        return _points(t, value)
    if isinstance(value, range) and len(value) > MAX_UNROLLED:
        lengths.check_size(t, (len(value),))
        return from_numpy(t, np.arange(value.start, value.stop, value.step), weak=False)
    items = t.read(value.slot) if isinstance(value, List) else value
    if not isinstance(items, tuple) or all(isinstance(item, NUMBERS) for item in items):
        return new_array(t, *elements_of(t, value))
    rows = [as_array(t, item) for item in items]
    shapes = [shape_of(t, row) for row in rows]
    shape = (len(rows), *shapes[0])
    is_at_hand = (
        not any(isinstance(row, Table) for row in rows) and math.prod(shape) <= MAX_UNROLLED
    )
    if is_at_hand or lengths.fits_registers(t, shape):
        return new_array(t, *elements_of(t, tuple(rows)))
    if len({*map(len, shapes)}) > 1 or len({*filter(lengths.is_constant, shapes)}) > 1:
        t.refuse("The rows of an array must all have the same shape.")
    return concatenated(t, [t.call(operator.getitem, row, None) for row in rows], 0)


def _points(t: Tracer, grid: Grid) -> Any:
    length: Any = grid.length
    if not lengths.is_bounded(t, length) or not isinstance(length, Number):
        length = lengths.constant_length(t, length, fixes_numbers=True)
        if length is None or length > MAX_ARRAY_SIZE:
            t.refuse(f"A number or an array is needed here, but this is {describe(grid)}.")
    if length and lengths.fits_registers(t, (length,)):
        return new_array(t, boxed([grid.item(at) for at in range(length)], (length,)))
    return making.deferred(t, (length,), grid.item(0).kind.dtype, lambda at: grid.item(*at))


def concatenated(t: Tracer, pieces: list[Any], axis: int) -> Table:
    kind = kinds.promote_all(t, (Kind(x.dtype) for x in pieces))
    return arranging.joined(t, [making.in_memory(t, piece) for piece in pieces], axis, kind.dtype)


def shape_of(t: Tracer, array: Any) -> lengths.Shape:
    return () if isinstance(array, NUMBERS) else lengths.shape_of(t, array)


def is_large(t: Tracer, value: Any) -> bool:
    """Whether it is an array that is worked on in loops."""
    return isinstance(value, Table) and not lengths.fits_registers(t, shape_of(t, value))


def copy_of(t: Tracer, value: Any) -> Any:
    if not isinstance(value, (*NUMBERS, *ARRAYS)):
        return as_array(t, value)
    if isinstance(value, Table) and is_large(t, value):
        return making.copy_of(t, value)
    return new_array(t, *elements_of(t, value))


def elements_of(t: Tracer, value: Any) -> tuple[Elements, DType | None]:
    """The elements of anything like an array, and their type unless it is a bare number."""
    if isinstance(value, NUMBERS):
        return boxed([value], ()), None
    if isinstance(value, Array):
        elements = gather(t, value, t.read(value.slot))
        t.placing.note_use(value.slot, elements=elements.size * (len(value.choices) == 1))
        return elements, value.dtype
    if isinstance(value, Grid):
        return elements_of(t, _points(t, value))
    if isinstance(value, Table):
        shape = lengths.constant_shape(t, value)
        check_unrolled(t, shape)
        items = [buffers.element(t, value, index) for index in np.ndindex(*shape)]
        return boxed(items, shape), value.dtype
    if not isinstance(value, ARRAY_LIKES):
        t.refuse(f"A number or an array is needed here, but this is {describe(value)}.")
    sequence: Any = t.read(value.slot) if isinstance(value, List) else value
    check_unrolled(t, shape := (len(sequence),))
    if not all(isinstance(item, NUMBERS) for item in sequence):
        rows = [elements_of(t, item)[0] for item in sequence]
        if len({row.shape for row in rows}) > 1:
            t.refuse("The rows of an array must all have the same shape.")
        shape, sequence = shape + rows[0].shape, [item for row in rows for item in row.flat]
    numbers, dtype = _typed(t, boxed(sequence, shape), None)
    return boxed(numbers, shape), dtype


def elementwise(
    t: Tracer, function: Callable[..., Any], *operands: Any, is_pure: bool = True
) -> Any:
    """Apply a function of numbers to operands that broadcast together.

    If it `is_pure`, it reads nothing but its operands, and changes nothing.
    """
    if not any(isinstance(operand, ARRAY_LIKES) for operand in operands):
        return function(*operands)
    arrays = [as_array(t, operand) for operand in operands]
    shape = lengths.broadcast(t, *(shape_of(t, array) for array in arrays))
    if not lengths.fits_registers(t, shape):
        return mapping.mapped(t, function, arrays, shape, is_pure)
    spread = [np.broadcast_to(elements_of(t, array)[0], shape) for array in arrays]
    t.spend()
    return new_array(t, boxed(list(map(function, *(x.flat for x in spread))), shape))


def ufunc(t: Tracer, op: scalars.Operator, a: Any, b: Any) -> Any:
    """An operator as NumPy has it, where bools add and multiply as `or` and `and`."""

    def apply(x: Any, y: Any) -> Any:
        if op in _ON_BOOLS and kinds.kind_of(t, x) == kinds.BOOL_KIND == kinds.kind_of(t, y):
            return scalars.binary(t, _ON_BOOLS[op], x, y)
        return scalars.binary(t, op, x, y)

    return elementwise(t, apply, a, b)


def storable(t: Tracer, number: Any, dtype: DType) -> Number:
    """A number converted for assignment, refusing to drop a fraction."""
    source = kinds.kind_of(t, number)
    if source.category == "f" and category(dtype) in "iu":
        raise TruncationError(
            f"A float is assigned to an array of {dtype}, which would drop its fraction. Make it "
            f"an array of floats, or convert the value with int().\n{t.where()}"
        )
    if source == kinds.WEAK_INT and category(dtype) in "iu":
        return kinds.coerce(t, number, Kind(dtype))
    return scalars.convert(t, number, dtype)


def stored_form(t: Tracer, value: Any, shape: tuple[int, ...], dtype: DType) -> list[Number]:
    """`value` broadcast and converted for assignment."""
    if isinstance(value, Table):
        require_fit(t, value, shape)
        tail = shape[len(shape) - len(value.shape) :]
        extents = zip(shape_of(t, value), tail, strict=True)
        known = tuple(fit if isinstance(own, Number) else own for own, fit in extents)
        value = Table(value.buffer, value.offset, known, value.strides, _if_alike(t, value, known))
    elements = elements_of(t, value)[0]
    try:
        items = np.broadcast_to(elements, shape).ravel()
    except ValueError:
        t.refuse(f"A value of shape {elements.shape} cannot be assigned to one of shape {shape}.")
    return [storable(t, item, dtype) for item in items]


def _if_alike(t: Tracer, table: Table, shape: tuple[int, ...]) -> Any:
    """Whether a view is valid and has this shape. If not, the sample has failed, but runs on."""
    pairs = zip(shape_of(t, table), shape, strict=True)
    tests = (scalars.compare(t, operator.eq, *pair) for pair in pairs)
    return functools.reduce(functools.partial(t.b.emit, "and"), tests, table.valid)


def require_fit(t: Tracer, value: Any, shape: lengths.Shape) -> None:
    own = shape_of(t, value)
    pairs = [pair for pair in zip(own[::-1], shape[::-1], strict=False) if pair[0] != 1]
    if len(own) > len(shape) or any(lengths.is_constant(p) and p[0] != p[1] for p in pairs):
        shapes = lengths.shown(own), lengths.shown(shape)
        t.refuse("A value of shape {} cannot be assigned to one of shape {}.".format(*shapes))
    for pair in pairs:
        lengths.require_equal(t, *pair)


def assign(t: Tracer, target: Array | Table, value: Any) -> None:
    if isinstance(target, Array):
        scatter(t, target, stored_form(t, value, target.shape, target.dtype))
    elif target.shape and isinstance(value, NUMBERS):
        t.call(slices.fill, target, storable(t, value, target.dtype))
    else:
        write_table(t, "store", target, value)


def write_table(t: Tracer, op: str, target: Table, value: Any, negated: bool = False) -> None:
    def signed(number: Number) -> Any:
        # Negated in the buffer's type, since a narrower or unsigned one would wrap.
        return scalars.unary(t, operator.neg, number) if negated else number

    shape = shape_of(t, target)
    if lengths.fits_registers(t, shape):
        numbers = stored_form(t, value, shape, target.dtype)
        for index, item in zip(np.ndindex(*shape), numbers, strict=True):
            buffers.write(t, op, target, index, signed(item))
        buffers.note_change(t, target)
        return
    source = as_array(t, value)
    if isinstance(source, NUMBERS):
        source = new_array(t, boxed([storable(t, source, target.dtype)], (1,)), target.dtype)
    require_fit(t, source, shape)
    source = making.in_memory(t, source)
    copying.copy(t, target, source, lambda x: signed(storable(t, x, target.dtype)), op)


def reshaped(t: Tracer, array: Array, change: Callable[[NDArray[Any]], NDArray[Any]]) -> Any:
    """The same elements in another arrangement: a view if NumPy's `change` gives one."""
    try:
        choices = tuple((chosen, np.asarray(change(at))) for chosen, at in array.choices)
    except (ValueError, IndexError, TypeError) as error:
        t.refuse(f"An array of shape {array.shape} cannot be arranged so: {error}.")
    view = Array(array.slot, array.dtype, choices)
    if choices[0][1].ndim and np.may_share_memory(choices[0][1], array.choices[0][1]):
        return view
    return new_array(t, elements_of(t, view)[0], array.dtype)
