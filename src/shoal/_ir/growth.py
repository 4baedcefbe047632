"""Finds the Python ints that a loop keeps multiplying."""

from shoal._ir.nodes import Loop, Value, const
from shoal._ir.ops import is_pythons
from shoal._ir.types import I64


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
