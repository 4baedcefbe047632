"""Emits blocks of IR for many lanes at once."""

import functools
from collections import Counter
from collections.abc import Sequence

from shoal._backends.cpu import arithmetic, division, scratch
from shoal._backends.cpu.accesses import Accesses
from shoal._backends.cpu.along import Along
from shoal._backends.cpu.assembler import Reg, Regs, Variable, assign, read
from shoal._backends.cpu.columns import Packing
from shoal._backends.cpu.frame import Frame
from shoal._backends.cpu.lanes import Lanes
from shoal._backends.cpu.loops import Looping
from shoal._backends.cpu.records import grows_by_one, records_of
from shoal._backends.cpu.registers import Registers
from shoal._ir.analysis import cost, free_values, is_rare, usual, varying_values
from shoal._ir.branches import Branch, Part, branched
from shoal._ir.builder import implies
from shoal._ir.nodes import Block, Loop, Value, values
from shoal._ir.ops import LOCAL_OPS, MEMORY_OPS
from shoal._ir.program import Param

# Cheaper stretches are computed in vain, since a mispredicted branch would cost more.
_WORTH_SKIPPING = 24
# If few lanes of a group take a costlier branch, they move into one vector for it.
_WORTH_PACKING, _PACKED_VALUE = 100, 4


