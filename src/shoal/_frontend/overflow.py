"""Arithmetic on Python's ints, marked in the IR so that a pass can keep it from wrapping."""

import operator
from typing import Any

from shoal._frontend import kinds, scalars
from shoal._frontend.kinds import WEAK_INT
from shoal._frontend.library import arithmetic
from shoal._frontend.scalars import Operator
from shoal._frontend.tracer import NeedsUnrolling, Tracer
from shoal._frontend.values import Number
from shoal._ir.nodes import Value, const
from shoal._ir.types import I64

_MARKED: dict[Operator, str] = {
    operator.add: "add",
    operator.sub: "sub",
    operator.mul: "mul",
    operator.floordiv: "quot",
    operator.mod: "rem",
    operator.lshift: "shl",
    operator.rshift: "shr",
}
# A longer constant is divided piece by piece.
_MOST_DIVIDED_BITS, _PIECE_BITS = 124, 60


def binary(t: Tracer, op: Operator, a: Any, b: Any) -> Any:
    """For Python ints and bools, of which one at least is known only at run time."""
    if op is operator.truediv or (op is operator.pow and isinstance(b, int) and b < 0):
        return scalars.binary(t, op, a, b)
    divides = op in (operator.floordiv, operator.mod)
    if divides and isinstance(b, int) and b > 0 and b.bit_count() == 1:
        if op is operator.mod:
            return binary(t, operator.and_, a, b - 1)
        return binary(t, operator.rshift, a, b.bit_length() - 1)
    if op is operator.pow and isinstance(b, int):
        return _constant_power(t, a, b)
    if op not in scalars.COMPARISONS:
        _prefer_constants(t, a, b)
    if op is operator.mod and isinstance(a, int) and a.bit_length() > _MOST_DIVIDED_BITS:
        return _long_remainder(t, a, b)
    if divides and isinstance(b, int) and b >= 2**63:
        quotient = _quotient_by_big(t, a, b)
        multiple = binary(t, operator.mul, quotient, b)
        return binary(t, operator.sub, a, multiple) if op is operator.mod else quotient
    x, y = (Number((kinds.python_int(t, each),), WEAK_INT) for each in (a, b))
    if op is operator.pow:
        low = kinds.python_int(t, t.call(arithmetic.integer_power, x, y))
        return kinds.number(_marked(t, "power", low, x.value, y.value), WEAK_INT)
    if op not in _MARKED:
        return scalars.binary(t, op, x, y)
    scalars.check_right_operand(t, op, y.value)
    return kinds.number(_marked(t, _MARKED[op], x.value, y.value), WEAK_INT)


def unary(t: Tracer, op: Operator, x: Number) -> Any:
    if op not in (operator.neg, abs):
        return scalars.unary(t, op, x)
    return kinds.number(_marked(t, op.__name__, x.value), WEAK_INT)


def stays_in_range(op: str, *operands: int) -> bool:
    """Whether a marked operation on constants gives what the plain one does."""
    if op in ("shl", "shr") and not 0 <= operands[1] < 64:
        return False
    exact = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "shl": operator.lshift}
    return I64.holds(exact[op](*operands) if op in exact else -operands[0])


def _marked(t: Tracer, op: str, *args: Value) -> Value:
    # An operation that is written twice keeps its first site, and so is still one value.
    if (op, args) not in t.integer_sites:
        t.integer_sites[op, args] = kinds.overflow_site(t)
    return t.b.emit(op, *args, attr=t.integer_sites[op, args])


def _constant_power(t: Tracer, x: Any, exponent: int) -> Any:
    result = Number((kinds.python_int(t, x),), WEAK_INT) if exponent else 1
    for bit in f"{exponent:b}"[1:]:
        result = binary(t, operator.mul, result, result)
        result = binary(t, operator.mul, result, x) if bit == "1" else result
    return result


def _quotient_by_big(t: Tracer, dividend: Any, divisor: int) -> Any:
    twos = (divisor & -divisor).bit_length() - 1
    if divisor >> twos < 2**63:
        return binary(
            t, operator.floordiv, binary(t, operator.rshift, dividend, twos), divisor >> twos
        )
    value, ends = (
        kinds.python_int(t, dividend),
        [kinds.python_int(t, x) for x in (-divisor, divisor)],
    )
    is_less = t.b.emit("and", t.b.emit("le", ends[0], value), t.b.emit("lt", value, ends[1]))
    t.b.emit("check", is_less, attr=kinds.overflow_site(t))
    is_negative = t.b.emit("lt", value, const(I64, 0))
    return kinds.number(t.b.emit("neg", t.b.cast(is_negative, I64)), WEAK_INT)


def _long_remainder(t: Tracer, dividend: int, divisor: Any) -> Any:
    shifts = range(0, dividend.bit_length(), _PIECE_BITS)
    rest = binary(t, operator.mod, dividend >> shifts[-1], divisor)
    for shift in reversed(shifts[:-1]):
        t.spend()
        rest = binary(t, operator.mul, rest, 2**_PIECE_BITS)
        rest = binary(t, operator.add, rest, (dividend >> shift) % 2**_PIECE_BITS)
        rest = binary(t, operator.mod, rest, divisor)
    return rest


def _prefer_constants(t: Tracer, *operands: Any) -> None:
    """Unroll a loop if an operand has over 64 bits, so that Python itself may do the work."""
    if any(isinstance(x, int) and x.bit_length() > 64 for x in operands):
        for trial in reversed(t.trials):
            if trial.can_unroll:
                raise NeedsUnrolling(trial)
