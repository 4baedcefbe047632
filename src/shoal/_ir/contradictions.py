"""Finds guards that no sample can meet, such as `x < 0 and -x < 0`, from bounds on floats.

It reasons as if about real numbers, without NaN. So it is only for what is safe if it errs.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from shoal._ir.nodes import FALSE, Value

_DEPTH = 4


class _Less(NamedTuple):
    """The fact that `low < high`, or else that `low <= high`."""

    low: Value
    high: Value
    is_strict: bool


# A number, and an infinitesimal beside it for a bound that is not reached.
_Bound = tuple[float, int]


def is_contradictory(guard: Value) -> bool:
    facts = [*_facts(guard, True)]
    for low, high, is_strict in facts:
        if any((x.low, x.high) == (high, low) and (is_strict or x.is_strict) for x in facts):
            return True
        least, most = _bounds(low, facts, _DEPTH)[0], _bounds(high, facts, _DEPTH)[1]
        if least > most or (least == most and is_strict):
            return True
    return False


def _facts(guard: Value, holds: bool) -> Iterator[_Less]:
    pending, seen = [(guard, holds)], set()
    while pending:
        value, holds = claim = pending.pop()
        if claim in seen:
            continue
        seen.add(claim)
        if value.op == "not":
            pending.append((value.args[0], not holds))
        elif value.op == ("and" if holds else "or"):
            pending += ((arg, holds) for arg in value.args)
        elif value.op == "select" and holds and value.args[2] is FALSE:
            pending += ((arg, True) for arg in value.args[:2])
        elif value.op in ("lt", "le"):
            low, high = value.args[:: 1 if holds else -1]
            yield _Less(low, high, (value.op == "lt") == holds)


def _bounds(value: Value, facts: list[_Less], depth: int) -> tuple[_Bound, _Bound]:
    if value.op == "const":
        return (value.attr, 0), (value.attr, 0)
    least, most = _of_operation(value, facts, depth - 1) if depth else _ANY
    for low, high, is_strict in facts:
        if high is value and low.op == "const":
            least = max(least, (low.attr, is_strict))
        if low is value and high.op == "const":
            most = min(most, (high.attr, -is_strict))
    return least, most


_ANY = (-math.inf, 0), (math.inf, 0)


def _of_operation(value: Value, facts: list[_Less], depth: int) -> tuple[_Bound, _Bound]:
    if value.op not in ("neg", "abs", "add", "sub", "mul", "div"):
        return _ANY
    (least, most), *others = (_bounds(arg, facts, depth) for arg in value.args)
    if value.op == "neg":
        return _scaled(most, -1), _scaled(least, -1)
    if value.op == "abs":
        return (0, 0), max(most, _scaled(least, -1))
    low, high = others[0]
    if value.op == "sub":
        low, high = _scaled(high, -1), _scaled(low, -1)
    if value.op in ("add", "sub"):
        return (least[0] + low[0], least[1] or low[1]), (most[0] + high[0], most[1] or high[1])
    if value.op == "div" and least == most and least[0] > 0 and low[0] > 0:
        return (least[0] / high[0], -high[1]), (least[0] / low[0], -low[1])
    for (factor, same), ends in (((least, most), (low, high)), ((low, high), (least, most))):
        if value.op == "mul" and factor == same and factor[0]:
            first, second = sorted(_scaled(end, factor[0]) for end in ends)
            return first, second
    return _ANY


def _scaled(bound: _Bound, factor: float) -> _Bound:
    return bound[0] * factor, bound[1] if factor > 0 else -bound[1]
