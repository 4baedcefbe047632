"""Where values are while code is written.

A value that is the same in all lanes is one scalar. Any other is one vector for each copy.
"""

from collections.abc import Callable

from shoal._backends.cpu.assembler import Reg, Regs, Variable, constant, element_of, index
from shoal._backends.cpu.frame import Frame
from shoal._backends.cpu.lanes import Lanes
from shoal._ir.nodes import TRUE, Loop, Value


class Registers:
    """The registers of the values that a group of lanes has computed so far."""

    def __init__(
        self, frame: Frame, lanes: Lanes, known: dict[Value, Regs], varying: set[Value] | None
    ) -> None:
        self.frame, self.asm, self.lanes = frame, frame.asm, lanes
        self.known = dict(known)
        self.varying = frame.varying if varying is None else varying
        self.on_pass: Callable[[Loop, Regs], None] | None = None  # called in each pass
        # Whether the lanes outside the present mask hold no sample, so that nothing there matters.
        self.has_all_samples = False
        self.looks_ahead = False  # whether lanes may hold passes that are never reached
        self.firsts: dict[Value, Reg] = {}  # lane 0 of the values that grow by one a lane

    def get(self, value: Value) -> Regs:
        if value.op == "const":
            return (constant(element_of(value.type), value.attr),)
        return self.known[value]

    def has(self, value: Value) -> bool:
        return value.op == "const" or value in self.known

    def spread(self, regs: Regs) -> Regs:
        if regs[0].width:
            return regs
        return (self.asm.splat(regs[0], self.lanes.width),) * self.lanes.copies

    def like(self, value: Value, regs: Regs) -> Regs:
        return self.spread(regs) if value in self.varying else regs

    def vectors(self, value: Value) -> Regs:
        return self.spread(self.get(value))

    def counting_from(self, first: Reg) -> Regs:
        width, base = self.lanes.width, self.asm.splat(first, self.lanes.width)
        rows = (range(at, at + width) for at in range(0, self.lanes.total, width))
        return tuple(self.asm.binary("add", base, self.asm.numbers(row)) for row in rows)

    def consecutive(self, value: Value, first: Reg) -> Regs:
        self.firsts[value] = first
        return self.counting_from(first)

    def everyone(self) -> Regs:
        return self.vectors(TRUE)

    def first_lanes(self, count: Reg) -> Regs:
        limit = self.asm.splat(count, self.lanes.width)
        return tuple(self.asm.compare("slt", lane, limit) for lane in self.counting_from(index(0)))

    def narrowed(self, mask: Regs, *conditions: Value) -> Regs:
        for condition in conditions:
            if condition is not TRUE:
                mask = self.each("and", mask, self.vectors(condition))
        return mask

    def any_of(self, mask: Regs, *conditions: Value) -> Reg:
        """Whether a lane of `mask`, which has at least one, meets all the conditions."""
        own = [condition for condition in conditions if self.get(condition)[0].width]
        found = self.asm.any(self.narrowed(mask, *own)) if own else self.get(TRUE)[0]
        for condition in conditions:
            if condition not in own:
                found = self.asm.binary("and", found, self.get(condition)[0])
        return found

    def each(self, opcode: str, a: Regs, b: Regs) -> Regs:
        return tuple(self.asm.binary(opcode, *pair) for pair in zip(a, b, strict=True))

    def blend(self, mask: Regs, new: Regs, old: Regs) -> Regs:
        rows = zip(mask, self.spread(new), self.spread(old), strict=True)
        return tuple(self.asm.select(*row) for row in rows)

    def variables(self, initial: Regs) -> list[Variable]:
        return [self.asm.variable(reg) for reg in initial]
