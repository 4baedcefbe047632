"""IR operations that shoal's own Python routines can name. They exist only in traced code."""

import functools
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from shoal._frontend import buffers, indexing, iteration, kinds
from shoal._frontend.library import support
from shoal._frontend.registry import FUNCTIONS, implements
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Builtin, Kind, Number, Table
from shoal._ir.nodes import Value, const
from shoal._ir.types import register_type

_T = TypeVar("_T")
_LONGEST_CHAIN = 8


class Format(NamedTuple):
    """A float type: its width, its stored fraction bits and its exponent's bias."""

    bits: int
    fraction: int
    bias: int
    smallest_normal: float


_FORMATS = {32: Format(32, 23, 127, 2.0**-126), 64: Format(64, 52, 1023, sys.float_info.min)}


def _gives(result: type[_T]) -> Callable[[Callable[..., Any]], Callable[..., _T]]:
    """Makes an intrinsic, whose result the type checker takes for a `result`."""
    return Builtin  # type: ignore[return-value]


def operation(op: str) -> Callable[..., float]:
    """The IR operation `op`, on operands that are promoted to one type."""

    @_gives(float)
    def emit(t: Tracer, *operands: Any) -> Number:
        kind = kinds.common_kind(t, *operands)
        return Number((t.b.emit(op, *(kinds.coerce(t, x, kind).value for x in operands)),), kind)

    return emit


fma, sqrt, fabs, copysign, floor, rint = map(
    operation, ("fma", "sqrt", "abs", "copysign", "floor", "rint")
)
fast_div, fast_sqrt, normal_div, normal_sqrt = map(
    operation, ("fast_div", "fast_sqrt", "normal_div", "normal_sqrt")
)


def _select(t: Tracer, condition: Any, a: Any, b: Any) -> Number:
    """`a if condition else b`, with both computed for every sample."""
    return kinds.select(t, kinds.is_nonzero(t, condition), a, b)


select: Callable[[Any, _T, _T], _T] = Builtin(_select)  # type: ignore[assignment]


@_gives(bool)
def rarely(t: Tracer, condition: Any) -> Any:
    """The condition of a branch that is always jumped over, and left out of estimates of cost."""
    return kinds.boolean(t.b.emit("rarely", kinds.is_nonzero(t, condition)))


def _cast(t: Tracer, x: Any, like: Any) -> Number:
    """`x` as a NumPy type, or as the type of another number. Nothing checks that it fits."""
    kind = like.kind if isinstance(like, Number) else Kind(np.dtype(like))
    return kinds.coerce(t, x, kind, checked=False)


as_float, as_integer = _gives(float)(_cast), _gives(int)(_cast)


@_gives(int)
def to_bits(t: Tracer, x: Number) -> Number:
    """The unsigned integer with a number's bits."""
    return _reinterpreted(t, x, "u")


@_gives(int)
def to_signed(t: Tracer, x: Number) -> Number:
    """The signed integer with a number's bits."""
    return _reinterpreted(t, x, "i")


@_gives(float)
def from_bits(t: Tracer, x: Number) -> Number:
    """The float with an integer's bits."""
    return _reinterpreted(t, x, "f")


def _reinterpreted(t: Tracer, x: Number, letter: str) -> Number:
    dtype = np.dtype(f"{letter}{x.value.type.bits // 8}")
    op = "cast" if x.value.type.is_integer and letter != "f" else "bitcast"
    return Number((t.b.emit(op, x.value, type=register_type(dtype)),), Kind(dtype))


@_gives(Format)
def format_of(t: Tracer, x: Number) -> Format:
    """A float's format, at compile time."""
    return _FORMATS[x.value.type.bits]


@_gives(int)
def lookup(t: Tracer, table: tuple[int, ...], index: Number, dtype: Any) -> Number:
    """An entry of a tuple of integers. Any index is harmless, and none is checked."""
    kind = Kind(np.dtype(dtype))
    type = register_type(kind.dtype)
    entries = tuple(const(type, entry) for entry in table)
    at = kinds.coerce(t, index, kinds.WEAK_INT).value
    return Number((t.b.emit("lookup", at, type=type, attr=entries),), kind)


@_gives(float)
def polynomial(t: Tracer, x: Number, coefficients: tuple[float, ...]) -> Number:
    """The sum of `coefficients[i] * x**i`, by Estrin's scheme, whose steps run side by side."""
    power, terms = x.value, [const(x.value.type, each) for each in coefficients]
    while len(terms) > 1:
        pairs = zip(terms[::2], terms[1::2], strict=False)
        unpaired = terms[-1:] if len(terms) % 2 else []
        terms = [t.b.emit("fma", power, high, low) for low, high in pairs] + unpaired
        if len(terms) > 1:
            power = t.b.emit("mul", power, power)
    return Number((terms[0],), x.kind)


@_gives(float)
def horner(t: Tracer, x: Number, coefficients: tuple[float, ...]) -> Number:
    """`polynomial`'s sum in the fewest operations, each with one constant, as a GPU needs.

    A long one is cut into its even and odd terms, so that a CPU has two chains to work on.
    """

    def chain(power: Value, terms: list[Value]) -> Value:
        return functools.reduce(lambda total, c: t.b.emit("fma", total, power, c), terms[::-1])

    terms = [const(x.value.type, each) for each in coefficients]
    if len(terms) > _LONGEST_CHAIN:
        square = t.b.emit("mul", x.value, x.value)
        terms[1:] = [chain(x.value, [chain(square, terms[1::2]), chain(square, terms[2::2])])]
    return Number((chain(x.value, terms),), x.kind)


FUNCTIONS.update({support.rarely: rarely, support.fused: fma, support.rough_quotient: normal_div})


implements(support.set_item)(indexing.set_item)


@implements(support.repeat)
def _repeat(t: Tracer, count: Any, body: Any) -> None:
    iteration.repeat(t, count, functools.partial(t.call, body))


@implements(support.varies)
def _varies(t: Tracer, *numbers: Any) -> bool:
    return any(isinstance(x, Number) and x.value.op != "const" for x in numbers)


@implements(support.guessed_index)
def _guessed_index(t: Tracer, x: Any) -> Number:
    return kinds.coerce(t, _cast(t, x, np.int32), kinds.WEAK_INT)


@implements(support.item)
def _item(t: Tracer, a: Any, at: Any, exists: Any = True) -> Any:
    if not isinstance(a, Table) or not isinstance(at, Number):
        return indexing.get_item(t, a, at)
    valid = t.b.emit("and", a.valid, kinds.is_nonzero(t, exists))
    return buffers.element(t, replace(a, valid=valid), (at,))
