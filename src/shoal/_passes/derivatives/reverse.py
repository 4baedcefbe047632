"""Reverse mode: runs a copy of a region, and then goes through it backwards.

Adjoints belong to the region's own values, and are computed from those of the copy. A loop's body
is copied again for each pass that is undone.
"""

from collections import Counter
from collections.abc import Collection, Container, Mapping
from dataclasses import replace
from typing import Any

from shoal._ir.analysis import read_by_passes
from shoal._ir.nodes import FALSE, TRUE, Block, Loop, Value, const, guard_of, values
from shoal._ir.program import Local
from shoal._ir.types import I64
from shoal._passes.derivatives.adjoints import EVERYWHERE, Adjoint, Adjoints
from shoal._passes.derivatives.dependence import activity, is_load, is_write, sloped_operands
from shoal._passes.derivatives.forward import Tangents, arbitrary_tangent, push_forward
from shoal._passes.derivatives.marks import has_op
from shoal._passes.derivatives.memories import Memories, Memory, loaded, written
from shoal._passes.derivatives.partials import SIGNS, partial
from shoal._passes.derivatives.regions import Region, Replay
from shoal._passes.derivatives.state import State, is_active_loop
from shoal._passes.derivatives.tapes import Tape


def pull_back(
    memories: Memories,
    region: Region,
    snapshots: Mapping[Memory, Local],
    seeds: list[Any],
    cotangents: list[tuple[Value, Value]],
    shadows: Mapping[Memory, Memory],
    leads: bool,
    is_nested: bool = False,
) -> dict[Value, Value]:
    """The adjoints of the values among `seeds`, from the cotangents of some values.

    The given `shadows` start with the cotangents of their arrays' final contents, and end with the
    adjoints of the first. `leads` is as for a `Replay`, and `is_nested` as for `Adjoints`.
    """
    b = memories.b
    has_solver = has_op(region.nodes, "slope_error")
    if has_solver or region.may_have_clocks:
        region, new = region.cloned()
        cotangents = [(new(value), cotangent) for value, cotangent in cotangents]
    if has_solver:
        region = _with_probe(memories, region, seeds)
    results, changed = [value for value, _ in cotangents], written(region.nodes)
    roots = [*results, *(memory for memory in shadows if memory in changed)]
    active = activity(region.nodes, region.level, dict.fromkeys(seeds, 1), roots)
    shadows = dict(shadows)
    for memory, type in (loaded(region.nodes) | changed).items():
        if memory in active and memory not in shadows:
            shadows[memory] = memories.zeros(memory, type)
    sweep = _Sweep(memories, region.level, active, shadows)
    recorder, adjoints, guard = _Recorder(memories, {}, leads), Adjoints(b, is_nested), b.guard
    recorder.stand_apart(region, snapshots, results)
    with b.under(TRUE if guard is region.guard else guard):
        recorder.record(region.nodes, active, snapshots)
        for value, cotangent in cotangents:
            if value in active:
                adjoints.add(value, adjoints.of_unknown_reach(cotangent, guard))
        sweep.block(region.nodes, recorder, adjoints)
    return {seed: adjoints.total(seed) for seed in seeds if isinstance(seed, Value)}


def _with_probe(memories: Memories, region: Region, seeds: list[Any]) -> Region:
    """Add the tangents of one arbitrary direction, so that a solver's steps suit its slopes."""
    b, tangents = memories.b, Tangents()
    mark = b.mark()
    for at, seed in enumerate(seeds):
        if isinstance(seed, Value):
            tangents.values[seed] = {0: arbitrary_tangent(memories, seed, const(I64, at))}
    push_forward(memories, region, tangents, (), [x for x in seeds if not isinstance(x, Value)])
    return replace(region, nodes=b.cut(mark))


class _Recorder(Replay):
    """A copier of a block that keeps a tape of each of its loops which has an adjoint."""

    def __init__(self, memories: Memories, renamed: Mapping[Memory, Local], leads: bool = False):
        super().__init__(memories, renamed, leads)
        self.tapes: dict[Loop, Tape] = {}
        self._plans: dict[Loop, tuple[State, set[Memory]]] = {}

    def record(self, block: Block, active: Container[Any], restored: Collection[Memory]) -> None:
        """`restored` has the arrays that hold something when the block starts."""
        accesses, later = _accesses(block) + Counter([*restored]), set[Memory]()
        for node in reversed(block):
            if isinstance(node, Loop) and is_active_loop(node, active):
                self._plans[node] = State(node, active, accesses - _accesses([node])), set(later)
            later.update(written([node]))
        self.block(block)

    def loop(self, old: Loop) -> None:
        if old not in self._plans or self.b.guard is FALSE:
            return super().loop(old)
        self.tapes[old] = tape = Tape(self, old, *self._plans[old])
        return tape.record()

    def state_of(self, loop: Loop) -> State:
        return self._plans[loop][0]


