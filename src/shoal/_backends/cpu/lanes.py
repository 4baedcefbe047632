"""Chooses how many samples run side by side."""

from typing import NamedTuple

from shoal._backends.cpu.memory import SHORT_RECORD
from shoal._backends.cpu.target import Target
from shoal._ir.analysis import accessed_type, cost, is_in_row, read_by_passes, usual
from shoal._ir.nodes import Block, Loop, Value, definitions, loops, operands, values, walk
from shoal._ir.ops import MEMORY_OPS, OPS
from shoal._ir.program import Program
from shoal._ir.steps import as_sum
from shoal._ir.types import BOOL

# Past this cost a block has work enough to hide latencies, and copies only slow the compiler.
_LARGE_BLOCK = 3000
# A core has about eight operations under way, and needs some to spare.
_WIDE = 12
_SCATTERED = 3  # the cost of a lane's access to an address of its own
_LIGHT_MOVE = 7  # the cost of an element's access, its offset and two operations
# The shuffles of a packed record grow with the square of its length.
LONGEST_PACKED = 6
_SCRATCH_BYTES = 2**16  # beyond the first cache, more lanes hide no more latency
# A value that is spilled in a loop takes room for this pass and for the next.
_STACK_BYTES, _BYTES_OF_A_VALUE = 2**17, 16


class Lanes(NamedTuple):
    """A group's shape: `copies` vectors of `width` lanes, interleaved to hide latency."""

    width: int
    copies: int

    @property
    def total(self) -> int:
        return self.width * self.copies


def choose_lanes(hot: Block, varying: set[Value], target: Target) -> Lanes:
    elements, size = _longest_moved(hot)
    is_large, hot = cost(hot) > _LARGE_BLOCK, usual(hot)
    types = [v.type for v in values(hot) if v in varying and v.type.kind in "iuf"]
    deciding = [type for type in types if type.kind == "f"] or types
    is_narrow = 2 * sum(type.bits <= 32 for type in deciding) > len(deciding)
    width = target.vector_bits // (32 if is_narrow else 64)
    if size > SHORT_RECORD:
        # Narrow vectors take fewer shuffles, and go through memory nearly in its order.
        return Lanes(width * 128 // target.vector_bits, 1)
    if is_large or elements > LONGEST_PACKED:
        return Lanes(width, 1)
    live = _most_live(hot, varying)
    bodies = [loop.body for loop in loops(hot)] or [hot]
    if 2 * live > target.registers and all(_is_wide(body, varying) for body in bodies):
        return Lanes(width, 1)
    # Rows that are a power of two apart evict one another, if there are more of them than the cache
    # has ways.
    walks = sum(v.op == "in_row" and v.args[1] in varying for body in bodies for v in values(body))
    if walks:
        work = sum(vector_cost(body, varying, width) for body in bodies)
        if 3 * walks * _SCATTERED * width > work:
            # Stores keep each lane's address and value in registers, and addresses have 64 bits.
            stores = any(v.op == "store" and is_in_row(v) for body in bodies for v in values(body))
            return Lanes(target.vector_bits // 64 if stores else width, 2)
    # Waiting for a result costs more than spilling a few.
    return Lanes(width, 4 if live <= target.registers else 2)


def within_memory(lanes: Lanes, program: Program, varying: set[Value]) -> Lanes:
    """Fewer lanes, if their arrays would overflow the cache or their values the stack."""
    width, copies = lanes
    while copies > 1 and program.scratch.size * width * copies > _SCRATCH_BYTES:
        copies //= 2
    live = _most_live(program.body, varying)
    while width > 2 and live * width * copies * _BYTES_OF_A_VALUE > _STACK_BYTES:
        width //= 2
    return Lanes(width, copies)


def can_pool(step: Loop, lanes: Lanes) -> bool:
    """Whether the stack has room for samples that wait to go on with a loop."""
    count = len(step.carried) + len(read_by_passes(step))
    return 2 * count * lanes.total * _BYTES_OF_A_VALUE <= _STACK_BYTES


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


def _longest_moved(block: Block) -> tuple[int, int]:
    """The elements and the bytes of the longest Vec or Mat, if a block mostly moves them."""
    lengths = [
        (step, step * accessed_type(access).bits // 8)
        for access in values(block)
        if access.op in ("load", "store")
        for term, step in as_sum(access.args[0]).terms
        if term.op == "position"
    ]
    is_light = cost(block) < _LIGHT_MOVE * len(lengths) and not any(loops(block))
    return max(lengths) if is_light else (0, 0)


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
