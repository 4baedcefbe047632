"""Chooses how many samples run side by side."""

from typing import NamedTuple

from shoal._backends.cpu.target import Target
from shoal._ir.analysis import cost, usual
from shoal._ir.nodes import Block, Value, definitions, loops, operands, values, walk
from shoal._ir.ops import MEMORY_OPS, OPS
from shoal._ir.types import BOOL

# Past this cost a block has work enough to hide latencies, and copies only slow the compiler.
_LARGE_BLOCK = 3000
# A core has about eight operations under way, and needs some to spare.
_WIDE = 12
_SCATTERED = 3  # the cost of a lane's access to an address of its own


class Lanes(NamedTuple):
    """`copies` vectors of `width` lanes, whose operations are interleaved to hide latency."""

    width: int
    copies: int

    @property
    def total(self) -> int:
        return self.width * self.copies


def choose_lanes(hot: Block, varying: set[Value], target: Target) -> Lanes:
    is_large, hot = cost(hot) > _LARGE_BLOCK, usual(hot)
    types = [v.type for v in values(hot) if v in varying and v.type.kind in "iuf"]
    deciding = [type for type in types if type.kind == "f"] or types
    is_narrow = 2 * sum(type.bits <= 32 for type in deciding) > len(deciding)
    width = target.vector_bits // (32 if is_narrow else 64)
    if is_large:
        return Lanes(width, 1)
    live = _most_live(hot, varying)
    bodies = [loop.body for loop in loops(hot)] or [hot]
    if 2 * live > target.registers and all(_is_wide(body, varying) for body in bodies):
        return Lanes(width, 1)
    # More rows than a cache has ways put one another out of it, if they are a power of two apart.
    walks = sum(v.op == "in_row" and v.args[1] in varying for body in bodies for v in values(body))
    if walks:
        work = sum(vector_cost(body, varying, width) for body in bodies)
        if 3 * walks * _SCATTERED * width > work:
            return Lanes(width, 2)
    # Waiting for a result costs more than spilling a few.
    return Lanes(width, 4 if live <= target.registers else 2)


def vector_cost(block: Block, varying: set[Value], width: int) -> int:
    """The cost of a block for one vector, in additions. Scalars are computed on the side."""
    total = 1
    for value in values(usual(block)):
        if value.op in MEMORY_OPS or value.op == "lookup":
            offset = value.args[0]
            is_scattered = (offset.args[1] if offset.op == "in_row" else offset) in varying
            total += _SCATTERED * width if is_scattered else width * (offset.op == "in_row")
        elif value in varying:
            total += OPS[value.op].cost
    return total


def _is_wide(block: Block, varying: set[Value]) -> bool:
    """Whether one copy has enough independent work to keep the core busy."""
    depths: dict[Value, int] = {}
    for value in values(block):
        if value in varying:
            depths[value] = OPS[value.op].cost + max(
                (depths.get(a, 0) for a in value.args), default=0
            )
    return sum(OPS[value.op].cost for value in depths) >= _WIDE * max(depths.values(), default=0)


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
