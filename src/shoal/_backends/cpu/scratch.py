"""A thread's scratch: the local arrays of its lanes, with the lanes of an element side by side."""

from shoal._backends.cpu.assembler import Reg, Regs, index, stored_element
from shoal._backends.cpu.frame import Frame, ThreadScratch
from shoal._backends.cpu.lanes import Lanes
from shoal._backends.cpu.memory import CACHE_LINE, from_stored, to_stored
from shoal._backends.cpu.registers import Registers
from shoal._ir import program
from shoal._ir.analysis import accessed_type
from shoal._ir.nodes import TRUE, Value
from shoal._ir.program import Control, Scratch


def claim(frame: Frame, layout: Scratch, lanes: Lanes) -> ThreadScratch:
    """Take the next part of the launch's scratch. A thread that finds none left returns."""
    asm, size = frame.asm, layout.size * lanes.total + CACHE_LINE
    take_turn = f"atomicrmw add {frame.control(Control.WORKERS)}, i64 1 monotonic"
    before = asm.binary("mul", asm.op("i64", 0, take_turn), size)
    room = asm.binary("sub", frame.word(program.SCRATCH_SIZE), before)
    asm.return_if(asm.compare("slt", room, size))
    start = asm.address(frame.pointer(program.SCRATCH), "i8", before)
    short = asm.binary("sub", index(0), asm.convert("ptrtoint", start, "i64"))
    aligned = asm.address(start, "i8", asm.binary("and", short, CACHE_LINE - 1))
    return ThreadScratch(aligned, size, layout, lanes.total)


def access(r: Registers, value: Value, mask: Regs) -> Regs:
    """Emit a `load_local` or a `store_local` for the lanes of `mask`."""
    asm, own = r.asm, r.frame.scratch
    assert own is not None
    base = asm.address(own.start, "i8", index(own.layout.starts[value.attr] * own.lanes))
    is_in_step = not r.get(value.args[0])[0].width
    moved = (_in_step if is_in_step else _apart)(r, value, base, own.lanes, mask)
    return tuple(from_stored(asm, each, accessed_type(value)) for each in moved)


def _in_step(r: Registers, value: Value, base: Reg, stride: int, mask: Regs) -> Regs:
    """All lanes are at one index, so whole vectors move."""
    asm, element = r.asm, stored_element(accessed_type(value))
    (offset,), conditions = r.get(value.args[0]), (value.guard, value.args[1])
    if conditions != (TRUE, TRUE):  # if no lane needs it, the index may be anything
        offset = asm.intrinsic("umin", offset, offset, index(value.attr.length - 1))
    address = asm.address(base, element, asm.binary("mul", offset, stride))
    if value.op == "load_local":
        return asm.load_all(address, element, *r.lanes)
    stored = tuple(to_stored(asm, each) for each in r.vectors(value.args[2]))
    if not r.has_all_samples or conditions != (TRUE, TRUE):
        # No other thread has this memory, so a blend can stand for a masked store.
        old = asm.load_all(address, element, *r.lanes)
        stored = r.blend(r.narrowed(mask, *conditions), stored, old)
    asm.store_all(address, stored)
    return ()


def _apart(r: Registers, value: Value, base: Reg, stride: int, mask: Regs) -> Regs:
    """Each lane has an index of its own, so the access is a gather or a scatter."""
    asm, memory, element = r.asm, r.frame.memory, stored_element(accessed_type(value))
    chosen, loaded = r.narrowed(mask, value.guard, value.args[1]), []
    for copy, lanes in enumerate(r.counting_from(index(0))):
        offsets = asm.binary("mul", r.get(value.args[0])[copy], stride)
        offsets = asm.binary("add", offsets, lanes)
        if value.op == "load_local":
            loaded.append(memory.gather_one(element, base, offsets, chosen[copy]))
        else:
            stored = to_stored(asm, r.vectors(value.args[2])[copy])
            memory.scatter_one(base, offsets, chosen[copy], stored)
    return tuple(loaded)
