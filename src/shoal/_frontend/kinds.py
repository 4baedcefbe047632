"""The types of numbers: NumPy 2's promotion, and conversion between them."""

from typing import Any

import numpy as np

from shoal._frontend import overflow
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import NUMBERS, Kind, Number, describe
from shoal._ir.nodes import Value, const
from shoal._ir.storage import part_count
from shoal._ir.types import (
    BOOL,
    BOOLEAN,
    INT64,
    DType,
    Type,
    common_dtype,
    register_type,
)

BOOL_KIND = Kind(BOOLEAN)
WEAK_INT = Kind(INT64, weak=True)
# What may be converted to what, whatever the widths.
RANK = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}


def kind_of(t: Tracer, x: Any) -> Kind:
    if isinstance(x, Number):
        return x.kind
    if not isinstance(x, NUMBERS):
        t.refuse(f"A number is needed here, but this is {describe(x)}.")
    if isinstance(x, int):
        return BOOL_KIND if isinstance(x, bool) else WEAK_INT
    return t.weak_float if isinstance(x, float) else complex_kind(t.weak_float)


def complex_kind(kind: Kind) -> Kind:
    return Kind(np.promote_types(register_type(kind.dtype).dtype, np.complex64), kind.weak)


def real_kind(kind: Kind) -> Kind:
    return Kind(register_type(kind.dtype).dtype, kind.weak) if kind.category == "c" else kind


def default_dtype(kind: Kind) -> DType:
    """The type of an array made from numbers of a kind. Constants are not rounded to 16 bits."""
    return register_type(kind.dtype).dtype if kind.weak and kind.category == "f" else kind.dtype


def inexact_kind(t: Tracer, kind: Kind) -> Kind:
    """The kind itself if it is a float or complex, or else the working float."""
    if kind.category in "fc":
        return kind
    return Kind(t.weak_float.dtype, kind.weak or kind.category == "b")


def promote(t: Tracer, a: Kind, b: Kind) -> Kind:
    if a == b:
        return a
    if RANK[a.category] < RANK[b.category]:
        a, b = b, a
    if b.category == "b" or (b.weak and not a.weak):
        return a
    if not a.weak:
        dtype = common_dtype(a.dtype, b.dtype)
        if a.category in "iu" and dtype.kind == "f":
            t.refuse(
                f"No integer type holds both {a.dtype} and {b.dtype}. Convert one of them, "
                "with np.uint64(x), int(x) or float(x)."
            )
        return Kind(dtype)
    if b.weak:
        return a
    if RANK[a.category] == RANK[b.category]:
        return b
    return complex_kind(b) if b.category == "f" else Kind(a.dtype)


def common_kind(t: Tracer, *numbers: Any) -> Kind:
    kind = kind_of(t, numbers[0])
    for x in numbers[1:]:
        if type(x) is not Number or x.kind is not kind:
            kind = promote(t, kind, kind_of(t, x))
    return kind


def number(value: Value, kind: Kind) -> Any:
    """A real number. Python's own bools and ints are given as themselves when they are known."""
    if value.op == "const" and kind in (BOOL_KIND, WEAK_INT):
        return value.attr
    return Number((value,), kind)


def boolean(value: Value) -> Any:
    return number(value, BOOL_KIND)


def constant_number(x: Any, dtype: DType) -> Number:
    """A NumPy scalar as a `Number`, since it keeps its type in arithmetic."""
    parts = (x.real, x.imag) if dtype.kind == "c" else (x,)
    return Number(tuple(const(register_type(dtype), part) for part in parts), Kind(dtype))


def known(x: Any) -> Any:
    """The Python number that `x` is known to be, or else `x`."""
    if isinstance(x, Number) and all(part.op == "const" for part in x.parts):
        return x.value.attr if len(x.parts) == 1 else complex(*(part.attr for part in x.parts))
    return x


