"""Groups of consecutive samples, one in each lane. On their own they are the static schedule."""

from collections.abc import Iterator
from contextlib import contextmanager

from shoal._backends.cpu.assembler import Reg, Regs, index
from shoal._backends.cpu.blocks import Blocks
from shoal._backends.cpu.lanes import Lanes
from shoal._backends.cpu.tiles import tiles_for
from shoal._ir.analysis import cost, usual
from shoal._ir.nodes import Block, loops
from shoal._ir.program import Program

# Up to this cost, masks are a good part of a group's work.
_LIGHT_GROUP = 800


class Groups:
    """The code around a block that runs for one group after another: its tiles and its fuel."""

    def __init__(self, shared: Blocks, lanes: Lanes, block: Block) -> None:
        self._shared, self._lanes = shared, lanes
        self._tiles = tiles_for(shared.frame, lanes, block)
        self._fuel = (1 + cost(block)) * lanes.copies

    @contextmanager
    def group(self, first: Reg, count: Reg) -> Iterator[tuple[Blocks, Regs]]:
        """Yields what to emit the block with, and the lanes that have a sample."""
        shared = self._shared
        blocks = Blocks(shared.frame, self._lanes, shared.known, first)
        blocks.accesses.tiles, blocks.has_all_samples = self._tiles, True
        for tiles in self._tiles.values():
            tiles.samples.set(count)
        yield blocks, blocks.first_lanes(count)
        for tiles in self._tiles.values():
            tiles.empty()
        shared.frame.spend(self._fuel)


def run_static(shared: Blocks, program: Program) -> None:
    frame, asm, lanes, body = shared.frame, shared.asm, shared.lanes, program.body
    is_light = not any(loops(usual(body))) and cost(body) * lanes.copies <= _LIGHT_GROUP
    # A light body has code without masks for whole groups, and takes the rest by the vector.
    whole = Groups(shared, lanes, body) if is_light else None
    rest_lanes = lanes._replace(copies=1) if is_light else lanes
    rest = Groups(shared, rest_lanes, body)
    with asm.loop() as go_on_if:
        first, taken = frame.take(2**62, shared.get(program.count)[0])
        go_on_if(asm.compare("sgt", taken, 0))
        if whole:
            done = asm.binary("and", taken, -lanes.total)
            with (
                asm.counting(done, lanes.total) as at,
                whole.group(asm.binary("add", first, at), index(lanes.total)) as (blocks, _),
            ):
                blocks.block(body, blocks.everyone())
            first, taken = asm.binary("add", first, done), asm.binary("sub", taken, done)
        with asm.counting(taken, rest_lanes.total) as at:
            count = asm.intrinsic("smin", at, asm.binary("sub", taken, at), index(rest_lanes.total))
            with rest.group(asm.binary("add", first, at), count) as (blocks, mask):
                blocks.block(body, mask)