def _accesses(block: Block) -> Counter[Memory]:
    return Counter(value.attr for value in values(block) if is_load(value) or is_write(value))


class _Sweep:
    """The emitter of adjoints, for one differentiation."""

    def __init__(
        self,
        memories: Memories,
        level: int,
        active: Mapping[Any, int],
        shadows: Mapping[Memory, Memory],
    ) -> None:
        self._b, self._memories, self._level = memories.b, memories, level
        self._active, self._shadows = active, shadows

    def block(self, block: Block, copy: _Recorder, adjoints: Adjoints) -> None:
        b, outer = self._b, self._b.guard
        for node in reversed(block):
            with b.under(b.both(outer, copy.new(guard_of(node)))):
                if isinstance(node, Loop):
                    self._loop(node, copy, adjoints)
                elif b.guard is FALSE:
                    continue
                elif is_write(node):
                    self._write(node, copy, adjoints)
                elif (adjoint := adjoints.pop(node)) is not None:
                    self._value(node, adjoints.guarded(adjoint), copy, adjoints)

    def _value(self, value: Value, adjoint: Adjoint, copy: _Recorder, adjoints: Adjoints) -> None:
        b, op, args = self._b, value.op, [*map(copy.read, value.args)]
        if is_load(value):
            position, ok = self._memories.position(value.attr, args[0]), args[1]
            is_due = b.emit("and", ok, adjoint.reach.flag)
            return self._memories.add(self._shadows[value.attr], position, is_due, adjoint.value)
        parts = adjoints.parted(adjoint, args[0]) if op == "select" else []
        is_clean = adjoint.is_clean and b.guard is TRUE
        for at in sloped_operands(value, self._level):
            if (operand := value.args[at]) not in self._active:
                continue
            if op == "select":
                term = parts[at - 1]
            elif op == "cast":
                term = Adjoint(b.cast(adjoint.value, operand.type), adjoint.reach, is_clean)
            elif op in SIGNS and SIGNS[op][at] > 0:
                term = adjoint
            elif op in SIGNS:
                term = Adjoint(b.emit("neg", adjoint.value), adjoint.reach, is_clean)
            else:
                term = adjoints.scaled(adjoint, partial(b, op, at, copy.read(value), *args))
            adjoints.add(operand, term)
        return None

    def _write(self, write: Value, copy: _Recorder, adjoints: Adjoints) -> None:
        if (shadow := self._shadows.get(write.attr)) is None:
            return
        b, memories, value = self._b, self._memories, write.args[2]
        offset, ok = copy.all_new(write.args[:2])
        position = memories.position(write.attr, offset)
        adjoint = memories.load(shadow, position, ok, value.type)
        if memories.is_stored_to(write.attr):
            memories.write(shadow, position, ok, const(value.type, 0))
        if value in self._active:
            adjoints.add(value, adjoints.of_unknown_reach(adjoint, b.both(b.guard, ok)))

    def _loop(self, loop: Loop, copy: _Recorder, adjoints: Adjoints) -> None:
        b, active = self._b, self._active
        carried = [c for c in loop.carried if c.inside in active or c.result in active]
        free = [value for value in read_by_passes(loop) if value in active]

        def undo_pass(again: _Recorder, totals: list[Value]) -> list[Value]:
            inner = Adjoints(b, adjoints.is_nested)
            again.record(loop.body, active, copy.state_of(loop).arrays)
            for c in copy.state_of(loop).variables:
                if c.next.type.kind == "f":
                    b.emit("kept", again.new(c.next))
            for value, total in zip(free, totals[len(carried) :], strict=True):
                inner.add(value, Adjoint(total, EVERYWHERE, is_clean=True))
            for c, total in zip(carried, totals, strict=False):
                if c.next in active:
                    inner.add(c.next, inner.of_unknown_reach(total))
            self.block(loop.body, again, inner)
            return [inner.total(value) for value in (*(c.inside for c in carried), *free)]

        totals = [adjoints.total(c.result) for c in carried] + [const(v.type, 0) for v in free]
        if loop in copy.tapes:
            totals = copy.tapes[loop].go_back(totals, _Recorder, undo_pass)
        with b.under(TRUE):
            for value, total in zip([*(c.initial for c in carried), *free], totals, strict=True):
                if value in active:
                    adjoints.add(value, adjoints.of_unknown_reach(total))
