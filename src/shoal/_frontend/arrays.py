"""Small arrays in registers: making them, computing with them and assigning to them."""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal._frontend import buffers, kinds, scalars
from shoal._frontend.library import slices
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import NUMBERS, Array, Elements, Kind, List, Number, Table, describe
from shoal._frontend.views import boxed, gather, scatter, whole_view
from shoal._ir.annotations import MAX_ARRAY_SIZE
from shoal._ir.types import FLOAT64, DType, category, register_type

ARRAYS = (Array, Table)
ARRAY_LIKES = (Array, Table, List, tuple, range)
_ON_BOOLS = {operator.add: operator.or_, operator.mul: operator.and_}


class TruncationError(Exception):
    """A float is being put into an array of integers. The argument is the error to show."""


def check_size(t: Tracer, shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MAX_ARRAY_SIZE:
        t.refuse(
            f"An array of shape {shape} has more than the {MAX_ARRAY_SIZE} elements that a small "
            "array can hold. Use a shoal.Row, or index a shoal.Table one element at a time."
        )


def default_dtype(kind: Kind) -> DType:
    """The type of an array made from numbers of a kind. Constants are not rounded to 16 bits."""
    return register_type(kind.dtype).dtype if kind.weak and kind.category == "f" else kind.dtype


def new_array(t: Tracer, elements: Elements, dtype: DType | None = None) -> Any:
    """An array of these elements, or the one element if they have no axes."""
    check_size(t, elements.shape)
    items: list[Any] = list(elements.flat)
    if dtype is None:
        dtype = default_dtype(kinds.common_kind(t, *items or [0.0]))
        kind = Kind(dtype)
        numbers = [kinds.coerce(t, item, kind) for item in items]
    else:
        numbers = [scalars.convert(t, item, dtype) for item in items]
    return whole_view(t, numbers, elements.shape, dtype) if elements.ndim else numbers[0]


def from_numpy(t: Tracer, data: NDArray[Any], weak: bool) -> Any:
    check_size(t, data.shape)
    elements = boxed(data.ravel().tolist(), data.shape)
    return new_array(t, elements, None if weak and data.dtype == FLOAT64 else data.dtype)


def elements_of(t: Tracer, value: Any) -> tuple[Elements, DType | None]:
    """The elements of anything like an array, and their type unless it is a bare number."""
    if isinstance(value, NUMBERS):
        return boxed([value], ()), None
    if isinstance(value, Array):
        return gather(t, value, t.read(value.slot)), value.dtype
    if isinstance(value, Table):
        shape = buffers.constant_shape(t, value)
        check_size(t, shape)
        items = [buffers.element(t, value, index) for index in np.ndindex(*shape)]
        return boxed(items, shape), value.buffer.dtype
    if not isinstance(value, ARRAY_LIKES):
        t.refuse(f"A number or an array is needed here, but this is {describe(value)}.")
    sequence: Any = t.read(value.slot) if isinstance(value, List) else value
    check_size(t, (len(sequence),))
    if all(isinstance(item, NUMBERS) for item in sequence):
        return elements_of(t, new_array(t, boxed(sequence, (len(sequence),))))
    rows = [elements_of(t, item)[0] for item in sequence]
    if len({row.shape for row in rows}) > 1:
        t.refuse("The rows of an array must all have the same shape.")
    shape = (len(rows), *rows[0].shape)
    array = new_array(t, boxed([item for row in rows for item in row.flat], shape))
    return elements_of(t, array)


def broadcast(t: Tracer, *operands: Elements) -> tuple[Elements, ...]:
    try:
        shape = np.broadcast(*operands).shape
    except ValueError:
        t.refuse(f"Shapes {' and '.join(str(x.shape) for x in operands)} do not broadcast.")
    check_size(t, shape)
    return tuple(x if x.shape == shape else np.full(shape, x, object) for x in operands)


def elementwise(t: Tracer, function: Callable[..., Any], *operands: Any) -> Any:
    if not any(isinstance(operand, ARRAY_LIKES) for operand in operands):
        return function(*operands)
    spread = broadcast(t, *(elements_of(t, operand)[0] for operand in operands))
    t.spend()
    results = list(map(function, *(x.flat for x in spread)))
    return new_array(t, boxed(results, spread[0].shape))


def ufunc(t: Tracer, op: scalars.Operator, a: Any, b: Any) -> Any:
    """An operator as NumPy has it, where bools add and multiply as `or` and `and`."""

    def apply(x: Any, y: Any) -> Any:
        if op in _ON_BOOLS and kinds.kind_of(t, x) == kinds.BOOL_KIND == kinds.kind_of(t, y):
            return scalars.binary(t, _ON_BOOLS[op], x, y)
        return scalars.binary(t, op, x, y)

    return elementwise(t, apply, a, b)


def stored_form(t: Tracer, value: Any, shape: tuple[int, ...], dtype: DType) -> list[Number]:
    """`value` broadcast and converted for assignment, refusing to drop a fraction."""
    elements = elements_of(t, value)[0]
    try:
        items = list(np.broadcast_to(elements, shape).flat)
    except ValueError:
        t.refuse(f"A value of shape {elements.shape} cannot be assigned to one of shape {shape}.")
    source = kinds.kind_of(t, items[0] if items else 0)
    if source.category == "f" and category(dtype) in "iu":
        raise TruncationError(
            f"A float is assigned to an array of {dtype}, which would drop its fraction. Make it "
            f"an array of floats, or convert the value with int().\n{t.where()}"
        )
    if source == kinds.WEAK_INT and category(dtype) in "iu":
        return [kinds.coerce(t, item, Kind(dtype)) for item in items]
    return [scalars.convert(t, item, dtype) for item in items]


def assign(t: Tracer, target: Array | Table, value: Any) -> None:
    if isinstance(target, Array):
        scatter(t, target, stored_form(t, value, target.shape, target.dtype))
    elif target.shape and isinstance(value, NUMBERS):
        t.call(slices.fill, target, *stored_form(t, value, (), target.buffer.dtype))
    else:
        write_table(t, "store", target, value)


def write_table(t: Tracer, op: str, target: Table, value: Any, negated: bool = False) -> None:
    shape = buffers.constant_shape(t, target)
    check_size(t, shape)
    numbers = stored_form(t, value, shape, target.buffer.dtype)
    for index, item in zip(np.ndindex(*shape), numbers, strict=True):
        # Negated in the buffer's type, since a narrower or unsigned one would wrap.
        stored = scalars.unary(t, operator.neg, item) if negated else item
        buffers.write(t, op, target, index, stored)


def matmul(t: Tracer, a: Any, b: Any) -> Any:
    left, right = elements_of(t, a)[0], elements_of(t, b)[0]
    if not (0 < left.ndim < 3 and 0 < right.ndim < 3 and left.shape[-1] == right.shape[0] > 0):
        hint = " Annotate an argument that is an array as shoal.Vec[n] or shoal.Mat[m, n]."
        hint *= not (left.ndim and right.ndim)
        t.refuse(f"Shapes {left.shape} and {right.shape} have no matrix product.{hint}")
    sums = []
    for row in left.reshape(-1, left.shape[-1]):
        t.spend()
        for column in right.reshape(right.shape[0], -1).T:
            products = [ufunc(t, operator.mul, x, y) for x, y in zip(row, column, strict=True)]
            sums.append(reduce(lambda x, y: ufunc(t, operator.add, x, y), products))
    return new_array(t, boxed(sums, left.shape[:-1] + right.shape[1:]))


def reshaped(t: Tracer, array: Any, change: Callable[[NDArray[Any]], NDArray[Any]]) -> Any:
    """The same elements in another arrangement: a view if NumPy's `change` gives one."""
    if not isinstance(array, Array):
        array = new_array(t, np.atleast_1d(elements_of(t, array)[0]))
    try:
        choices = tuple((chosen, np.asarray(change(at))) for chosen, at in array.choices)
    except (ValueError, IndexError, TypeError) as error:
        t.refuse(f"An array of shape {array.shape} cannot be arranged so: {error}.")
    view = Array(array.slot, array.dtype, choices)
    if choices[0][1].ndim and np.may_share_memory(choices[0][1], array.choices[0][1]):
        return view
    return new_array(t, elements_of(t, view)[0], array.dtype)
