"""Finds the light loops over rows whose passes do not depend on one another."""

from typing import NamedTuple

from shoal._ir.analysis import cost, defined_in, is_in_row, is_one_more, use_counts
from shoal._ir.nodes import Loop, Value, loops, operands, values
from shoal._ir.ops import LOCAL_OPS, MEMORY_OPS
from shoal._ir.types import BOOL, I64, U64

_COSTLY_PASS = 96  # beside a costlier pass, the tiles cost little
# More arithmetic than this would waste too many lanes on a few passes.
_LIGHT_WORK, _FEW_PASSES = 8, 16
# Elements; in so short a row, samples that leave early do not wait long for the others.
_SHORT_ROW = 32
# Elements that tiles hold, and an inner loop need not fetch again.
_HELD_BY_TILES = 256


class Map(NamedTuple):
    """The body of a loop whose passes are independent, sorted into parts.

    The `rising` values grow by one a pass, and the `limits` compare one of them with a bound. The
    `final` limit does nothing but end the loop. `test` works out whether the loop goes on, and
    touches no memory but to read rows. `work` is the rest.
    """

    rising: list[Value]
    limits: list[Value]
    final: Value | None
    test: list[Value]
    work: list[Value]
    is_even: bool  # whether it counts to a bound that all samples share
    # The fewest passes, or if uneven the shortest row, for which this beats tiles.
    fewest: int


def map_of(loop: Loop, varying: set[Value], is_nested: bool) -> Map | None:
    is_local = any(value.op in LOCAL_OPS for value in values(loop.body))
    if is_local or any(loops(loop.body)) or cost(loop.body) > _COSTLY_PASS:
        return None
    body, uses, again = list(values(loop.body)), use_counts([loop]), loop.again
    counters = [c for c in loop.carried if uses[c.inside]]
    if not all(is_one_more(c.next, c.inside) for c in counters):
        return None
    inner, deciding = defined_in([loop]), {again}
    for value in reversed(body):
        deciding.update(operands(value) if value in deciding else ())
    rising, limits, test, work = [c.inside for c in counters], [], list[Value](), list[Value]()
    for value in body:
        own = [arg for arg in value.args if arg in inner]
        follows = len(own) == 1 and own[0] in rising
        leads = follows and own[0] is value.args[0]
        is_shift = value.op == "sub" or (value.op == "cast" and value.type in (I64, U64))
        if (follows and value.op in ("add", "in_row")) or (leads and is_shift):
            rising.append(value)
        elif leads and value.op == "lt" and (value in deciding or own[0].type is U64):
            limits.append(value)  # a bounds check too is likely to hold until the end
        else:
            (test if value in deciding else work).append(value)
    accesses = [value for value in body if value.op in MEMORY_OPS]

    def is_independent(access: Value) -> bool:
        offset, fellows = access.args[0], [a for a in accesses if a.attr == access.attr]
        is_along = is_in_row(access) and offset in rising
        if access.op == "store":
            return is_along and all(a.args[0].args[1] is offset.args[1] for a in fellows)
        if access in test:
            return is_along and all(a.op != "store" for a in fellows[: fellows.index(access)])
        is_fixed = inner.isdisjoint(offset.args if is_in_row(access) else (offset,))
        is_gathered_anyway = access.op == "load" and offset in varying
        return "load" in access.op and (offset in rising or is_fixed or is_gathered_anyway)

    rows = {access.attr for access in accesses if is_in_row(access)}
    if not rows or not all(map(is_independent, accesses)):
        return None
    ends = (again, *again.args) if again.op == "and" else (again,)
    final = next((v for v in ends if v in limits and uses[v] == uses[again] == 1), None)
    is_even = loop.counts and final is not None and varying.isdisjoint(final.args)
    effort = cost([v for v in (*test, *work) if v not in accesses and v.type is not BOOL])
    if not is_even and (is_nested or effort > _LIGHT_WORK):
        return None
    few = _FEW_PASSES * (effort > _LIGHT_WORK) if is_even else _SHORT_ROW
    fewest = _HELD_BY_TILES // len(rows) if is_nested else few
    return Map(rising, limits, final, test, work, is_even, fewest)
