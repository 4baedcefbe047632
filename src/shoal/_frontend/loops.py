"""Loops that run at run time.

The body is traced again and again, each time with more of its variables in registers or with
wider types, until one trace fits all passes.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from shoal._frontend import flow, kinds, layouts, numpy_scalars
from shoal._frontend.labels import Reader
from shoal._frontend.large import making, merging
from shoal._frontend.layouts import Layout, Link
from shoal._frontend.placing import OpenLoop
from shoal._frontend.tracer import DeadEnd, Join, NeedsUnrolling, Tracer
from shoal._frontend.values import IRRELEVANT, Slot, Table, Unusable
from shoal._ir import growth
from shoal._ir.nodes import FALSE, TRUE, Carried, Loop, LoopKind, Value, const
from shoal._ir.types import Type

_MAX_TRACES = 100
# Each trace finds the aliases of one more variable. After this many, all views are taken to alias
# one another, since only `is` asks about them.
_MOST_LINKING_TRACES = 4
# The most operations that a loop is unrolled to for the sake of exact integers.
_MAX_EXACT_SIZE = 20_000


@dataclass
class _Plan:
    """The slots that a loop changes: their layouts, their values before it, and their aliasing."""

    layouts: dict[Slot, Layout]
    before: dict[Slot, Any] = field(default_factory=dict)
    links: set[Link] = field(default_factory=set)
    after: dict[Slot, Any] = field(default_factory=dict)  # the latest trace of a pass
    linking_traces: int = 0  # the traces that found new aliases, and nothing else

    def read_before(self, slot: Slot) -> Any:
        return self.before.get(slot, slot.value)


def run_loop(
    t: Tracer,
    kind: LoopKind,
    enter: Value,
    body: Callable[[], Value],
    counter: Slot | None = None,
    is_short: bool = False,
) -> bool:
    """Trace a loop whose `body` runs one pass and says whether another follows.

    `counter` holds an integer that is in a register from the first trace on.
    Returns whether all that it changes has a form at run time, and a fixed shape if it `is_short`.
    """
    if enter is FALSE:
        return True
    if kind is LoopKind.COUNTED:
        for trial in t.trials:
            trial.holds_steps = True
    site = t.site("RuntimeError", "") if kind is LoopKind.COUNTED else 0
    tracing = _LoopTracing(t, body, _Plan({counter: kinds.WEAK_INT} if counter else {}))
    emitted, mark = t.b.emitted, t.placing.mark()
    for _ in range(_MAX_TRACES):
        t.b.emitted = emitted
        t.placing.rewind(mark)
        loop = Loop(t.b.both(t.b.guard, enter), kind, site=site)
        if tracing.attempt(loop):
            break
    else:
        t.refuse("The types of this loop's variables do not settle. Give each one type before it.")
    tracing.start(loop)
    return tracing.finish(loop, enter) and not (is_short and tracing.changes_shapes)


class _LoopTracing:
    """The tracing of one loop: attempts at its body, until the plan fits all passes."""

    def __init__(self, t: Tracer, body: Callable[[], Value], plan: _Plan) -> None:
        self._t, self._body, self._plan = t, body, plan
        self._outside = flow.new_join(t)
        self._escapes: list[Join] = []
        self._can_end, self._has_counter = False, bool(plan.layouts)
        self._carriers: list[Table] = []
        self.changes_shapes = False

    def attempt(self, loop: Loop) -> bool:
        """Trace the body by the present plan, and say whether the plan still fits afterwards."""
        t = self._t

        def carry(type: Type) -> Value:
            loop.carried.append(Carried.starting_at(const(type, 0)))
            return loop.carried[-1].inside

        def carry_array(outline: merging.Outline) -> Table:
            self.changes_shapes |= bool(outline.uneven)
            self._carriers.append(merging.carrier(t, outline))
            return self._carriers[-1]

        self._carriers = []
        t.joins.append(self._outside)
        t.placing.loops.append(OpenLoop(loop, self._outside.opened, self._has_counter))
        try:
            with t.b.inside(loop):
                self._assign(carry, carry_array)
                # A pass starts only if no earlier one has left the loop.
                for target in self._escapes:
                    t.write(target.taken, False)
                    t.write(target.result, IRRELEVANT)
                loop.again = self._trace_pass()
                return self._settle(loop)
        finally:
            t.joins.pop()
            t.placing.loops.pop()
            flow.undo(self._outside)

    def start(self, loop: Loop) -> None:
        """Give the variables their first values. Constants that grow fast unroll the loop instead,
        so that Python itself works them out."""
        t, initials = self._t, self._flat(self._plan.read_before).values
        for carried, initial in zip(loop.carried, initials, strict=True):
            carried.initial = initial or carried.initial
        trial = t.trials[-1] if t.trials else None
        if (
            trial is not None
            and any(carried.inside is trial.counter for carried in loop.carried)
            and trial.can_unroll
            and not (trial.holds_steps or self._escapes)
            and trial.length * len(loop.body) <= _MAX_EXACT_SIZE
            and (values := growth.growing(loop))
            and growth.is_constant_when_unrolled(loop, values)
        ):
            raise NeedsUnrolling(trial)

    def finish(self, loop: Loop, enter: Value) -> bool:
        t, plan = self._t, self._plan
        if self._carriers:
            merging.start_carrying(t, self._carriers, self._flat(plan.read_before).arrays)
        t.b.add(loop)
        carriers = (making.renewed(t, each) for each in self._carriers)
        results = (
            c.next if enter is TRUE and c.next.op == "const" else c.result for c in loop.carried
        )
        self._assign(lambda _: next(results), lambda _: next(carriers), has_run=enter is TRUE)

        can_end = self._can_end or enter is not TRUE
        # Outermost first: a path that leaves for a join does not keep the flags of those within.
        escapes = sorted(self._escapes, key=lambda join: join.opened)
        for target in escapes:
            taken, result = kinds.is_nonzero(t, target.taken.value), target.result.value
            if target is escapes[-1] and not can_end:
                taken = TRUE
            t.write(target.taken, False)
            t.write(target.result, IRRELEVANT)
            flow.when(t, taken, lambda: flow.leave(t, target, result))  # noqa: B023
        if not can_end:
            raise DeadEnd
        # A large array that has lost track of its aliases is no reason to unroll.
        changed = (layout for slot, layout in plan.layouts.items() if not slot.is_large_array)
        return not any(isinstance(layout, Unusable) for layout in changed)

    def _assign(
        self,
        take: Callable[[Type], Value],
        take_array: Callable[[merging.Outline], Table],
        has_run: bool = False,
    ) -> None:
        t, plan, supply = self._t, self._plan, layouts.Supply(take, take_array, [])
        ends = [plan.after] if has_run else [plan.before, plan.after]
        for slot, layout in plan.layouts.items():
            value = layouts.assemble(t, layout, supply)
            t.write(slot, numpy_scalars.chosen(t, value, [x[slot] for x in ends if slot in x]))
        layouts.connect(supply.slots, plan.links)

    def _trace_pass(self) -> Value:
        t = self._t
        join = flow.new_join(t)
        join.escapes, self._can_end = [], False

        def one_pass() -> Any:
            again = self._body()
            self._can_end = again is not TRUE
            return kinds.boolean(again)

        flow.follow(t, join, TRUE, one_pass)
        self._escapes = join.escapes
        return kinds.is_nonzero(t, flow.meet(t, join)) if join.arrivals else FALSE

    def _settle(self, loop: Loop) -> bool:
        t, plan = self._t, self._plan
        fits = True
        plan.before.update(self._outside.journal)
        for slot, before in plan.before.items():
            layout, plan.after[slot] = plan.layouts.get(slot), slot.value
            if layout is None and before is not IRRELEVANT:
                layout = layouts.Same(before, plan.read_before)
            wider = layouts.widen(t, layout, slot.value, _read_now, in_loop=True)
            if wider is not layout:
                plan.layouts[slot], fits = wider, False

        after = self._flat(_read_now)
        found = {
            (index, target)
            for flat in (self._flat(plan.read_before), after)
            for index, target in layouts.links(flat.slots)
            if isinstance(target, int) or target.born < self._outside.opened
        }
        if not fits or not found <= plan.links:
            plan.links = found | plan.links if fits else found
            plan.linking_traces += fits
            if plan.linking_traces > _MOST_LINKING_TRACES:
                plan.links |= layouts.pooled(plan.links, after.views)
            return False
        for carried, value in zip(loop.carried, after.values, strict=True):
            carried.next = value or carried.inside
        merging.carry(t, self._carriers, after.arrays)
        return True

    def _flat(self, read: Reader) -> layouts.Flat:
        flat = layouts.Flat()
        for slot, layout in self._plan.layouts.items():
            layouts.flatten(self._t, layout, read(slot), read, flat)
        return flat


def _read_now(slot: Slot) -> Any:
    return slot.value
