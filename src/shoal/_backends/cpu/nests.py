"""Chooses at run time between nested loops as they were written and the one that they merge into.

The merged loop keeps all lanes busy, but each of its passes does the work of both. It loses where
the inner loop's lengths are alike.
"""

from functools import reduce

from shoal._backends.cpu.assembler import Reg, Regs, index
from shoal._backends.cpu.blocks import Blocks
from shoal._backends.cpu.groups import Groups
from shoal._backends.cpu.lanes import vector_cost
from shoal._ir.nodes import Block, Loop, LoopKind, Value, loops

# After a group that would have been cheaper merged, `_PAUSE` groups are merged for each time the
# merged cost that it lost. Then one is tried as written again.
_PAUSE, _LONGEST_PAUSE = 64, 4096
_MOST_CREDIT = 4  # in groups' worth of work, so that one odd group changes nothing


class Nest:
    """The code that runs a group through the loops as written, and counts its cost if merged."""

    def __init__(self, shared: Blocks, body: Block, merged_pass: int) -> None:
        asm, self._lanes = shared.asm, shared.lanes
        self._asm, self._body, self._merged_pass = asm, body, merged_pass
        self._groups = Groups(shared, shared.lanes, body)
        self._costs = {
            loop: vector_cost(
                [n for n in loop.body if isinstance(n, Value)], shared.varying, shared.lanes.width
            )
            for loop in loops(body)
            if loop.kind is not LoopKind.INTERNAL
        }
        # Summed over the lanes.
        self._passes = {loop: asm.variable(index(0)) for loop in self._costs}
        self._spent, self._credit, self._pause = (asm.variable(index(0)) for _ in range(3))

    def is_paused(self) -> Reg:
        """Whether the next group is to be merged."""
        self._pause.set(left := self._asm.binary("sub", self._pause.get(), 1))
        return self._asm.compare("sge", left, 0)

    def run(self, first: Reg, count: Reg) -> None:
        asm = self._asm
        for variable in (self._spent, *self._passes.values()):
            variable.set(index(0))
        with self._groups.group(first, count) as (blocks, mask):
            blocks.on_pass = self._count
            blocks.block(self._body, mask)
        passes = (variable.get() for variable in self._passes.values())
        most = reduce(lambda a, b: asm.intrinsic("smax", a, a, b), passes, index(1))
        merged = asm.binary("mul", most, self._merged_pass)
        credit = asm.binary("add", self._credit.get(), asm.binary("sub", merged, self._spent.get()))
        pause = asm.binary("sdiv", asm.binary("mul", credit, -_PAUSE), merged)
        self._pause.set(asm.intrinsic("smin", pause, pause, index(_LONGEST_PAUSE)))
        credit = asm.intrinsic("smin", credit, credit, asm.binary("mul", merged, _MOST_CREDIT))
        self._credit.set(asm.intrinsic("smax", credit, credit, index(0)))

    def _count(self, loop: Loop, active: Regs) -> None:
        if passes := self._passes.get(loop):
            asm, lanes = self._asm, len(active) * self._lanes.width
            passes.set(asm.binary("add", passes.get(), asm.count(active)))
            self._spent.set(asm.binary("add", self._spent.get(), lanes * self._costs[loop]))
