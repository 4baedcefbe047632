"""Chooses how many samples run side by side."""

from typing import NamedTuple

from shoal._backends.cpu.target import Target
from shoal._ir.analysis import cost, usual
from shoal._ir.nodes import Block, Value, definitions, operands, values, walk
from shoal._ir.types import BOOL, F32, F64

# Past this cost a block has work enough to hide latencies, and copies only slow the compiler.
_LARGE_BLOCK = 3000


class Lanes(NamedTuple):
    """`copies` vectors of `width` lanes, whose operations are interleaved to hide latency."""

    width: int
    copies: int

    @property
    def total(self) -> int:
        return self.width * self.copies


def choose_lanes(hot: Block, varying: set[Value], target: Target) -> Lanes:
    types = [value.type for value in values(usual(hot)) if value in varying]
    width = target.vector_bits // (32 if types.count(F32) > types.count(F64) else 64)
    if cost(hot) > _LARGE_BLOCK:
        return Lanes(width, 1)
    # Waiting for a result costs more than spilling a few.
    return Lanes(width, 4 if _most_live(usual(hot), varying) <= target.registers else 2)


def _most_live(block: Block, varying: set[Value]) -> int:
    """Roughly, the most vector registers that one copy of the block needs at a time."""
    live: set[Value] = set()
    most = 0
    for node in reversed(list(walk(block))):
        live.difference_update(definitions(node))
        if isinstance(node, Value):
            live.update(v for v in operands(node) if v in varying and v.type is not BOOL)
        most = max(most, len(live))
    return most
