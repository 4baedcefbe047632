"""Keeps Python's integers from wrapping unseen, where that is likely and costs little.

Sums and products still wrap on their way to a mask, which is what a hash needs. But one that
becomes a float has its true size, and one that a loop feeds back into itself is checked.
"""

from shoal._frontend.tracer import IntegerOp, Tracer
from shoal._ir.nodes import Loop, Value, const
from shoal._ir.types import F64, I64, Type

# What a run-time integer is taken to need: a square then counts as safe, and a cube does not.
_USUAL_BITS = 22
_MESSAGE = (
    "an integer that grows in a loop has outgrown 64 bits. Start it as a float, or as an "
    "np.int64 if it is meant to wrap"
)


def note(t: Tracer, op: str, a: Value, b: Value, result: Value) -> None:
    """Remember how Python's integers gave `result`, and check it if it is known to grow."""
    if result.op == "const" or result in (a, b):
        return
    if t.in_builtin and t.frames[-1].name != "prod":
        return
    place = (op, *((id(frame.source), frame.line) for frame in t.frames))
    t.integer_ops[result] = IntegerOp(op, a, b, _result_bits(t, op, a, b), place)
    if place in t.growing:
        estimate = _in_floats(t, op, t.b.cast(a, F64), t.b.cast(b, F64))
        t.check(_agree(t, estimate, result), "OverflowError", _MESSAGE)
        t.integer_ops[result] = t.integer_ops[result]._replace(bits=_USUAL_BITS)


def _agree(t: Tracer, estimate: Value, result: Value) -> Value:
    """After a wrap the result is off by 2**64 at least, which no rounding can hide."""
    error = t.b.emit("abs", t.b.emit("sub", estimate, t.b.cast(result, F64)))
    return t.b.emit("lt", error, const(F64, 2.0**63))


def _bits(t: Tracer, value: Value) -> int:
    if value.op == "const":
        return int(abs(value.attr) - 1).bit_length() if value.attr else 0
    return t.integer_ops[value].bits if value in t.integer_ops else _USUAL_BITS


def _result_bits(t: Tracer, op: str, a: Value, b: Value) -> int:
    if op == "mul":
        return _bits(t, a) + _bits(t, b)
    if op == "shl":
        return _bits(t, a) + b.attr if b.op == "const" else 64
    if op == "pow":
        return 64 if _bits(t, a) else 0
    return max(_bits(t, a), _bits(t, b))


def _in_floats(t: Tracer, op: str, a: Value, b: Value) -> Value:
    if op != "shl":
        return t.b.emit(op, a, b)
    # A finite factor, so that a shifted zero stays zero.
    most = const(F64, 1023)
    count = t.b.emit("select", t.b.emit("lt", b, most), b, most)
    return t.b.emit("mul", a, t.b.emit("exp2", count))


def to_float(t: Tracer, value: Value, type: Type) -> Value:
    """A Python integer as a float, computed again in floats if it may have wrapped."""
    found: dict[Value, Value] = {}

    def true_size(value: Value) -> Value:
        if value not in found:
            found[value] = t.b.cast(value, F64)
            if (made := t.integer_ops.get(value)) and made.bits > 63:
                estimate = _in_floats(t, made.op, true_size(made.a), true_size(made.b))
                found[value] = t.b.emit(
                    "select", _agree(t, estimate, value), found[value], estimate
                )
        return found[value]

    return t.b.cast(true_size(value) if _bits(t, value) > 63 else value, type)


def growing(t: Tracer, loop: Loop) -> list[Value]:
    """The operations by which a loop's variables can grow geometrically."""
    following = {c.inside: c.next for c in loop.carried if c.inside.type is I64}

    def sources(value: Value) -> tuple[Value, ...]:
        if made := t.integer_ops.get(value):
            return made.a, made.b
        if value in following:
            return (following[value],)
        return value.args[1:] if value.op == "select" else value.args if value.op == "neg" else ()

    def reach(*starts: Value) -> set[Value]:
        pending, seen = list(starts), set[Value]()
        while pending:
            if (value := pending.pop()) not in seen:
                seen.add(value)
                pending += sources(value)
        return seen

    def grows(value: Value, made: IntegerOp) -> bool:
        if made.op in ("add", "sub"):
            return made.op == "add" and all(value in reach(x) for x in (made.b, made.a))
        is_sign = made.op == "mul" and not (_bits(t, made.a) and _bits(t, made.b))
        return not is_sign and value in reach(made.a, made.b)

    return [v for v in reach(*following) if v in t.integer_ops and grows(v, t.integer_ops[v])]


def is_constant_when_unrolled(t: Tracer, loop: Loop, values: list[Value]) -> bool:
    """Whether these values come from nothing but constants and the loop's own variables."""
    carried = {c.inside: c for c in loop.carried}
    pending, seen = list(values), set[Value]()
    while pending:
        if (value := pending.pop()) in seen or value.op == "const":
            continue
        seen.add(value)
        if value in carried:
            pending += (carried[value].initial, carried[value].next)
        elif made := t.integer_ops.get(value):
            pending += (made.a, made.b)
        elif value.op in ("add", "sub", "mul", "neg"):
            pending += value.args
        else:
            return False
    return True
