"""What the generator needs that plain Python cannot say for both a kernel and the interpreter."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from shoal._frontend import arrays, costly, kinds, lengths, scalars
from shoal._frontend.large import mapping
from shoal._frontend.library import support
from shoal._frontend.library.random.philox import LOW_64
from shoal._frontend.registry import implements
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import NUMBERS, Kind, Number
from shoal._frontend.views import boxed
from shoal._ir.types import FLOAT64, I64, INT64, U64, register_type


def digits(dtype: Any = None) -> int:
    """The number of bits in the significand of `dtype`, or else of the working float."""
    dtype = np.dtype(dtype)
    if dtype not in (np.float32, np.float64):
        raise TypeError(f"Draws are float32 or float64, not {dtype}.")
    return int(np.finfo(dtype).nmant) + 1


@implements(digits)
def _digits(t: Tracer, dtype: Any = None) -> int:
    try:
        return digits(register_type(t.weak_float.dtype).dtype if dtype is None else dtype)
    except TypeError as error:
        t.refuse(str(error))


def double(x: Any) -> float:
    """`x` as a float64, whatever the working float."""
    return float(x)


@implements(double)
def _double(t: Tracer, x: Any) -> Number:
    return scalars.convert(t, x, FLOAT64)


def unsigned(x: Any) -> int:
    """The whole part of `x` modulo 2**64, as a uint64."""
    return int(x) & LOW_64


@implements(unsigned)
def _unsigned(t: Tracer, x: Any) -> Number:
    if not isinstance(x, Number):
        return kinds.constant_number(unsigned(x), U64.dtype)
    if x.kind.category in "fc":
        x = scalars.convert(t, t.call(_wrapped, _double(t, x)), INT64)
    return Number((t.b.cast(x.value, U64),), Kind(U64.dtype))


def _wrapped(x: float) -> float:
    return x - 2.0**64 if x >= 2.0**63 else x


def signed(word: int) -> int:
    """The Python int that a uint64 stands for in two's complement."""
    return word - (word >> 63 << 64)


@implements(signed)
def _signed(t: Tracer, word: Number) -> Any:
    return kinds.number(t.b.cast(word.value, I64), kinds.WEAK_INT)


def each(draw: Callable[..., Any], size: Any, *parameters: Any, is_long: bool = False) -> Any:
    """One draw for each element of the broadcast parameters, or of `size`, in C order.

    If the draw's code `is_long`, a kernel has one copy of it, in a loop.
    """
    if size is None and not any(map(np.ndim, parameters)):
        return draw(*parameters)
    shape = _shape(size, *map(np.shape, parameters))
    spread = [np.broadcast_to(parameter, shape) for parameter in parameters]
    return np.reshape([draw(*(x[at] for x in spread)) for at in np.ndindex(shape)], shape)


@implements(each)
def _each(t: Tracer, draw: Any, size: Any, *parameters: Any, is_long: bool = False) -> Any:
    if size is None:
        spreads: Any = costly.elementwise if is_long else arrays.elementwise
        return spreads(t, functools.partial(t.call, draw), *parameters, is_pure=False)
    given = [arrays.as_array(t, parameter) for parameter in parameters]
    shapes = [lengths.constant_shape(t, x) for x in given if not isinstance(x, NUMBERS)]
    shape = _fitting_shape(t, size, *shapes)
    lengths.check_size(t, shape)
    fits = lengths.fits_registers(t, shape)
    if not fits or (is_long and math.prod(shape) > 1):
        drawn = mapping.mapped(t, functools.partial(t.call, draw), given, shape, is_pure=False)
        return arrays.copy_of(t, drawn) if fits else drawn
    spread = [np.broadcast_to(arrays.elements_of(t, x)[0], shape) for x in given]
    draws = [t.call(draw, *(x[at] for x in spread)) for at in np.ndindex(shape)]
    return arrays.new_array(t, boxed(draws, shape))


def shape_of(size: Any) -> tuple[int, ...]:
    """The shape that a `size` stands for."""
    return _shape(size)


implements(shape_of)(lambda t, size: _fitting_shape(t, size))


def _fitting_shape(t: Tracer, size: Any, *shapes: tuple[int, ...]) -> tuple[int, ...]:
    try:
        return _shape(t.call(support.constant, size, "size"), *shapes)
    except (TypeError, ValueError) as error:
        t.refuse(f"This size cannot be used: {error}")


def _shape(size: Any, *shapes: tuple[int, ...]) -> tuple[int, ...]:
    if size is None:
        return np.broadcast_shapes(*shapes)
    shape = np.broadcast_shapes(size)
    if np.broadcast_shapes(shape, *shapes) != shape:
        raise ValueError(f"parameters of shapes {shapes} do not fit the size {shape}.")
    return shape
