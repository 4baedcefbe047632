"""A program as LLVM text."""

from collections import Counter

from shoal._backends.cpu import scratch
from shoal._backends.cpu.assembler import element_of
from shoal._backends.cpu.blocks import Blocks
from shoal._backends.cpu.frame import Frame
from shoal._backends.cpu.groups import run_static
from shoal._backends.cpu.in_place import InPlace
from shoal._backends.cpu.lanes import can_pool, choose_lanes, within_memory
from shoal._backends.cpu.maps import map_of
from shoal._backends.cpu.memory import PAGE, SHORT_RECORD
from shoal._backends.cpu.refill import LIGHT_KERNEL, Refill
from shoal._backends.cpu.sums import Copy, Shared, Sums
from shoal._backends.cpu.target import Target
from shoal._backends.interface import Code, word_format
from shoal._ir.analysis import accessed_type, cost, use_counts, varying_values
from shoal._ir.nodes import Block, loops, values
from shoal._ir.program import Param, Program, Span


def generate(program: Program, target: Target) -> Code:
    nest = program.nest if cost(program.body) <= LIGHT_KERNEL else []
    varying = varying_values([*program.body, *nest], pins_loops=False)
    uses = use_counts([*program.everything, *nest], program.roots)
    frame = Frame(target, program.params(), uses, varying)
    frame.memory.bytes_ahead = _bytes_ahead_on_zen(program) if target.is_zen else PAGE
    everything = [*program.body, *nest]
    found = {loop: map_of(loop, varying, loop not in everything) for loop in loops(everything)}
    frame.maps = {loop: parts for loop, parts in found.items() if parts}
    step = program.step
    refills = step and step not in frame.maps and not varying.isdisjoint((step.enter, step.again))
    lanes = choose_lanes([step] if step else program.body, varying, target)
    lanes = within_memory(lanes, program, varying)
    if program.scratch.size:
        frame.scratch = scratch.claim(frame, program.scratch, lanes)
    shared = Blocks(frame, lanes, {})
    shared.block(program.prologue, ())
    _prepare_sums(shared, program.sums, [*program.body, *nest])
    if step and refills and frame.scratch:
        InPlace(shared, program, step).emit()
    elif step and refills and can_pool(step, lanes):
        Refill(shared, program, step, nest).emit()
    else:
        run_static(shared, program)
    code = Code(frame.text(), word_format(program), lanes.total, program.step is not None)
    return code._replace(scratch=frame.scratch.size) if frame.scratch else code


def _prepare_sums(shared: Blocks, spans: dict[Param, Span], body: Block) -> None:
    frame = shared.frame
    for buffer, span in spans.items():
        additions = [v for v in values(body) if v.op == "atomic_add" and v.attr == buffer]
        lowest, length = (shared.get(value)[0] for value in span)
        element = element_of(additions[0].args[2].type)
        array = Shared(frame.asm, element, frame.pointer(buffer), lowest, length)
        offsets = dict.fromkeys(addition.args[0] for addition in additions)
        fixed = {at: shared.get(at)[0] for at in offsets if at.op == "const" or at in shared.known}
        copy = Copy(array, shared.lanes, frame.target) if len(fixed) < len(offsets) else None
        frame.sums[buffer] = Sums(array, shared.lanes, fixed, copy)


def _bytes_ahead_on_zen(program: Program) -> int:
    """How far to prefetch on AMD's Zen.

    Its own prefetcher does better alone, unless sums or long records keep it from working.
    """
    bits = Counter[Param]()
    for access in (v for v in values(program.body) if v.op in ("load", "store")):
        bits[access.attr] += accessed_type(access).bits
    is_hindered = program.sums or max(bits.values(), default=0) > 8 * SHORT_RECORD
    return PAGE // 4 if is_hindered else 0