class Blocks(Registers):
    """The emitter of IR blocks for a group of lanes.

    If the lanes hold consecutive samples, `first` is the position of lane 0's.
    """

    def __init__(
        self,
        frame: Frame,
        lanes: Lanes,
        known: dict[Value, Regs],
        first: Reg | None = None,
        varying: set[Value] | None = None,
    ) -> None:
        super().__init__(frame, lanes, known, varying)
        self.accesses, self._first = Accesses(self), first

    def block(self, block: Block, mask: Regs) -> None:
        """Emit a block for the lanes of `mask`, of which there is at least one."""
        self._parts(branched(block, self.frame.uses, _WORTH_SKIPPING), mask)

    def _parts(self, parts: list[Part], mask: Regs) -> None:
        for part in parts:
            if isinstance(part, Loop):
                self._loop(part, self.narrowed(mask, part.enter))
            elif isinstance(part, Branch):
                self._branch(part, mask)
            else:
                self._values(part, mask)

    def _loop(self, loop: Loop, entered: Regs) -> None:
        def across() -> None:
            initial = {c: self.get(c.initial) for c in loop.carried}
            Looping(self, self.block, loop, entered, initial).emit()

        outside = self.has_all_samples
        self.has_all_samples &= self.varying.isdisjoint((loop.enter, loop.again))
        if parts := self.frame.maps.get(loop):
            varying = varying_values(loop.body, parts.rising, pins_loops=False)
            passes = Blocks(self.frame, Lanes(1, 1), self.known, varying=varying)
            Along(self, self.accesses.tiles, loop, passes, passes.block).emit(entered, across)
        else:
            across()
        self.has_all_samples = outside

    def _branch(self, branch: Branch, mask: Regs) -> None:
        for value in branch.before:
            if not self.varying.isdisjoint(value.args):
                self.varying.add(value)
        self._values(branch.before, mask)
        kept = {
            value: self.variables(self.like(value, self.get(fallback)))
            for value, fallback in branch.fallbacks.items()
        }
        nodes, is_seldom = _nodes_of(branch.parts), is_rare(branch.guard)

        def in_place() -> None:
            self._parts(branch.parts, mask)
            for value, variables in kept.items():
                assign(variables, self.like(value, self.known[value]))

        outside = dict(self.known), dict(self.firsts)
        with self.asm.when(self.any_of(mask, branch.guard), rare=is_seldom):
            if self._can_pack(branch.guard, nodes):
                bits = self.asm.bits(taken := self.narrowed(mask, branch.guard))
                packed = functools.partial(self._packed, branch.parts, nodes, bits, kept)
                if is_seldom:
                    packed()
                else:
                    are_few = self.asm.compare("sle", self.asm.count(taken), self.lanes.width)
                    self.asm.fork(are_few, packed, in_place)
            else:
                in_place()
        self.known, self.firsts = outside
        self.known.update((value, read(variables)) for value, variables in kept.items())

    def _can_pack(self, guard: Value, nodes: Block) -> bool:
        if self.lanes.copies == 1 or not self.get(guard)[0].width:
            return False
        accesses = (value for value in values(nodes) if value.op in MEMORY_OPS)
        # Tiles and scratch have each lane in its own place.
        if any(each.op in LOCAL_OPS or each.attr in self.accesses.tiles for each in accesses):
            return False
        work = cost(nodes if is_rare(guard) else usual(nodes))
        return work >= _WORTH_PACKING + _PACKED_VALUE * len(self._inputs(nodes))

    def _inputs(self, nodes: Block) -> list[Value]:
        return [value for value in free_values(nodes) if self.known[value][0].width]

    def _packed(
        self, parts: list[Part], nodes: Block, bits: Reg, kept: dict[Value, list[Variable]]
    ) -> None:
        """Run a branch for the lanes of `bits` alone, a vector of them at a time."""
        asm, inputs = self.asm, self._inputs(nodes)
        outputs = [value for value in kept if value in self.varying]
        scalars = {value: regs for value, regs in self.known.items() if regs and not regs[0].width}
        one = Blocks(self.frame, self.lanes._replace(copies=1), scalars, varying=self.varying)
        one.on_pass = self.on_pass
        packing = Packing(
            asm, self.lanes, {v: self.known[v] for v in inputs}, {v: read(kept[v]) for v in outputs}
        )
        with packing.each_vector(bits, one) as mask:
            one._parts(parts, mask)
            for value in (value for value in kept if value not in self.varying):
                assign(kept[value], one.known[value])
        for value in outputs:
            assign(kept[value], packing.output(value))

    def _values(self, run: Sequence[Value], mask: Regs) -> None:
        divided: dict[tuple[Value, ...], tuple[Regs, Regs]] = {}
        latest: dict[Param, Value] = {}
        records, reached = records_of(run, self), Counter[Value]()
        for value in run:
            if record := records.get(value):
                # A record's loads are all made at the first of them, and its stores at the last.
                reached[leader := record.members[0]] += 1
                if reached[leader] == (len(record.members) if value.op == "store" else 1):
                    loaded = self.accesses.together(record, value, mask)
                    self.known.update(zip(record.members, loaded, strict=True))
            elif value.op in ("quot", "rem"):
                key = (*value.args, value.guard)
                divided[key] = divided.get(key) or self._divide(value, mask)
                self.known[value] = divided[key][value.op == "rem"]
            elif value.op == "load_written" and _is_repeated(value, latest.get(value.attr)):
                earlier = latest[value.attr]
                self.known[value] = self.vectors(
                    earlier.args[2] if earlier.op == "store" else earlier
                )
            else:
                self.known[value] = self._value(value, mask)
            if value.op in MEMORY_OPS:
                latest[value.attr] = value

    def _divide(self, value: Value, mask: Regs) -> tuple[Regs, Regs]:
        a, b = self.like(value, self.get(value.args[0])), self.get(value.args[1])
        needed = self.narrowed(mask, value.guard) if a[0].width else ()
        return division.divide(self.asm, self.frame.target, value.args[1], a, b, needed)

    def _value(self, value: Value, mask: Regs) -> Regs:
        if value.op == "param":
            return (self.frame.word(value.attr, value.type),)
        if value.op == "position":
            assert self._first is not None
            return self.consecutive(value, self._first)
        if value.op in LOCAL_OPS:
            return scratch.access(self, value, mask)
        if value.op in MEMORY_OPS:
            return self.accesses.one(value, mask)
        if (growing := grows_by_one(value, self.varying)) in self.firsts:
            a, b = (self.firsts[x] if x is growing else self.get(x)[0] for x in value.args)
            return self.consecutive(value, self.asm.binary("add", a, b))
        args = [self.like(value, self.get(arg)) for arg in value.args]
        if value.op == "lookup":
            return tuple(self.frame.memory.lookup(value.attr, at) for at in args[0])
        rows = zip(*args, strict=True)
        return tuple(arithmetic.compute(self.asm, self.frame.target, value, *row) for row in rows)


def _is_repeated(load: Value, earlier: Value | None) -> bool:
    """Whether an earlier access has just loaded or stored all that a load needs."""
    return (
        earlier is not None and earlier.args[:2] == load.args and implies(load.guard, earlier.guard)
    )


def _nodes_of(parts: list[Part]) -> Block:
    nodes: Block = []
    for part in parts:
        if isinstance(part, Branch):
            nodes += _nodes_of(part.parts)
        else:
            nodes += [part] if isinstance(part, Loop) else part
    return nodes
