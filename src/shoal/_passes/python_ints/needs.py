"""How much of each integer's true value is needed: some low bits, its size too, or all of it."""

from collections import defaultdict
from collections.abc import Iterator

from shoal._ir.nodes import Value, loops, operands, values, walk
from shoal._ir.ops import COMPARISONS, OF_WHOLE_VALUE, is_pythons
from shoal._ir.program import Function
from shoal._ir.types import I64
from shoal._passes.python_ints.intervals import Intervals

# A need of up to 64 is a number of low bits, which wrapping leaves right.
WORD, SIZE, ALL = 64, 65, 66
BITWISE = ("and", "or", "xor", "not")


def needs_of(function: Function, intervals: Intervals) -> dict[Value, int]:
    variables = {
        v: c for loop in loops(function.body) for c in loop.carried for v in (c.inside, c.result)
    }
    needs: dict[Value, int] = defaultdict(int)
    pending = [(result, ALL) for result in function.results]
    sharing: dict[Value, list[Value]] = defaultdict(list)
    for value in values(function.body):
        if value.op == "size_of":
            sharing[value.args[1]].append(value.args[0])
        elif value.type is not I64 or value.op.startswith("load"):
            pending += of_operands(value, ALL, intervals)
    while pending:
        value, need = pending.pop()
        if value.type is not I64 or need <= needs[value]:
            continue
        needs[value] = need
        pending += ((each, min(need, SIZE)) for each in sharing.get(value, ()))
        if c := variables.get(value):
            # What is needed only after the loop can wait for its test until then.
            passed = min(need, SIZE) if value is c.result else need
            pending += ((each, passed) for each in (c.initial, c.next, c.inside))
        else:
            pending += of_operands(value, need, intervals)
    return needs


def finite_floats(function: Function, intervals: Intervals) -> set[Value]:
    """The values that must be finite: all but mere divisors of something small.

    In 1 / 2**k, an infinite divisor gives the right result, zero.
    """
    used = set(function.results)
    for node in walk(function.body):
        if isinstance(node, Value) and node.op == "div":
            dividend = node.args[0]
            is_large = is_to_float(dividend) and intervals.is_oversized(dividend.args[0])
            used.update(node.args if is_large else [dividend])
        else:
            used.update(operands(node))
    return used


def is_to_float(value: Value) -> bool:
    return value.op == "cast" and value.type.kind == "f"


def of_operands(value: Value, need: int, intervals: Intervals) -> Iterator[tuple[Value, int]]:
    """How much of each operand is needed, if `need` of the result is."""
    op, args = value.op, value.args
    first = rest = ALL
    if op in COMPARISONS or is_to_float(value):
        first = rest = SIZE
    elif op in ("size_of", "rejoined"):
        first = rest = min(need, SIZE)
    elif value.type is not I64:
        wraps = op == "cast" and value.type.is_integer and value.attr != OF_WHOLE_VALUE
        first = value.type.bits if wraps else ALL
    elif op == "and":
        masks = [intervals[arg].bits for arg in args if intervals[arg].is_unsigned]
        first = rest = min([ALL if need > WORD else need, *masks])
    elif op in BITWISE:
        first = rest = ALL if need > WORD else need
    elif op in ("add", "sub", "mul", "neg", "shl", "power"):
        first = need if is_pythons(value) or need <= WORD else ALL
        rest = ALL if op == "shl" else first
    elif op == "select":
        first = rest = need
    elif op == "abs":
        first = max(need, SIZE) if is_pythons(value) else ALL
    elif op == "shr":
        reach = need + max(intervals[args[1]].high, 0)
        first = reach if reach <= WORD else ALL
    for at, arg in enumerate(args):
        # The operands of a power are its low bits, its base and its exponent.
        yield arg, (min(need, WORD), first, ALL)[at] if op == "power" else rest if at else first
