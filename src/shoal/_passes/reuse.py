"""Hands the next pass of a loop what this one has worked out already.

The test of a `while` stands at the end of a pass. So in `while x * x < 4: x = x * x + c`, one pass
squares the new `x` for the test, and the next would square it again. In `while table[i] > 0`, the
next would check the index and load the element again.
"""

from shoal._ir.analysis import defined_in
from shoal._ir.builder import implies
from shoal._ir.nodes import FALSE, TRUE, Carried, Loop, Value, loops
from shoal._ir.ops import OPS
from shoal._ir.program import Function
from shoal._ir.types import BOOL
from shoal._passes.conditions import Outcomes, chosen, following_from, in_a_pass
from shoal._passes.rewriter import Rewriter


def reuse_across_passes(function: Function) -> Function:
    repeats = {loop: _repeats(loop) for loop in loops(function.body)}
    if not any(v.type is BOOL or _is_worth_keeping(v) for found in repeats.values() for v in found):
        return function
    return _Reuse(repeats).function(function)


def _is_worth_keeping(value: Value) -> bool:
    """Arithmetic on integers costs less than a variable of the loop, and `ranges` can follow it."""
    return value.type.kind == "f" or value.op == "load"


def _repeats(loop: Loop) -> dict[Value, Value]:
    """Map each value that the pass before has computed too to that value, or its known outcome."""
    going_on, inner = in_a_pass(loop, TRUE), defined_in([loop])
    checks = (node for node in loop.body if isinstance(node, Value) and node.op == "check")
    # A sample that fails a check makes no further pass.
    passed = {check.args[0]: TRUE for check in checks if going_on.get(check.guard) is TRUE}
    pure = [node for node in loop.body if isinstance(node, Value) and not OPS[node.op].ordered]
    computed = {(v.op, v.type, v.args, v.attr): v for v in pure if going_on.get(v.guard) is TRUE}
    earlier, repeats = {c.inside: chosen(c.next, going_on) for c in loop.carried}, {}
    for value in pure:
        if value.guard is TRUE and all(arg in earlier or arg not in inner for arg in value.args):
            args = tuple(earlier.get(arg, arg) for arg in value.args)
            repeat = computed.get((value.op, value.type, args, value.attr))
            if repeat and repeat is not value:
                earlier[value] = repeat
                repeats[value] = going_on.get(repeat, passed.get(repeat, repeat))
    return repeats


class _Reuse(Rewriter):
    """The rewriter that computes such values once before the loop, and then carries them."""

    def __init__(self, repeats: dict[Loop, dict[Value, Value]]) -> None:
        super().__init__()
        self._repeats, self._reused = repeats, dict[Value, Value]()
        # The guard and condition of each check so far in this pass.
        self._checks: list[tuple[Value, Value]] = []

    def value(self, old: Value, args: list[Value]) -> Value:
        if old.op == "check":
            self._checks.append((self.b.guard, args[0]))
        return self._reused.get(old) or super().value(old, args)

    def loop(self, old: Loop) -> None:
        repeats, entering = self._repeats[old], following_from(self.b.guard, TRUE)
        outer, self._checks = self._checks, []
        entering |= {test: TRUE for guard, test in outer if implies(self.b.guard, guard)}
        self.copies.update((c.inside, self.new(c.initial)) for c in old.carried)
        for value in repeats:
            self.copies[value] = super().value(value, self.all_new(value.args))
        kept = self._keep(repeats, entering)
        loop = self.open_loop(old)
        with self.b.inside(loop):
            self.block(old.body)
        loop.again = self.new(old.again)
        self.close_loop(old, loop)
        self._checks = outer
        for repeat, carried in kept:
            carried.next = self.new(repeat)
            loop.carried.append(carried)

    def _keep(self, repeats: dict[Value, Value], entering: Outcomes) -> list[tuple[Value, Carried]]:
        kept = []
        for value, repeat in repeats.items():
            first = self.new(value)
            if _is_worth_keeping(value):
                kept.append((repeat, carried := Carried.starting_at(first)))
                self._reused[value] = carried.inside
            elif value.type is BOOL and repeat in (TRUE, FALSE) and entering.get(first) is repeat:
                self._reused[value] = repeat
        return kept
