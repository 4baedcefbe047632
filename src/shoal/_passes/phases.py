"""Removes the tests of flags that every pass of a loop restores, or toggles.

A random stream has such flags for its spare word and its spare normal. Left in, they put lanes that
started at different times out of step, so that each pass pays for both sides of the test.
"""

from shoal._ir.analysis import cost, use_counts
from shoal._ir.nodes import FALSE, TRUE, Block, Loop, Value, loops
from shoal._passes.conditions import Outcomes, chosen, in_a_pass
from shoal._passes.rewriter import Rewriter

# Doubling a larger body would cost more in compiling than its tests do in running.
_MAX_COST = 2000


def settle_phases(block: Block, root: Value) -> tuple[Block, Value]:
    if not any(map(_phases, loops(block))):
        return block, root
    rewriter = _Unroll()
    rewriter.block(block)
    return rewriter.b.block, rewriter.new(root)


def _phases(loop: Loop) -> list[Outcomes]:
    """The flags at the top of each pass of their period, which is 1 or 2. Empty if none repeat."""
    first = {c.inside: c.initial for c in loop.carried if c.initial in (TRUE, FALSE)}
    read = use_counts([loop]) if first else {}
    first = {flag: value for flag, value in first.items() if flag in read}
    may_double = cost(loop.body) <= _MAX_COST and not any(loops(loop.body))
    while first:
        second = _following(loop, first)
        third = _following(loop, second) if may_double else second
        lost = {flag for flag in first if flag not in second or third.get(flag) is not first[flag]}
        if not lost:
            return [first] if second == first else [first, second]
        first = {flag: value for flag, value in first.items() if flag not in lost}
    return []


def _following(loop: Loop, flags: Outcomes) -> Outcomes:
    """What is known of the flags at the top of the next pass."""
    facts = in_a_pass(loop, TRUE, flags)
    return {c.inside: facts[c.next] for c in loop.carried if c.inside in flags and c.next in facts}


class _Unroll(Rewriter):
    """The rewriter that makes such flags constants, doubling a loop's body if they alternate."""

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
                facts, goes_on = in_a_pass(old, TRUE, phases[0]), loop.again
                starts = {c.inside: self.new(chosen(c.next, facts)) for c in old.carried}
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
