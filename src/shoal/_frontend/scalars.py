"""Python's operators on single numbers."""

import cmath
import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from shoal._frontend import kinds
from shoal._frontend.kinds import BOOL_KIND, WEAK_INT, boolean, coerce, kind_of, number
from shoal._frontend.library import arithmetic, complexes, slopes, support
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import PYTHON_NUMBERS, Kind, Number
from shoal._ir.nodes import FALSE, TRUE, Value, const
from shoal._ir.ops import OF_WHOLE_VALUE
from shoal._ir.storage import rounded
from shoal._ir.types import F64, I64, U64, DType, Type, category, register_type

Operator: TypeAlias = Callable[..., Any]

_PLAIN = {operator.add: "add", operator.sub: "sub", operator.mul: "mul", operator.truediv: "div"}
_BITWISE = {operator.and_: "and", operator.or_: "or", operator.xor: "xor"}
COMPARISONS: dict[Operator, str] = {
    operator.lt: "lt",
    operator.le: "le",
    operator.gt: "lt",
    operator.ge: "le",
    operator.eq: "eq",
    operator.ne: "ne",
}
_COMPLEX = {
    operator.add: complexes.add,
    operator.sub: complexes.subtract,
    operator.mul: complexes.multiply,
    operator.truediv: complexes.divide,
    operator.pow: complexes.power,
}
# Python would take its time, and all the memory, over 9 ** 9 ** 9.
_MAX_FOLDED_BITS = 2**20


def binary(t: Tracer, op: Operator, a: Any, b: Any) -> Any:
    # Most of a kernel is arithmetic on floats of one kind, so that comes first.
    if op in _PLAIN and type(b) is Number and b.kind.dtype.kind == "f":
        if type(a) is Number and a.kind == b.kind:
            return Number((t.b.emit(_PLAIN[op], a.value, b.value),), b.kind)
        if type(a) is float:
            return Number((t.b.emit(_PLAIN[op], const(b.value.type, a), b.value),), b.kind)
    if type(a) in PYTHON_NUMBERS and type(b) in PYTHON_NUMBERS:
        folded = _fold(t, op, a, b)
        if folded is not None:
            return folded
    if op in COMPARISONS:
        return boolean(compare(t, op, a, b))
    if op is operator.pow and type(exponent := kinds.known(b)) is int:
        return _constant_power(t, a, exponent, kind_of(t, b))
    return _promoted(t, op, a, b)


def _promoted(t: Tracer, op: Operator, a: Any, b: Any) -> Any:
    kind = kinds.common_kind(t, a, b)
    if kind == BOOL_KIND:
        kind = kind if op in _BITWISE else WEAK_INT
    if op is operator.truediv and kind.category in "iu":
        return _divide_integers(t, a, b, kind)
    return _of_one_kind(t, op, coerce(t, a, kind), coerce(t, b, kind))


def _of_one_kind(t: Tracer, op: Operator, x: Number, y: Number) -> Any:
    kind = x.kind
    if kind.category == "c" and op in _COMPLEX:
        return coerce(t, _by_routine(t, _COMPLEX[op], x, y), kind)
    if op in _PLAIN:
        return number(t.b.emit(_PLAIN[op], x.value, y.value), kind)
    if kind.category == "f" and op in (operator.floordiv, operator.mod):
        return coerce(t, _by_routine(t, arithmetic.float_divmod, x, y)[op is operator.mod], kind)
    if kind.category == "f" and op is operator.pow:
        return power(t, x, y)
    if kind.category in "fc":
        remedy = (
            "A power is written **" if op is operator.xor else "Convert the operands with int()"
        )
        t.refuse(f"This operator does not apply to {kind.dtype}. {remedy}.")
    if op in _BITWISE:
        return number(t.b.emit(_BITWISE[op], x.value, y.value), kind)
    if op is operator.pow:
        return t.call(arithmetic.integer_power, x, y)
    check_right_operand(t, op, y.value)
    lower = _shift if op in (operator.lshift, operator.rshift) else _floor_divide
    return number(lower(t, op, x.value, y.value), kind)


def _by_routine(t: Tracer, routine: Any, x: Number, y: Number) -> Any:
    if t.levels and routine in slopes.RULES:
        return t.call(support.sloped, routine, slopes.RULES[routine], x, y)
    return t.call(routine, x, y)


