"""Estimates the registers that a thread needs, to tell the compiler how many it may use."""

from shoal._ir.analysis import read_by_passes
from shoal._ir.nodes import Block, Loop, Value, definitions, operands
from shoal._ir.types import BOOL

# A thread can have 255. Left to itself, the compiler finds a good number for a kernel that fits;
# but one that must spill gets as few as 32, and spills several times as much.
_CROWDED = 200


def blocks_to_fit(body: Block, shared: set[Value]) -> tuple[int, ...]:
    """The second of the launch bounds, if there is to be one. `shared` values take no register."""
    return (1,) if _most_live(body, set(), shared) > _CROWDED else ()


def _most_live(block: Block, after: set[Value], shared: set[Value]) -> int:
    live = set(after)
    most = now = sum(map(_words, live))
    for node in reversed(block):
        used = operands(node)
        if isinstance(node, Loop):
            held = [*read_by_passes(node), *(c.next for c in node.carried)]
            through = (live - set(definitions(node))).union(held) - shared
            most = max(most, _most_live(node.body, through, shared))
            used = (*read_by_passes(node), *(c.initial for c in node.carried))
        for value in live.intersection(definitions(node)):
            live.remove(value)
            now -= _words(value)
        for value in used:
            if value not in live and value not in shared:
                live.add(value)
                now += _words(value)
        most = max(most, now)
    return most


def _words(value: Value) -> int:
    return 0 if value.op == "const" or value.type is BOOL else -(-value.type.bits // 32)
