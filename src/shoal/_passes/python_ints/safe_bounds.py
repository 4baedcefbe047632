"""Finds how small the integers before a loop must be for nothing in it to overflow.

A test in each pass would take as long as a pass of `total += i * i` does. So a light counting loop
has a copy without any, for the samples whose integers are that small.
"""

from collections.abc import Mapping
from typing import NamedTuple

from shoal._ir.analysis import cost, defined_in, free_values
from shoal._ir.nodes import Loop, Value, loops, values
from shoal._ir.ops import MEMORY_OPS
from shoal._ir.types import I64
from shoal._passes.python_ints.intervals import Interval, Intervals, limits_of
from shoal._passes.python_ints.needs import WORD

_SIZES = (30, 20, 14)
_MOST_COST = 150


class SafeBounds(NamedTuple):
    """Bounds on values from before a loop that rule out overflow, and the intervals under them."""

    bounds: dict[Value, Interval]
    intervals: Intervals


def safe_bounds_of(
    loop: Loop, intervals: Intervals, needs: Mapping[Value, int]
) -> SafeBounds | None:
    if cost(loop.body) > _MOST_COST or any(value.op in MEMORY_OPS for value in values(loop.body)):
        return None
    # The copy in the rare branch is never refilled, which would hurt a loop that does not count.
    if not any(limit.counts for _, limit in limits_of(loop)):
        return None
    given = {value: intervals[value] for value in free_values([loop]) if value.type.is_integer}
    large = [
        v for v in (*defined_in([loop]), *given) if intervals.is_oversized(v) and needs[v] > WORD
    ]
    sources = _sources(loop, large) if large else set()
    for bits in _SIZES if large else ():
        small = {v: given[v].within(Interval.of_bits(bits)) for v in given if v in sources}
        bounds = {v: bound for v, bound in small.items() if bound != given[v] and v.type is I64}
        within = Intervals([loop], {}, given | bounds)
        if not any(map(within.is_oversized, large)):
            return SafeBounds(bounds, within)
    return None


def _sources(loop: Loop, large: list[Value]) -> set[Value]:
    """The integers that the large ones, and the numbers of passes, are computed from."""
    inner, all_loops = defined_in([loop]), list(loops([loop]))
    owners = {v: c for each in all_loops for c in each.carried for v in (c.inside, c.result)}
    pending = [*large]
    for c, limit in (pair for each in all_loops for pair in limits_of(each)):
        pending += (c.inside, limit.value)
    found: set[Value] = set()
    while pending:
        if (value := pending.pop()) not in found and value.type.is_integer:
            found.add(value)
            if value in owners:
                pending += (owners[value].initial, owners[value].next)
            elif value in inner and not value.op.startswith("load"):
                pending += value.args
    return found