def check_right_operand(t: Tracer, op: Operator, y: Value) -> None:
    zero = const(y.type, 0)
    if op in (operator.floordiv, operator.mod):
        # A `try` has had Python's own by now, and NumPy's would give 0.
        fail_unless = t.limit if t.catches(ZeroDivisionError) else t.check
        fail_unless(
            t.b.emit("ne", y, zero), "ZeroDivisionError", "integer division or modulo by zero"
        )
    elif op in (operator.lshift, operator.rshift) and y.type.kind == "i" and not t.in_builtin:
        t.check(t.b.emit("le", zero, y), "ValueError", "negative shift count")


def _fold(t: Tracer, op: Operator, a: Any, b: Any) -> Any:
    if op in (operator.pow, operator.lshift) and isinstance(a, int) and isinstance(b, int) and a:
        bits = b * (a.bit_length() - 1) if op is operator.pow else b
        if bits > _MAX_FOLDED_BITS:
            t.refuse(f"This integer has more than {_MAX_FOLDED_BITS:,} bits. Use floats.")
    try:
        result = op(a, b)
    except (ArithmeticError, ValueError, TypeError):
        return None
    # A root of a negative float is NaN at run time, so it is here too.
    is_new_complex = isinstance(result, complex) and complex not in (type(a), type(b))
    return math.nan if is_new_complex and not cmath.isnan(result) else result


def unary(t: Tracer, op: Operator, x: Any) -> Any:
    kind = kind_of(t, x)
    if op is operator.invert:
        if kind.category in "fc":
            t.refuse(f"~ does not apply to {kind.dtype}. Use `not`, or convert with int().")
        if type(x) is int:
            return ~x
        return number(t.b.emit("not", coerce(t, x, kind).value), kind)
    if not isinstance(x, Number):
        return op(x)
    if kind.category == "b":
        kind, x = WEAK_INT, coerce(t, x, WEAK_INT)
    if op is operator.pos or (op is abs and kind.category == "u"):
        return x
    if op is abs and kind.category == "c":
        return Number((t.b.emit("hypot", *x.parts),), kinds.real_kind(kind))
    return Number(tuple(t.b.emit("abs" if op is abs else "neg", part) for part in x.parts), kind)


def compare(t: Tracer, op: Operator, a: Any, b: Any) -> Value:
    if op in (operator.gt, operator.ge):
        a, b = b, a
    name, pair = COMPARISONS[op], (kind_of(t, a), kind_of(t, b))
    if all(kind.category in "biu" for kind in pair):
        return _compare_integers(t, name, a, b)
    kind = kinds.promote(t, *pair)
    if kind.category == "c" and name in ("lt", "le"):
        t.refuse("Complex numbers have no order. Compare abs(z) or z.real.")
    parts = zip(coerce(t, a, kind).parts, coerce(t, b, kind).parts, strict=True)
    tests = [t.b.emit(name, x, y) for x, y in parts]
    return t.b.emit("or" if name == "ne" else "and", tests[0], tests[-1])


def _compare_integers(t: Tracer, name: str, a: Any, b: Any) -> Value:
    """Compare by value, whatever the two types."""
    types = [x.value.type for x in (a, b) if isinstance(x, Number) and x.kind != BOOL_KIND]
    for type in (*types[:1], I64, U64):
        if all(_always_fits(x, type) for x in (a, b)):
            kind = Kind(type.dtype)
            return t.b.emit(name, *(coerce(t, x, kind, checked=False).value for x in (a, b)))
    test = getattr(operator, name)
    if not isinstance(a, Number) or not isinstance(b, Number):
        # The constant lies outside the other's type, so any value of that type will do.
        return TRUE if test(*(0 if isinstance(x, Number) else x for x in (a, b))) else FALSE
    signed = a if b.value.type is U64 else b
    negative = t.b.emit("lt", signed.value, const(signed.value.type, 0))
    if_negative = TRUE if test(*(-(x is signed) for x in (a, b))) else FALSE
    unsigned = t.b.emit(name, t.b.cast(a.value, U64), t.b.cast(b.value, U64))
    return t.b.emit("select", negative, if_negative, unsigned)


def _always_fits(x: Any, type: Type) -> bool:
    return bool(np.can_cast(x.kind.dtype, type.dtype) if isinstance(x, Number) else type.holds(x))


