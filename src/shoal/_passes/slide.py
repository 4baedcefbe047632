"""Hands the next pass of a loop the local elements that this one has loaded or stored.

A stencil then loads each element once, and a recurrence does not wait for memory.
"""

from shoal._ir.analysis import defined_in
from shoal._ir.counting import counting_of
from shoal._ir.linear import Form, linear_form
from shoal._ir.nodes import FALSE, TRUE, Carried, Loop, Value, const, loops, values
from shoal._ir.ops import LOCAL_OPS
from shoal._ir.program import Function
from shoal._ir.types import I64
from shoal._passes.rewriter import Rewriter

# Each element that is handed on takes a register for all of the loop.
_MOST_HANDED_ON = 12


def slide_elements(function: Function) -> Function:
    return _Slide().function(function)


class _Slide(Rewriter):
    """The rewriter that turns such loads into variables of the loop."""

    def __init__(self) -> None:
        super().__init__()
        self._handed: dict[Value, Carried] = {}

    def value(self, old: Value, args: list[Value]) -> Value:
        return self._handed[old].inside if old in self._handed else super().value(old, args)

    def loop(self, old: Loop) -> None:
        sources = _sources(old) if self.b.guard is not FALSE else {}
        self.copies.update((c.inside, self.new(c.initial)) for c in old.carried)
        for load in sources:
            offset = self._sum(linear_form((load.args[0], 1)))
            self._handed[load] = Carried.starting_at(
                super().value(load, [offset, self.new(load.args[1])])
            )
        loop = self.open_loop(old)
        with self.b.inside(loop):
            self.block(old.body)
        loop.again = self.new(old.again)
        self.close_loop(old, loop)
        for load, source in sources.items():
            self._handed[load].next = self.new(source.args[2] if source.args[2:] else source)
            loop.carried.append(self._handed[load])

    def _sum(self, form: Form) -> Value:
        total = const(I64, form[1])
        for value, factor in form[0].items():
            total = self.b.emit(
                "add", total, self.b.emit("mul", self.new(value), const(I64, factor))
            )
        return total


def _sources(loop: Loop) -> dict[Value, Value]:
    """For some loads, the access of the pass before that was the last at the same place."""
    counting = counting_of(loop)
    if not counting or any(loops(loop.body)) or any(v.op == "check" for v in values(loop.body)):
        return {}
    counter, inner = counting.counter.inside, defined_in([loop])
    accesses = [value for value in values(loop.body) if value.op in LOCAL_OPS]
    forms = {access: linear_form((access.args[0], 1)) for access in accesses}

    def is_regular(access: Value) -> bool:
        others = (*(value for value in forms[access][0] if value is not counter), access.args[1])
        return access.guard is TRUE and inner.isdisjoint(others)

    def latest(load: Value, earlier: list[Value], passes: int) -> Value | None:
        """The last access that touched, or may have written, what `load` reads `passes` later."""
        terms, place = forms[load][0], forms[load][1] + passes * forms[load][0].get(counter, 0)
        for access in reversed([each for each in earlier if each.attr == load.attr]):
            may_write = access.op == "store_local" and forms[access][0] != terms
            if may_write or forms[access] == (terms, place):
                return access
        return None

    found = {}
    for at, load in enumerate(accesses):
        if load.op == "load_local" and is_regular(load) and not latest(load, accesses[:at], 0):
            source = latest(load, accesses, 1)
            is_sure = source and is_regular(source) and source.args[1] in (TRUE, load.args[1])
            if source and is_sure and forms[source][0] == forms[load][0]:
                found[load] = source
    return dict(list(found.items())[:_MOST_HANDED_ON])
