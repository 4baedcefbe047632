"""Removes the tests of flags that every pass of a loop restores, or turns over.

A random stream has such flags for its spare word and its spare normal. Left in, they put lanes
that started at different times out of step, so that each pass pays for both sides of the test.
"""

from shoal._ir.analysis import cost
from shoal._ir.nodes import FALSE, TRUE, Block, Loop, Value, loops, values
from shoal._ir.types import BOOL
from shoal._passes.rewriter import Rewriter

# What some booleans are known to be: `TRUE` or `FALSE`.
Facts = dict[Value, Value]

# Doubling a larger body would cost more in compiling than its tests do in running.
_MAX_COST = 2000


def settle_phases(block: Block, root: Value) -> tuple[Block, Value]:
    if not any(map(_phases, loops(block))):
        return block, root
    rewriter = _Unroll()
    rewriter.block(block)
    return rewriter.b.block, rewriter.new(root)


def _phases(loop: Loop) -> list[Facts]:
    """The flags at the top of each pass of their period, which is 1 or 2. Empty if none repeat."""
    first = {c.inside: c.initial for c in loop.carried if c.initial in (TRUE, FALSE)}
    may_double = cost(loop.body) <= _MAX_COST and not any(loops(loop.body))
    while first:
        second = _following(loop, first)
        third = _following(loop, second) if may_double else second
        lost = {flag for flag in first if flag not in second or third.get(flag) is not first[flag]}
        if not lost:
            return [first] if second == first else [first, second]
        first = {flag: value for flag, value in first.items() if flag not in lost}
    return []


def _following(loop: Loop, flags: Facts) -> Facts:
    """What is known of the flags at the top of the next pass."""
    facts = _going_on(loop, flags)
    return {c.inside: facts[c.next] for c in loop.carried if c.inside in flags and c.next in facts}


def _going_on(loop: Loop, flags: Facts) -> Facts:
    """What holds in a pass that starts with these flags and is not the last."""
    facts, pending = {TRUE: TRUE, FALSE: FALSE, **flags}, [(loop.again, TRUE)]
    while pending:
        value, outcome = pending.pop()
        if value not in facts:
            facts[value] = outcome
            pending += _required(value, outcome)
    for value in values(loop.body):
        if value.type is BOOL and (found := _outcome(value.op, *map(facts.get, value.args))):
            facts.setdefault(value, found)
    return facts


def _opposite(outcome: Value) -> Value:
    return FALSE if outcome is TRUE else TRUE


def _required(value: Value, outcome: Value) -> list[tuple[Value, Value]]:
    """What its operands must be for a boolean to have this outcome."""
    if value.op == "not":
        return [(value.args[0], _opposite(outcome))]
    if value.op == ("and" if outcome is TRUE else "or"):
        return [(arg, outcome) for arg in value.args]
    if value.op == "select" and _opposite(outcome) in value.args[1:]:
        condition, a, b = value.args
        is_second = a is _opposite(outcome)
        return [(condition, FALSE if is_second else TRUE), (b if is_second else a, outcome)]
    return []


def _outcome(op: str, *args: Value | None) -> Value | None:
    if op == "not":
        return args[0] and _opposite(args[0])
    if op in ("and", "or"):
        decisive = FALSE if op == "and" else TRUE
        return decisive if decisive in args else None if None in args else args[0]
    if op == "select":
        condition, a, b = args
        return a if condition is TRUE or a is b else b if condition is FALSE else None
    return None


def _chosen(value: Value, facts: Facts) -> Value:
    while value.op == "select" and value.args[0] in facts:
        value = value.args[1 if facts[value.args[0]] is TRUE else 2]
    return facts.get(value, value)


class _Unroll(Rewriter):
    def loop(self, old: Loop) -> None:
        phases = _phases(old)
        if not phases:
            super().loop(old)
            return
        b, loop = self.b, self.open_loop(old)
        with b.inside(loop):
            self.copies.update(phases[0])
            self.block(old.body)
            loop.again, nexts = self.new(old.again), self.all_new(c.next for c in old.carried)
            if phases[1:]:
                facts, goes_on = _going_on(old, phases[0]), loop.again
                starts = {c.inside: self.new(_chosen(c.next, facts)) for c in old.carried}
                self.copies.update(starts | phases[1])
                with b.under(goes_on):
                    self.block(old.body)
                loop.again = b.both(goes_on, self.new(old.again))
                nexts = [
                    b.emit("select", goes_on, self.new(c.next), sooner)
                    for c, sooner in zip(old.carried, nexts, strict=True)
                ]
        self.close_loop(old, loop)
        for carried, value in zip(loop.carried, nexts, strict=True):
            carried.next = value
