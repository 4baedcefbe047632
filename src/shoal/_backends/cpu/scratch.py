"""A thread's scratch: the local arrays of its lanes, with the lanes of an element side by side."""

from typing import TYPE_CHECKING

from shoal._backends.cpu.assembler import Reg, Regs, index, stored_element
from shoal._backends.cpu.lanes import Lanes
from shoal._backends.cpu.memory import CACHE_LINE, from_stored, to_stored
from shoal._ir import program
from shoal._ir.analysis import accessed_type
from shoal._ir.nodes import TRUE, Value
from shoal._ir.program import Control, Scratch

if TYPE_CHECKING:
    from shoal._backends.cpu.frame import Frame
    from shoal._backends.cpu.registers import Registers


class ThreadScratch:
    """The part of a launch's scratch that a thread claims. One that finds none left returns."""

    def __init__(self, frame: "Frame", layout: Scratch, lanes: Lanes) -> None:
        asm = self._asm = frame.asm
        self._layout, self._lanes, self._memory = layout, lanes.total, frame.memory
        self.size = layout.size * lanes.total + CACHE_LINE
        claim = f"atomicrmw add {frame.control(Control.WORKERS)}, i64 1 monotonic"
        before = asm.binary("mul", asm.op("i64", 0, claim), self.size)
        room = asm.binary("sub", frame.word(program.SCRATCH_SIZE), before)
        asm.return_if(asm.compare("slt", room, self.size))
        start = asm.address(frame.pointer(program.SCRATCH), "i8", before)
        short = asm.binary("sub", index(0), asm.convert("ptrtoint", start, "i64"))
        self._start = asm.address(start, "i8", asm.binary("and", short, CACHE_LINE - 1))

    def access(self, r: "Registers", access: Value, mask: Regs) -> Regs:
        asm, type = self._asm, accessed_type(access)
        base = asm.address(self._start, "i8", index(self._layout.starts[access.attr] * self._lanes))
        is_in_step = not r.get(access.args[0])[0].width
        moved = (self._in_step if is_in_step else self._apart)(r, access, base, mask)
        return tuple(from_stored(asm, each, type) for each in moved)

    def _in_step(self, r: "Registers", access: Value, base: Reg, mask: Regs) -> Regs:
        asm, element = self._asm, stored_element(accessed_type(access))
        (offset,), conditions = r.get(access.args[0]), (access.guard, access.args[1])
        if conditions != (TRUE, TRUE):  # if no lane needs it, it may be anywhere
            offset = asm.intrinsic("umin", offset, offset, index(access.attr.length - 1))
        address = asm.address(base, element, asm.binary("mul", offset, self._lanes))
        if access.op == "load_local":
            return asm.load_all(address, element, *r.lanes)
        stored = tuple(to_stored(asm, each) for each in r.vectors(access.args[2]))
        if not r.has_all_samples or conditions != (TRUE, TRUE):
            # No other thread has this memory, so a blend can stand for a masked store.
            old = asm.load_all(address, element, *r.lanes)
            stored = r.blend(r.narrowed(mask, *conditions), stored, old)
        asm.store_all(address, stored)
        return ()

    def _apart(self, r: "Registers", access: Value, base: Reg, mask: Regs) -> Regs:
        asm, memory, element = self._asm, self._memory, stored_element(accessed_type(access))
        chosen, loaded = r.narrowed(mask, access.guard, access.args[1]), []
        for copy, lanes in enumerate(r.counting_from(index(0))):
            offsets = asm.binary("mul", r.get(access.args[0])[copy], self._lanes)
            offsets = asm.binary("add", offsets, lanes)
            if access.op == "load_local":
                loaded.append(memory.gather_one(element, base, offsets, chosen[copy]))
            else:
                stored = to_stored(asm, r.vectors(access.args[2])[copy])
                memory.scatter_one(base, offsets, chosen[copy], stored)
        return tuple(loaded)
