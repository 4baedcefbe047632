"""Finds code in which a constant would give other types than a lifted float does."""

import math

from shoal._frontend.entry import Trace
from shoal._ir.nodes import Value, values
from shoal._ir.types import I64

_TO_PYTHONS_INT = frozenset(map(id, (int, round, math.floor, math.ceil, math.trunc)))


def follows_values(trace: Trace, first: int) -> bool:
    """Whether types may follow the values of the operands from `first` on.

    An integer that is a constant has no bounds, and a power of it may be a float. A branch on
    constants gives one side's type, and not one that holds both.
    """
    # The library's own integers, as in a draw, are the same either way.
    makes_ints = any(id(before) in _TO_PYTHONS_INT for _, before, _ in trace.watched)
    alone: set[Value] = set()  # which would be constants
    deciding: set[Value] = set()  # conditions that such a one is a part of
    picked: set[Value] = set()  # what follows from a choice between integers
    for value in values(trace.function.body):
        op, args = value.op, value.args
        varying = [x for x in args if x.op != "const"]
        is_lifted = op == "input" and value.attr.operand >= first
        if is_lifted or (varying and alone.issuperset(varying)):
            is_int, is_picked = value.type is I64, not picked.isdisjoint(args)
            if (is_int and op == "cast" and makes_ints) or (is_picked and op == "check"):
                return True
            if is_picked or (is_int and op in ("select", "cast") and len(varying) == 1):
                picked.add(value)
            alone.add(value)
            deciding.add(value)
        elif op in ("and", "or", "not") and not deciding.isdisjoint(args):
            deciding.add(value)
        if op == "select" and args[0] in deciding and any(map(_is_promoted, args[1:])):
            return True
    return False


def _is_promoted(value: Value) -> bool:
    if value.op != "cast":
        return False
    old, new = value.args[0].type.dtype, value.type.dtype
    return old.kind != new.kind or old.itemsize < new.itemsize
