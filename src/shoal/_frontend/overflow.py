"""Arithmetic on Python's ints, marked in the IR so that a pass can keep it from wrapping."""

import operator
from typing import Any

from shoal._frontend import kinds, scalars
from shoal._frontend.kinds import WEAK_INT
from shoal._frontend.library import arithmetic
from shoal._frontend.scalars import Operator
from shoal._frontend.tracer import NeedsUnrolling, Tracer
from shoal._frontend.values import Number
from shoal._ir.nodes import Loop, Value, const
from shoal._ir.ops import is_pythons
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
    """With a loop's counter a constant, Python itself works with numbers of any size."""
    if any(isinstance(x, int) and x.bit_length() > 64 for x in operands):
        for trial in reversed(t.trials):
            if trial.can_unroll:
                raise NeedsUnrolling(trial)


def growing(loop: Loop) -> list[Value]:
    """The operations by which a loop's variables can grow geometrically."""
    following = {c.inside: c.next for c in loop.carried if c.inside.type is I64}

    def sources(value: Value) -> tuple[Value, ...]:
        if value in following:
            return (following[value],)
        if value.op in ("select", "power"):
            return value.args[1:]
        return value.args if is_pythons(value) and value.op not in ("rem", "quot", "shr") else ()

    def reach(*starts: Value) -> set[Value]:
        pending, seen = list(starts), set[Value]()
        while pending:
            if (value := pending.pop()) not in seen:
                seen.add(value)
                pending += sources(value)
        return seen

    def grows(value: Value) -> bool:
        if value.op == "add":
            return all(value in reach(x) for x in value.args[::-1])
        is_sign = value.op == "mul" and const(I64, -1) in value.args
        return value.op in ("mul", "shl", "power") and not is_sign and value in reach(*value.args)

    return [value for value in reach(*following) if is_pythons(value) and grows(value)]


def is_constant_when_unrolled(loop: Loop, values: list[Value]) -> bool:
    """Whether these values come from nothing but constants and the loop's own variables."""
    carried = {c.inside: c for c in loop.carried}
    pending, seen = list(values), set[Value]()
    while pending:
        if (value := pending.pop()) in seen or value.op == "const":
            continue
        seen.add(value)
        if value in carried:
            pending += (carried[value].initial, carried[value].next)
        elif is_pythons(value) or value.op in ("add", "sub", "mul", "neg"):
            pending += value.args[value.op == "power" :]
        else:
            return False
    return True
