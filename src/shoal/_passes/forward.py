"""Forwards local elements from earlier loads and stores, and drops stores that nothing reads."""

from collections import defaultdict

from shoal._ir.builder import implies
from shoal._ir.linear import difference
from shoal._ir.nodes import TRUE, Loop, Value, loops, values
from shoal._ir.ops import LOCAL_OPS
from shoal._ir.program import Function, Local
from shoal._passes.rewriter import Rewriter

# How many accesses to each array are remembered. More would take time, and keep too many values in
# registers.
_MOST_AT_HAND = 16


class _Latest:
    """An array's latest accesses, by their offsets.

    Those at constant places are all kept until a loop comes. Code that names each element, such as
    a network of reactions, then loads and stores it once.
    """

    def __init__(self) -> None:
        self._fixed: dict[Value, Value] = {}
        self._moving: dict[Value, Value] = {}

    def at(self, offset: Value) -> Value | None:
        return self._fixed.get(offset) or self._moving.get(offset)

    def note(self, access: Value) -> None:
        offset = access.args[0]
        (self._fixed if offset.op == "const" else self._moving)[offset] = access
        self._moving = _newest(self._moving)

    def forget_what_may_meet(self, offset: Value) -> None:
        self._moving = {at: x for at, x in self._moving.items() if not _may_meet(at, offset)}
        if offset.op == "const":
            self._fixed.pop(offset, None)
        else:
            self._fixed.clear()

    def forget_older(self) -> None:
        self._fixed = _newest(self._fixed)


_Accesses = defaultdict[Local, _Latest]


def forward_elements(function: Function) -> Function:
    function = (forward := _Forward()).function(function)
    for block in (function.body, *(loop.body for loop in loops(function.body))):
        block[:] = [node for node in block if node not in forward.overwritten]
    return function


class _Forward(Rewriter):
    """The rewriter that replaces redundant loads, and collects the `overwritten` stores."""

    def __init__(self) -> None:
        super().__init__()
        self.overwritten: set[Value] = set()
        self._at_hand, self._unread = _Accesses(_Latest), _Accesses(_Latest)

    def loop(self, old: Loop) -> None:
        at_hand, unread = self._at_hand, self._unread
        self._at_hand, self._unread = _Accesses(_Latest), _Accesses(_Latest)
        super().loop(old)
        for access in (value for value in values(old.body) if value.op in LOCAL_OPS):
            (at_hand if access.op == "store_local" else unread).pop(access.attr, None)
        for latest in at_hand.values():
            latest.forget_older()
        self._at_hand, self._unread = at_hand, unread

    def value(self, old: Value, args: list[Value]) -> Value:
        if old.op not in LOCAL_OPS:
            return super().value(old, args)
        (offset, ok), at_hand, unread = args[:2], self._at_hand[old.attr], self._unread[old.attr]
        earlier = at_hand.at(offset)
        is_load = old.op == "load_local"
        if is_load and earlier and _covers(earlier.guard, earlier.args[1], self.b.guard, ok):
            return earlier.args[2] if earlier.op == "store_local" else earlier
        access = super().value(old, args)
        if access.op != old.op:  # no sample gets here
            return access
        last = None if is_load else unread.at(offset)
        if last and _covers(access.guard, ok, last.guard, last.args[1]):
            self.overwritten.add(last)
        (unread if is_load else at_hand).forget_what_may_meet(offset)
        for latest in (at_hand,) if is_load else (at_hand, unread):
            latest.note(access)
        return access


def _newest(accesses: dict[Value, Value]) -> dict[Value, Value]:
    return dict(list(accesses.items())[-_MOST_AT_HAND:])


def _covers(guard: Value, ok: Value, other_guard: Value, other_ok: Value) -> bool:
    """Whether the first access is made wherever the other is, given the guard and `ok` of each."""
    return implies(other_guard, guard) and ok in (TRUE, other_ok)


def _may_meet(a: Value, b: Value) -> bool:
    terms, constant = difference(a, b)
    return bool(terms) or not constant
