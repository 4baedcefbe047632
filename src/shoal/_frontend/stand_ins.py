"""NumPy objects in the form of traced values, to ask NumPy itself what form a result has."""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from shoal._frontend import aliasing, buffers, constants
from shoal._frontend.objects import members
from shoal._frontend.quiet import quietly
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import BASE, NUMBERS, Array, Grid, List, Number, Record, Table
from shoal._ir.annotations import MAX_ARRAY_SIZE
from shoal._ir.nodes import Value

_ANY_LENGTH = 2


class NoAnswerError(Exception):
    """The signal that a call has no stand-ins, or fails on them."""


def result_of(
    t: Tracer, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, list[Any]]:
    """What a function gives for stand-ins, and those of the positional arguments."""
    try:
        given = [_stand_in(t, x) for x in args]
        keywords = {key: _stand_in(t, x) for key, x in kwargs.items()}
        return quietly(function, *given, **keywords), given
    except constants.NotConstantError:
        raise NoAnswerError("an operand is too large, or is no number or array") from None
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise NoAnswerError(error) from None


def _stand_in(t: Tracer, value: Any) -> Any:
    """An object of the same class, type, shape and order."""
    if isinstance(value, Record) and members.is_derived(value):
        attributes = dict(t.read(value.slot))
        return constants.of_subclass(value.cls, _stand_in(t, attributes.pop(BASE)), attributes)
    if isinstance(value, Array | Table):
        return _array(*form_of(t, value), value.dtype)
    if isinstance(value, Grid):
        return _array((_typical(t, value.length),), (1,), value.item(0).kind.dtype)
    if aliasing.has_no_axes(t, value):
        return _array((), (), value.kind.dtype)
    if isinstance(value, Number) and not constants.is_constant(t, value):
        is_index = value.kind.category in "iu" and value.value.op != "param"
        return value.kind.dtype.type(0 if is_index else _typical(t, value))
    if isinstance(value, tuple | List):
        items = [_stand_in(t, item) for item in t.call(tuple, value)]
        return items if isinstance(value, List) else tuple(items)
    if isinstance(value, slice):
        return slice(*_stand_in(t, (value.start, value.stop, value.step)))
    if members.is_derived(value) and isinstance(base := members.base_of(t, value), NUMBERS):
        return _stand_in(t, base)
    return constants.export_value(t, value)


def _array(shape: tuple[int, ...], strides: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    spans = [stride * max(extent - 1, 0) for stride, extent in zip(strides, shape, strict=True)]
    if max(size := sum(map(abs, spans)) + 1, math.prod(shape)) > MAX_ARRAY_SIZE:
        raise constants.NotConstantError
    memory = np.zeros(size, dtype)  # zero is a valid index
    start = -sum(min(span, 0) for span in spans)
    array = as_strided(memory[start:], shape, [stride * memory.itemsize for stride in strides])
    if array.ndim == 2 and dtype.kind in "fc":
        np.fill_diagonal(array, 1)  # so that it is not singular
    return array


def form_of(t: Tracer, array: Array | Table) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The shape, and the strides in elements, that NumPy would have."""
    if isinstance(array, Array):
        places = array.choices[0][1]
        shape, start = places.shape, int(places.flat[0]) if places.size else 0
        strides = tuple(stride // places.itemsize for stride in places.strides)
    else:
        shape = tuple(_typical(t, extent) for extent in array.shape)
        offset, steps = array.offset, array.strides
        if isinstance(offset, tuple):  # along each axis of a buffer that has no memory
            extents = tuple(_typical(t, extent) for extent in array.buffer.extents)  # type: ignore[attr-defined]
            offset, *steps = (_flat(t, each, extents) for each in (offset, *steps))  # type: ignore[assignment]
        start = offset if isinstance(offset, int) else 0
        strides = tuple(_typical(t, stride, depth=3) for stride in steps)
    slot = aliasing.identity(t, array)
    if slot is None or slot.numpy_form is None or 0 in shape:
        return shape, strides
    whole, whole_strides = slot.numpy_form

    def moved(place: int) -> int:
        return int(np.dot(np.unravel_index(place % math.prod(whole), whole), whole_strides))

    return shape, tuple(moved(start + stride) - moved(start) for stride in strides)


def _flat(t: Tracer, index: tuple[Any, ...], extents: tuple[int, ...]) -> int:
    pairs = zip(index, buffers.c_strides(extents), strict=True)
    return sum(_typical(t, at) * stride for at, stride in pairs)


def _typical(t: Tracer, number: Any, depth: int = 0) -> int:
    """A length or a stride. One that varies is as for this call's arrays in C order.

    Products are followed `depth` deep, for the strides of slices.
    """
    value = number.value if isinstance(number, Number) else number
    if not isinstance(value, Value):
        return int(value)
    if value.op == "const":
        return int(value.attr)
    if value.op == "param" and value.attr.operand in range(len(t.operand_shapes)):
        shape = t.operand_shapes[value.attr.operand]
        known = buffers.c_strides(shape) if value.attr.role == "stride" else shape
        return int(known[value.attr.axis]) if known else 1
    if value.op in ("mul", "neg") and depth:
        sign = -1 if value.op == "neg" else 1
        return sign * math.prod(_typical(t, x, depth - 1) for x in value.args)
    return _ANY_LENGTH
