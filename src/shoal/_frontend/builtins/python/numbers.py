"""Python's functions of numbers, and the `operator` module."""

import operator
from decimal import Decimal
from fractions import Fraction
from typing import Any

from shoal._frontend import arrays, compile_time, constants, kinds, operators, scalars
from shoal._frontend.kinds import WEAK_INT
from shoal._frontend.library import arithmetic, support
from shoal._frontend.math_errors import is_no_number
from shoal._frontend.registry import implements
from shoal._frontend.scalars import Operator
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import NUMBERS, Number, describe
from shoal._ir.nodes import const
from shoal._ir.types import F64, I64, U64

# Higher powers of ten are not floats.
_MAX_DIGITS = 22


def _register_binary(op: Operator) -> None:
    implements(op)(lambda t, a, b, /: operators.binary(t, op, a, b))


def _register_unary(op: Operator, *aliases: Operator) -> None:
    implements(op, *aliases)(lambda t, x, /: operators.unary(t, op, x))


for _op in operators.SYMBOLS.values():
    (_register_unary if _op in operators.UNARY else _register_binary)(_op)
_register_unary(abs, operator.abs)


def _real(t: Tracer, x: Any, cls: type) -> Any:
    """The real number that `cls(x)` converts."""
    if isinstance(x, str | Fraction | Decimal):
        return constants.evaluate(t, cls, x)
    if not isinstance(x, NUMBERS):
        hint = " Use .astype() for a whole array." * isinstance(x, arrays.ARRAYS)
        raises = TypeError if is_no_number(x) else None
        t.refuse(f"{cls.__name__}() needs a number, but this is {describe(x)}.{hint}", raises)
    if kinds.kind_of(t, x).category == "c":
        raises = TypeError if kinds.has_pythons_type(x) else None
        t.refuse(f"{cls.__name__}() needs a real number. Take z.real, z.imag or abs(z).", raises)
    return x


@implements(bool, operator.truth)
def _bool(t: Tracer, x: Any = False, /) -> Any:
    return kinds.boolean(operators.truth(t, x))


@implements(operator.not_)
def _not(t: Tracer, x: Any, /) -> Any:
    return kinds.boolean(t.b.emit("not", operators.truth(t, x)))


@implements(int, folds=True)
def _int(t: Tracer, x: Any = 0, /) -> Any:
    if isinstance(x := _real(t, x, int), int):
        return int(x)
    if isinstance(x, Number) and x.value.type is U64 and not t.in_builtin:
        fits = scalars.compare(t, operator.lt, x, 2**63)
        t.limit(fits, "OverflowError", "a uint64 is too large for int()")
    return kinds.number(scalars.convert(t, x, I64.dtype).value, WEAK_INT)


@implements(operator.index)
def _index(t: Tracer, x: Any, /) -> Any:
    kinds.as_integer(t, x, "The argument of index()")
    return t.call(int, x)


@implements(float, folds=True)
def _float(t: Tracer, x: Any = 0.0, /) -> Any:
    x = kinds.known(_real(t, x, float))
    return kinds.coerce(t, x, t.weak_float) if isinstance(x, Number) else float(x)


@implements(complex, folds=True)
def _complex(t: Tracer, real: Any = 0.0, imag: Any = None) -> Any:
    if isinstance(real, str):
        return constants.evaluate(t, complex, real)
    given = [x for x in (real, imag) if x is not None]
    kind = kinds.complex_kind(kinds.inexact_kind(t, kinds.common_kind(t, *given)))
    parts = list(kinds.coerce(t, real, kind).parts)
    if imag is not None:
        c, d = kinds.coerce(t, imag, kind).parts
        parts[0] = t.b.emit("sub", parts[0], d) if _is_complex(t, imag) else parts[0]
        parts[1] = t.b.emit("add", parts[1], c) if _is_complex(t, real) else c
    return Number(tuple(parts), kind)


def _is_complex(t: Tracer, x: Any) -> bool:
    return kinds.kind_of(t, x).category == "c"


@implements(divmod)
def _divmod(t: Tracer, a: Any, b: Any, /) -> tuple[Any, Any]:
    return operators.binary(t, operator.floordiv, a, b), operators.binary(t, operator.mod, a, b)


@implements(pow)
def _pow(t: Tracer, base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is None:
        return operators.binary(t, operator.pow, base, exp)
    subject = "Each argument of pow() with a modulus"
    operands = constants.require_constant(t, (base, exp, mod), subject)
    compile_time.require_bounded(t, pow, *operands)
    return constants.evaluate(t, pow, *operands)


@implements(round, folds=True)
def _round(t: Tracer, number: Any, ndigits: Any = None) -> Any:
    if not isinstance(number, NUMBERS) or _is_complex(t, number):
        t.refuse(f"round() needs a real number, but this is {describe(number)}. Use np.round.")
    kind = kinds.kind_of(t, number)
    if ndigits is None and kind.category != "f":
        return _int(t, number)
    x = kinds.coerce(t, number, kind)
    if ndigits is None:
        return _int(t, Number((t.b.emit("rint", x.value),), kind))
    digits = kinds.as_integer(t, ndigits, "The number of digits")
    if isinstance(digits, Number) or abs(digits) > _MAX_DIGITS:
        t.refuse(
            f"The number of digits must be a constant from {-_MAX_DIGITS} to {_MAX_DIGITS}. "
            "Otherwise write round(x * scale) / scale."
        )
    if kind.category == "f":
        # Its ties and its large numbers would pass a slope on.
        return _round_float(t, t.call(support.stopped, x) if t.levels else x, digits)
    return number if digits >= 0 else t.call(arithmetic.round_integer, x, 10**-digits)


def _round_float(t: Tracer, x: Number, digits: int) -> Number:
    b, wide, scale = t.b, t.b.cast(x.value, F64), const(F64, 10 ** abs(digits))
    forth, back = ("mul", "div") if digits >= 0 else ("div", "mul")
    scaled = b.emit(forth, wide, scale)
    whole = b.emit("rint", scaled)
    # What looks like a tie is one only if the scaling lost nothing.
    minus = b.emit("neg", scaled)
    lost = b.emit("fma", *((wide, scale, minus) if digits >= 0 else (minus, scale, wide)))
    is_tie = b.emit("eq", b.emit("abs", b.emit("sub", scaled, whole)), const(F64, 0.5))
    nudged = b.emit("add", scaled, b.emit("copysign", const(F64, 0.5), lost))
    is_false_tie = b.emit("and", is_tie, b.emit("ne", lost, const(F64, 0)))
    whole = b.emit("select", is_false_tie, b.emit("copysign", nudged, wide), whole)
    has_fraction = b.emit("lt", b.emit("abs", scaled), const(F64, 2.0**53))
    result = b.emit("select", has_fraction, b.emit(back, whole, scale), wide)
    return Number((b.cast(result, x.value.type),), x.kind)
