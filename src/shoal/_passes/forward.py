"""Spares the loads of local elements that are at hand, and the stores that nothing can read."""

from collections import defaultdict

from shoal._ir.builder import implies
from shoal._ir.linear import difference
from shoal._ir.nodes import TRUE, Loop, Value, loops, values
from shoal._ir.ops import LOCAL_OPS
from shoal._ir.program import Function, Local
from shoal._passes.rewriter import Rewriter

# Of each array. Remembering more would take time, and keep too many values in registers.
_MOST_AT_HAND = 16

_Accesses = defaultdict[Local, dict[Value, Value]]  # the latest, by their offsets


def forward_elements(function: Function) -> Function:
    function = (forward := _Forward()).function(function)
    for block in (function.body, *(loop.body for loop in loops(function.body))):
        block[:] = [node for node in block if node not in forward.overwritten]
    return function


class _Forward(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.overwritten: set[Value] = set()
        self._at_hand, self._unread = _Accesses(dict), _Accesses(dict)

    def loop(self, old: Loop) -> None:
        at_hand, unread = self._at_hand, self._unread
        self._at_hand, self._unread = _Accesses(dict), _Accesses(dict)
        super().loop(old)
        for access in (value for value in values(old.body) if value.op in LOCAL_OPS):
            (at_hand if access.op == "store_local" else unread).pop(access.attr, None)
        self._at_hand, self._unread = at_hand, unread

    def value(self, old: Value, args: list[Value]) -> Value:
        if old.op not in LOCAL_OPS:
            return super().value(old, args)
        (offset, ok), at_hand, unread = args[:2], self._at_hand[old.attr], self._unread[old.attr]
        earlier = at_hand.get(offset)
        is_load = old.op == "load_local"
        if is_load and earlier and _covers(earlier.guard, earlier.args[1], self.b.guard, ok):
            return earlier.args[2] if earlier.op == "store_local" else earlier
        access = super().value(old, args)
        if access.op != old.op:  # no sample gets here
            return access
        last = None if is_load else unread.get(offset)
        if last and _covers(access.guard, ok, last.guard, last.args[1]):
            self.overwritten.add(last)
        outdated = unread if is_load else at_hand
        for place in [place for place in outdated if _may_meet(place, offset)]:
            del outdated[place]
        for known in (at_hand,) if is_load else (at_hand, unread):
            known[offset] = access
            if len(known) > _MOST_AT_HAND:
                del known[next(iter(known))]
        return access


def _covers(guard: Value, ok: Value, other_guard: Value, other_ok: Value) -> bool:
    """Whether one access is made wherever another is."""
    return implies(other_guard, guard) and ok in (TRUE, other_ok)


def _may_meet(a: Value, b: Value) -> bool:
    terms, constant = difference(a, b)
    return bool(terms) or not constant
