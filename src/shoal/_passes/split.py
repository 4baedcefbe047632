"""Splits a kernel around its main loop, so that a lane can take a new sample at any pass."""

from dataclasses import replace

from shoal._ir.analysis import cost, defined_in, free_values, is_rare, varying_values
from shoal._ir.counting import counting_of
from shoal._ir.nodes import FALSE, TRUE, Block, Carried, Loop, LoopKind, Value, const, loops, values
from shoal._ir.ops import LOCAL_OPS
from shoal._ir.program import Program
from shoal._ir.types import I64
from shoal._passes.rewriter import Rewriter
from shoal._passes.simplify import prune

# A loop that costs no more than this in all cannot make up for a refill.
_BRIEF_LOOP = 1000
# A counting loop with a pass this cheap takes three times as long when merged, which is more than
# its lanes would lose by waiting.
_CHEAPER_UNMERGED = 20


def is_worth_refilling(program: Program) -> bool:
    """Whether samples can leave the main loop at different times."""
    main = _main_loop(program.body)
    if main is None or (main.kind is not LoopKind.REPEATED and _indexes_by_pass(main)):
        return False
    # Each lane that is refilled would go through such a loop while the others wait.
    if any(isinstance(node, Loop) and node.kind is LoopKind.REPLAYED for node in program.body):
        return False
    if _loop_to_merge(main) is not None:
        return True
    counting = counting_of(main)
    is_brief = counting is not None and counting.most_passes * cost([main]) < _BRIEF_LOOP
    return main.divergent and not is_brief


def split(program: Program) -> Program:
    """The program with its main loop as the step, or as it was if it has no loop."""
    main = _main_loop(program.body)
    if main is None:
        return program
    while (inner := _loop_to_merge(main)) is not None:
        merge = _Merge(main, inner)
        merge.block(program.body)
        program = replace(
            program, setup=prune(merge.b.block, ()), nest=program.nest or program.body
        )
        main = _main_loop(program.body)
        assert main is not None
    at = program.setup.index(main)
    setup, finish = program.setup[:at], program.setup[at + 1 :]
    # Working out the addresses again is cheaper than holding each one through the loop.
    again = Rewriter()
    again.block([*_addressing(setup), *finish])
    finish = prune(again.b.block, ())
    arrays = (value.attr for value in values([main, *finish]) if value.op == "load_local")
    setup = prune(setup, [*free_values([main, *finish]), *arrays])
    return replace(program, setup=setup, step=main, finish=finish)


def _addressing(setup: Block) -> list[Value]:
    """The sums and products of the sample's position and of what all samples share."""
    others, found = defined_in(setup), []
    for node in setup:
        if not isinstance(node, Value) or node.type is not I64 or node.guard is not TRUE:
            continue
        if node.op == "position":
            others.remove(node)
        elif node.op in ("add", "mul") and others.isdisjoint(node.args):
            others.remove(node)
            found.append(node)
    return found


def _indexes_by_pass(loop: Loop) -> bool:
    """Whether lanes that were at different passes would no longer reach local memory together."""
    # A solver's pass is long, so only the accesses of its inner loops are many enough to matter.
    hot: Block = [*loops(loop.body)] if loop.kind is LoopKind.SOLVING else [loop]
    offsets = {value.args[0] for value in values(hot) if value.op in LOCAL_OPS}
    if not offsets:
        return False
    in_step = varying_values([loop], pins_loops=False)
    staggered = varying_values([loop], (c.inside for c in loop.carried), pins_loops=False)
    return not offsets.isdisjoint(staggered - in_step)


def _is_data_dependent(loop: Loop) -> bool:
    open_ended = (LoopKind.COUNTED, LoopKind.SOLVING)
    return any(each.divergent and each.kind in open_ended for each in loops([loop]))


def _main_loop(block: Block) -> Loop | None:
    candidates = [n for n in block if isinstance(n, Loop) and n.kind is not LoopKind.INTERNAL]
    candidates = [loop for loop in candidates if not is_rare(loop.enter)]
    return max(candidates, key=lambda loop: (_is_data_dependent(loop), cost([loop])), default=None)


def _loop_to_merge(outer: Loop) -> Loop | None:
    inner = _main_loop(outer.body)
    if inner is None or not _is_data_dependent(inner) or _indexes_by_pass(inner):
        return None
    if inner.counts and cost([inner]) <= _CHEAPER_UNMERGED:
        return None
    # Once merged, some lane needs the rest of the outer body on nearly every pass.
    return inner if cost([outer]) - cost([inner]) <= 2 * cost([inner]) + 32 else None


class _Merge(Rewriter):
    """The rewriter that merges a loop and its inner loop into one.

    Each new pass starts an outer pass if none is under way, runs one inner pass, and ends the outer
    pass if that was the last.
    """

    def __init__(self, outer: Loop, inner: Loop) -> None:
        super().__init__()
        self._outer, self._inner = outer, inner

    def loop(self, old: Loop) -> None:
        if old is not self._outer:
            super().loop(old)
            return
        b, inner = self.b, self._inner
        at = old.body.index(inner)
        before, after = old.body[:at], old.body[at + 1 :]
        loop = self.open_loop(old)
        loop.kind, loop.divergent, loop.counts = LoopKind.COUNTED, True, False

        def carry(initial: Value) -> Carried:
            loop.carried.append(Carried.starting_at(initial))
            return loop.carried[-1]

        with b.inside(loop):
            busy = carry(FALSE)
            with b.under(b.negation(busy.inside)):
                self.block(before)
            runs = b.either(busy.inside, self.new(inner.enter))
            states = [carry(const(c.inside.type, 0)) for c in inner.carried]
            for c, state in zip(inner.carried, states, strict=True):
                start = b.emit("select", busy.inside, state.inside, self.new(c.initial))
                self.copies[c.inside] = start
            for value in self._held(before, after):
                held = carry(const(value.type, 0))
                held.next = b.emit("select", busy.inside, held.inside, self.new(value))
                self.copies[value] = held.next

            with b.under(runs):
                self.block(inner.body)
            for c, state in zip(inner.carried, states, strict=True):
                state.next = b.emit("select", runs, self.new(c.next), self.new(c.inside))
                self.copies[c.result] = state.next
            busy.next = b.both(runs, self.new(inner.again))

            with b.under(b.negation(busy.next)):
                self.block(after)
            loop.again = b.either(busy.next, self.new(old.again))
            nexts = [
                b.emit("select", busy.next, self.new(c.inside), self.new(c.next))
                for c in old.carried
            ]
        self.close_loop(old, loop)
        for carried, value in zip(loop.carried, nexts, strict=False):
            carried.next = value

    def _held(self, before: Block, after: Block) -> list[Value]:
        """What the start of an outer pass computes for the passes that follow."""
        outer, inner = self._outer, self._inner
        roots = [inner.again, outer.again, *(c.next for c in (*inner.carried, *outer.carried))]
        defined = defined_in(before)
        return [value for value in free_values([*inner.body, *after], roots) if value in defined]