def coerce(t: Tracer, x: Any, kind: Kind, checked: bool = True) -> Number:
    """`x` as a kind that promotion chose. A Python int that does not fit it is a mistake."""
    if isinstance(x, Number) and x.kind == kind:
        return x
    type, source = register_type(kind.dtype), kind_of(t, x)
    if isinstance(x, Number):
        if checked and source == WEAK_INT and type.is_integer:
            _check_narrowing(t, x.value, kind.dtype)
        if source == WEAK_INT and type.kind == "f":
            parts = [overflow.to_float(t, x.value, type)]
        else:
            parts = [t.b.cast(part, type) for part in x.parts]
    elif isinstance(x, complex):
        parts = [const(type, x.real), const(type, x.imag)]
    else:
        if isinstance(x, int) and not _fits(x, type):
            shown = x if x.bit_length() < 200 else f"of {x.bit_length()} bits"
            t.refuse(f"The integer {shown} does not fit {kind.dtype}. Use a wider type or a float.")
        parts = [const(type, x)]
    return Number((*parts, const(type, 0))[: part_count(kind.dtype)], kind)


def _fits(x: int, type: Type) -> bool:
    return type.holds(x) if type.is_integer else x.bit_length() < 1024


def _check_narrowing(t: Tracer, value: Value, dtype: DType) -> None:
    type = register_type(dtype)
    if type is value.type or t.in_builtin:
        return
    if value.op == "input" and value.attr.operand in t.scalar_operands and t.b.is_unconditional:
        t.narrowings.add((value.attr.operand, dtype))
        return
    if type.bits == 64:
        fits = t.b.emit("le", const(value.type, 0), value)
    else:
        fits = t.b.emit("eq", t.b.cast(t.b.cast(value, type), value.type), value)
    t.check(fits, "OverflowError", f"a Python integer does not fit {dtype}")


def float_to_integer(t: Tracer, value: Value, type: Type) -> Value:
    """Truncate, failing the samples whose value the type cannot hold."""
    b, limits = t.b, np.iinfo(type.dtype)
    least, below = const(value.type, limits.min), const(value.type, limits.min - 1)
    # Where floats lie further apart than 1, none is between the two.
    is_exact = below.attr == limits.min - 1
    above = b.emit("lt", below, value) if is_exact else b.emit("le", least, value)
    fits = b.emit("and", above, b.emit("lt", value, const(value.type, limits.max + 1)))
    if not t.in_builtin:
        t.check(fits, "ValueError", f"a float is NaN, infinite or too large for {type.dtype}")
    return b.cast(value, type)


def as_integer(t: Tracer, x: Any, subject: str) -> Any:
    """`x` as a Python int or a weak `Number`, for use as an index or a count."""
    if not isinstance(x, NUMBERS) or kind_of(t, x).category not in "biu":
        t.refuse(f"{subject} must be an integer, but this is {describe(x)}. Convert it with int().")
    x = known(x)
    if not isinstance(x, Number):
        return int(x)
    value = coerce(t, x, WEAK_INT).value
    if x.kind.dtype == np.uint64:
        # Too large a value must stay out of range, not count from the end.
        wrapped = t.b.emit("lt", value, const(value.type, 0))
        value = t.b.emit("select", wrapped, const(value.type, 2**63 - 1), value)
    return Number((value,), WEAK_INT)


def is_nonzero(t: Tracer, x: Any) -> Value:
    if not isinstance(x, Number):
        return const(BOOL, x)
    if x.value.type is BOOL:
        return x.value
    tests = [t.b.emit("ne", part, const(part.type, 0)) for part in x.parts]
    return t.b.emit("or", tests[0], tests[-1])


def select(t: Tracer, condition: Value, a: Any, b: Any) -> Number:
    kind = common_kind(t, a, b)
    pairs = zip(coerce(t, a, kind).parts, coerce(t, b, kind).parts, strict=True)
    return Number(tuple(t.b.emit("select", condition, *pair) for pair in pairs), kind)