def _divide_integers(t: Tracer, a: Any, b: Any, kind: Kind) -> Any:
    kind = kinds.inexact_kind(t, kind)
    return number(t.b.emit("div", coerce(t, a, kind).value, coerce(t, b, kind).value), kind)


def power(t: Tracer, x: Number, y: Number) -> Any:
    """`x ** y` for two floats of one kind."""
    exponent = kinds.known(y)
    if not isinstance(exponent, Number) and exponent in (0, 1, 2, -1):
        one = const(x.value.type, 1)
        if exponent in (0, 1):
            return x if exponent else Number((one,), x.kind)
        args = (x.value, x.value) if exponent == 2 else (one, x.value)
        return Number((t.b.emit("mul" if exponent == 2 else "div", *args),), x.kind)
    return Number((t.b.emit("pow", x.value, y.value),), x.kind)


def _constant_power(t: Tracer, x: Any, exponent: int, exponent_kind: Kind) -> Any:
    kind = kinds.promote(t, kinds.promote(t, kind_of(t, x), WEAK_INT), exponent_kind)
    if kind.category == "f" or (exponent < 0 and kind.category != "c"):
        kind = kinds.inexact_kind(t, kind)
        return power(t, coerce(t, x, kind), coerce(t, exponent, kind))
    x, result = coerce(t, x, kind), None
    for bit in f"{abs(exponent):b}":
        if result is not None:
            result = binary(t, operator.mul, result, result)
        if bit == "1":
            result = x if result is None else binary(t, operator.mul, result, x)
        result = result if result is None else coerce(t, result, kind)
    result = coerce(t, 1, kind) if result is None else result
    return binary(t, operator.truediv, 1, result) if exponent < 0 else result


def _shift(t: Tracer, op: Operator, x: Value, count: Value) -> Value:
    b, type = t.b, x.type
    shifted = b.emit("shl" if op is operator.lshift else "shr", x, count)
    fills = op is operator.rshift and type.kind == "i"
    beyond = b.emit("shr", x, const(type, type.bits - 1)) if fills else const(type, 0)
    return b.emit("select", b.emit("lt", count, const(type, type.bits)), shifted, beyond)


def _floor_divide(t: Tracer, op: Operator, x: Value, y: Value) -> Value:
    b, type, wants_quotient = t.b, x.type, op is operator.floordiv
    if y.op == "const" and y.attr > 0 and y.attr.bit_count() == 1:
        if wants_quotient:
            return b.emit("shr", x, const(type, y.attr.bit_length() - 1))
        return b.emit("and", x, const(type, y.attr - 1))
    return b.emit("quot" if wants_quotient else "rem", x, y)


def convert(t: Tracer, x: Any, dtype: DType) -> Number:
    """An explicit conversion, as by `np.int32(x)` or `astype`: integers wrap, floats truncate."""
    if isinstance(x, Number) and x.twin:
        if x.kind.category in "iu" and category(dtype) in "iu":
            return coerce(t, x, Kind(dtype))
        x = kinds.at_full_width(t, x)
    kind, source, type = Kind(dtype), kind_of(t, x), register_type(dtype)
    # A 16-bit float is computed in float32, so it may still need rounding.
    is_short = kind.category == "f" and dtype.itemsize == 2
    if source == kind and isinstance(x, Number) and not is_short:
        return x
    if kind.category == "b":
        return Number((kinds.is_nonzero(t, x),), kind)
    if source.category == "c" and kind.category != "c":
        t.refuse(f"A complex number cannot become {dtype}. Take z.real, z.imag or abs(z).")
    if source.category == "f" and type.is_integer:
        wide = x.value if isinstance(x, Number) else const(F64, x)
        return Number((kinds.float_to_integer(t, wide, type),), kind)
    if is_short:
        wide = x.value if isinstance(x, Number) else const(F64, x)
        short = Number((rounded(t.b, wide, dtype),), kind)
        return t.call(support.with_slope_of, short, x) if t.levels else short
    if isinstance(x, Number) and source == WEAK_INT and type.is_integer and t.in_builtin:
        return Number((t.b.emit("cast", x.value, type=type, attr=OF_WHOLE_VALUE),), kind)
    return coerce(t, x, kind, checked=False)
