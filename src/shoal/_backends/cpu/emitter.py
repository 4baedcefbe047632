"""A program as LLVM text."""

from shoal._backends.cpu.blocks import Blocks
from shoal._backends.cpu.frame import Frame
from shoal._backends.cpu.lanes import choose_lanes
from shoal._backends.cpu.refill import Refill
from shoal._backends.cpu.target import Target
from shoal._backends.interface import Code, word_format
from shoal._ir.analysis import cost, use_counts, varying_values
from shoal._ir.program import Program


def generate(program: Program, target: Target) -> Code:
    # Lanes of a refilled loop are at different passes, so even its counters vary.
    staggered = [c.inside for c in program.step.carried] if program.step else []
    varying = varying_values(program.body, staggered)
    frame = Frame(target, program.params(), use_counts(program.everything, program.roots), varying)
    lanes = choose_lanes([program.step] if program.step else program.body, frame.varying, target)
    shared = Blocks(frame, lanes, {})
    shared.block(program.prologue, ())
    if program.step:
        Refill(shared, program, program.step).emit()
    else:
        _one_sample_per_lane(shared, program)
    return Code(frame.text(), word_format(program), lanes.total, program.step is not None)


def _one_sample_per_lane(shared: Blocks, program: Program) -> None:
    frame, lanes = shared.frame, shared.lanes
    with frame.asm.loop() as go_on_if:
        first, taken = frame.take(lanes.total, shared.get(program.count)[0])
        go_on_if(frame.asm.compare("sgt", taken, 0))
        blocks = Blocks(frame, lanes, shared.known, first)
        blocks.block(program.body, blocks.first_lanes(taken))
        frame.spend((1 + cost(program.body)) * lanes.copies)
