"""Takes out of a loop's passes the work that matters only to the last.

The front end selects every variable where a `break` or a `return` meets the end of the pass. But
the next pass needs only what a variable is if the loop goes on, and what it is on leaving can often
be worked out afterwards, from a counter and a flag.
"""

from collections import Counter

from shoal._ir.analysis import defined_in, use_counts
from shoal._ir.nodes import FALSE, TRUE, Carried, Loop, Value, const, loops
from shoal._ir.ops import OPS
from shoal._ir.program import Function
from shoal._ir.types import BOOL
from shoal._passes.conditions import chosen, in_a_pass
from shoal._passes.rewriter import Rewriter

# How many operations deep a result is worked out again after its loop.
_DEPTH = 4


def lighten_exits(function: Function) -> Function:
    if not any(loops(function.body)):
        return function
    return _Lighten(use_counts(function.body, function.results)).function(function)


class _Ending:
    """What is known, after a loop, about the values of its last pass.

    `onward` maps each variable to the value that it would start another pass with. A variable is
    `steady` if that value never changes, one of the `counters` if it changes by a constant, and
    otherwise `plain`. `at_hand` has the values of the last pass that leave the loop anyway.
    """

    def __init__(self, loop: Loop, uses: Counter[Value]) -> None:
        going_on = in_a_pass(loop, TRUE)
        self.outcomes, self.inner = in_a_pass(loop, FALSE), defined_in([loop])
        self.onward = {c: chosen(c.next, going_on) for c in loop.carried}
        self.steady = {c.inside: c for c, v in self.onward.items() if v in (c.inside, c.initial)}
        self.counters = {c.inside: c for c, v in self.onward.items() if _is_stride(v, c.inside)}
        self.plain = [
            c
            for c in loop.carried
            if uses[c.inside] and c.inside not in self.steady and c.inside not in self.counters
        ]
        self.at_hand = {c.next: c for c in self.plain if uses[c.result]}
        self.at_hand |= {self.onward[c]: c for c in self.counters.values()}

    def needs(self, value: Value, depth: int = _DEPTH) -> set[Value]:
        """The values that the loop must hand over for this one to be worked out after it."""
        value = chosen(value, self.outcomes)
        sources = (self.at_hand, self.steady, self.counters)
        if value not in self.inner or any(value in source for source in sources):
            return set()
        if not depth or not value.args or OPS[value.op].cost > 1 or OPS[value.op].ordered:
            return {value}
        parts = {part for arg in value.args for part in self.needs(arg, depth - 1)}
        numbers = sum(part.type is not BOOL for part in parts)
        if value.type is BOOL:
            is_lighter = not numbers and len(parts) <= 1
        else:
            is_lighter = numbers <= (value.op == "select")
        return parts if is_lighter else {value}


def _is_stride(value: Value, inside: Value) -> bool:
    is_sum = value.op in ("add", "sub") and value.type.is_integer
    return is_sum and value.args[0] is inside and value.args[1].op == "const"


class _Lighten(Rewriter):
    """The rewriter that simplifies a loop's selects, and computes results after the loop."""

    def __init__(self, uses: Counter[Value]) -> None:
        super().__init__()
        self._uses = uses

    def value(self, old: Value, args: list[Value]) -> Value:
        if old.op != "select":
            return super().value(old, args)
        b, (condition, *arms) = self.b, args

        def picks(condition: Value, at: int) -> Value:
            return b.emit("not", condition) if at else condition

        for at, (arm, other) in enumerate((arms, arms[::-1])):
            # Written as `and` or `or`, the select no longer hides a counter's test.
            if arm is TRUE:
                return b.emit("or", picks(condition, at), other)
            if arm is FALSE:
                return b.emit("and", picks(condition, 1 - at), other)
        for at, (arm, other) in enumerate((arms, arms[::-1])):
            # Two ways past an assignment, such as a `break` and a `continue`, share a select.
            if other.op == "select" and arm in other.args[1:] and self._uses[old.args[2 - at]] == 1:
                inner = other.args[1:].index(arm)
                assigns = b.emit("and", picks(condition, 1 - at), picks(other.args[0], 1 - inner))
                return b.emit("select", assigns, other.args[2 - inner], arm)
        return super().value(old, args)

    def loop(self, old: Loop) -> None:
        b, ending = self.b, _Ending(old, self._uses)
        if b.guard is FALSE:
            return super().loop(old)
        loop = self.open_loop(old)
        variables = dict(zip(old.carried, loop.carried, strict=True))
        self.copies.update((v, self.new(c.initial)) for v, c in ending.steady.items())
        with b.inside(loop):
            # Advancing a counter in every pass, even the last, costs less than guarding it.
            for c in ending.counters.values():
                stride = ending.onward[c]
                variables[c].next = b.emit(stride.op, *self.all_new(stride.args))
            self.block(old.body)
        loop.again = self.new(old.again)
        b.add(loop)

        handed: dict[Value, Value] = {}
        for c, new in variables.items():
            self.copies[c.result] = new.result
            if c.inside not in ending.counters:
                new.next = self.new(c.next if self._uses[c.result] else ending.onward[c])
        for c, new in variables.items():
            if not self._uses[c.result] or c in ending.plain or ending.at_hand.get(c.next) is c:
                continue
            if c.inside not in ending.counters and ending.needs(c.next) == {c.next}:
                handed.setdefault(c.next, new.result)
                continue
            last = self._afterwards(c.next, ending, variables, handed, loop)
            with b.under(TRUE):
                self.copies[c.result] = b.emit("select", loop.enter, last, new.initial)
        return None

    def _afterwards(
        self,
        root: Value,
        ending: _Ending,
        variables: dict[Carried, Carried],
        handed: dict[Value, Value],
        loop: Loop,
    ) -> Value:
        def last(value: Value, depth: int) -> Value:
            value = chosen(value, ending.outcomes)
            if value not in ending.inner or value in ending.steady:
                return self.new(value)
            if value in ending.at_hand:
                return variables[ending.at_hand[value]].result
            if c := ending.counters.get(value):
                stride = ending.onward[c]
                undoing = "sub" if stride.op == "add" else "add"
                return self.b.emit(undoing, variables[c].result, stride.args[1])
            if value not in handed and ending.needs(value, depth) == {value}:
                loop.carried.append(Carried.starting_at(const(value.type, 0)))
                loop.carried[-1].next, handed[value] = self.new(value), loop.carried[-1].result
            if value in handed:
                return handed[value]
            return self.value(value, [last(arg, depth - 1) for arg in value.args])

        return last(root, _DEPTH)
