"""Emits blocks of IR for many lanes at once.

A value that is the same in all lanes is one scalar. Any other is one vector for each copy.
"""

import contextlib
from collections.abc import Sequence

from shoal._backends.cpu import arithmetic, division
from shoal._backends.cpu.assembler import (
    Reg,
    Regs,
    Variable,
    assign,
    constant,
    element_of,
    index,
    read,
)
from shoal._backends.cpu.frame import Frame
from shoal._backends.cpu.lanes import Lanes
from shoal._ir.analysis import is_rare, pass_cost
from shoal._ir.branches import Branch, Part, branched
from shoal._ir.nodes import TRUE, Block, Loop, Value
from shoal._ir.ops import MEMORY_OPS

# Cheaper stretches are computed in vain, since a mispredicted branch would cost more.
_WORTH_SKIPPING = 24


class Blocks:
    """`first` is the position of lane 0, if the lanes hold consecutive samples."""

    def __init__(
        self, frame: Frame, lanes: Lanes, known: dict[Value, Regs], first: Reg | None = None
    ) -> None:
        self.frame, self.asm, self.lanes = frame, frame.asm, lanes
        self.known = dict(known)
        self._first = first
        self._consecutive: set[Value] = set()  # values that grow by one from lane to lane

    def get(self, value: Value) -> Regs:
        if value.op == "const":
            return (constant(element_of(value.type), value.attr),)
        return self.known[value]

    def spread(self, regs: Regs) -> Regs:
        if regs[0].width:
            return regs
        return (self.asm.splat(regs[0], self.lanes.width),) * self.lanes.copies

    def vectors(self, value: Value) -> Regs:
        return self.spread(self.get(value))

    def counting_from(self, first: Reg) -> Regs:
        width, base = self.lanes.width, self.asm.splat(first, self.lanes.width)
        rows = (range(at, at + width) for at in range(0, self.lanes.total, width))
        return tuple(self.asm.binary("add", base, self.asm.numbers(row)) for row in rows)

    def consecutive(self, value: Value, first: Reg) -> Regs:
        self._consecutive.add(value)
        return self.counting_from(first)

    def first_lanes(self, count: Reg) -> Regs:
        limit = self.asm.splat(count, self.lanes.width)
        return tuple(self.asm.compare("slt", lane, limit) for lane in self.counting_from(index(0)))

    def narrowed(self, mask: Regs, condition: Value) -> Regs:
        if condition is TRUE:
            return mask
        pairs = zip(mask, self.vectors(condition), strict=True)
        return tuple(self.asm.binary("and", a, b) for a, b in pairs)

    def blend(self, mask: Regs, new: Regs, old: Regs) -> Regs:
        rows = zip(mask, self.spread(new), self.spread(old), strict=True)
        return tuple(self.asm.select(*row) for row in rows)

    def variables(self, initial: Regs) -> list[Variable]:
        return [self.asm.variable(reg) for reg in initial]

    def block(self, block: Block, mask: Regs) -> None:
        """Emit a block for the lanes of `mask`, of which there is at least one."""
        self._parts(branched(block, self.frame.uses, _WORTH_SKIPPING), mask)

    def _parts(self, parts: list[Part], mask: Regs) -> None:
        for part in parts:
            if isinstance(part, Loop):
                self._loop(part, mask)
            elif isinstance(part, Branch):
                self._branch(part, mask)
            else:
                self._values(part, mask)

    def _values(self, run: Sequence[Value], mask: Regs) -> None:
        divided: dict[tuple[Value, ...], tuple[Regs, Regs]] = {}
        for value in run:
            if value.op in ("quot", "rem"):
                key = (*value.args, value.guard)
                divided[key] = divided.get(key) or self._divide(value, mask)
                self.known[value] = divided[key][value.op == "rem"]
            else:
                self.known[value] = self._value(value, mask)

    def _divide(self, value: Value, mask: Regs) -> tuple[Regs, Regs]:
        a, b = self._like(value, self.get(value.args[0])), self.get(value.args[1])
        needed = self.narrowed(mask, value.guard) if a[0].width else ()
        return division.divide(self.asm, self.frame.target, value.args[1], a, b, needed)

    def _branch(self, branch: Branch, mask: Regs) -> None:
        varying = self.frame.varying
        for value in branch.before:
            if not varying.isdisjoint(value.args):
                varying.add(value)
        self._values(branch.before, mask)
        kept = {
            value: self.variables(self._like(value, self.get(fallback)))
            for value, fallback in branch.fallbacks.items()
        }
        # The prologue has no lanes.
        taken = (
            self.asm.any(self.narrowed(mask, branch.guard)) if mask else self.get(branch.guard)[0]
        )
        with self.asm.when(taken, rare=is_rare(branch.guard)):
            self._parts(branch.parts, mask)
            for value, variables in kept.items():
                assign(variables, self._like(value, self.known[value]))
        self.known.update((value, read(variables)) for value, variables in kept.items())

    def _like(self, value: Value, regs: Regs) -> Regs:
        return self.spread(regs) if value in self.frame.varying else regs

    def _value(self, value: Value, mask: Regs) -> Regs:
        if value.op == "param":
            return (self.frame.word(value.attr, value.type),)
        if value.op == "position":
            assert self._first is not None
            return self.consecutive(value, self._first)
        if value.op in MEMORY_OPS:
            return self._access(value, mask)
        shifts = value.op == "add" and not self.frame.varying.issuperset(value.args)
        if shifts and self._consecutive.intersection(value.args):
            self._consecutive.add(value)
        args = [self._like(value, self.get(arg)) for arg in value.args]
        if value.op == "lookup":
            return tuple(self.frame.memory.lookup(value.attr, at) for at in args[0])
        rows = zip(*args, strict=True)
        return tuple(arithmetic.compute(self.asm, self.frame.target, value, *row) for row in rows)

    def _access(self, value: Value, mask: Regs) -> Regs:
        memory, base = self.frame.memory, self.frame.pointer(value.attr)
        (offset, ok), is_load = value.args[:2], value.op.startswith("load")
        if is_load and value not in self.frame.varying:
            allowed = self.asm.binary("and", self.get(value.guard)[0], self.get(ok)[0])
            return (memory.load(value.type, base, self.get(offset)[0], allowed, False),)
        mask, contiguous = (
            self.narrowed(self.narrowed(mask, value.guard), ok),
            offset in self._consecutive,
        )
        if sums := self.frame.sums.get(value.attr):
            is_scattered = offset in self.frame.varying
            with self.asm.when(self.asm.any(mask)) if is_scattered else contextlib.nullcontext():
                sums.add(offset, self.get(offset), mask, self.vectors(value.args[2]))
            return ()
        is_shared = offset not in self.frame.varying
        if is_load and is_shared:
            at = self.get(offset)[0]
            return self.spread((memory.load(value.type, base, at, self.asm.any(mask), False),))
        # A gather or a scatter costs as much with no lanes as with all.
        is_skipped = not contiguous and (value.guard, ok) != (TRUE, TRUE)
        zeros = self.spread((constant(element_of(value.type), 0),)) if is_load else ()
        loaded = self.variables(zeros)
        with self.asm.when(self.asm.any(mask)) if is_skipped else contextlib.nullcontext():
            if is_load:
                pairs = zip(self.get(offset), mask, strict=True)
                assign(loaded, tuple(memory.load(value.type, base, *p, contiguous) for p in pairs))
            else:
                self._write(value, base, mask, contiguous)
        return read(loaded)

    def _write(self, value: Value, base: Reg, mask: Regs, contiguous: bool) -> None:
        offset, memory = value.args[0], self.frame.memory
        once = offset not in self.frame.varying and value.op != "store"
        offsets = self.get(offset) * len(mask) if once else self.vectors(offset)
        for at, allowed, stored in zip(offsets, mask, self.vectors(value.args[2]), strict=True):
            if value.op == "store":
                memory.store(base, at, allowed, stored, contiguous)
            else:
                memory.atomic(value.op, base, at, allowed, stored)

    def _loop(self, loop: Loop, mask: Regs) -> None:
        asm, frame = self.asm, self.frame
        entered, diverges = self.narrowed(mask, loop.enter), loop.again in frame.varying
        wanted = [c for c in loop.carried if frame.uses[c.result]]
        state = {c: self.variables(self._like(c.inside, self.get(c.initial))) for c in loop.carried}
        # A vector holds its own result. A scalar moves on, so each lane keeps where it left.
        results = {
            c: state[c] if c.inside in frame.varying else self.variables(self.vectors(c.initial))
            for c in wanted
        }
        running = self.variables(entered)
        with asm.when(self.asm.any(entered)), asm.loop() as go_on_if:
            active = read(running)
            self.known.update((c.inside, read(state[c])) for c in loop.carried)
            self.block(loop.body, active)
            for c in loop.carried:
                following = self.get(c.next)
                if results.get(c) is not state[c]:
                    assign(state[c], self._like(c.inside, following))
                if c in results:
                    kept = (
                        self.blend(active, following, read(results[c])) if diverges else following
                    )
                    assign(results[c], self.spread(kept))
            frame.spend(pass_cost(loop) * self.lanes.copies)
            if diverges:
                assign(running, still := self.narrowed(active, loop.again))
                go_on_if(self.asm.any(still))
            else:
                go_on_if(self.get(loop.again)[0])
        for c, variables in results.items():
            result = read(variables)
            is_settled = diverges or loop.enter not in frame.varying
            self.known[c.result] = (
                result if is_settled else self.blend(entered, result, self.get(c.initial))
            )
