"""Estimates how many registers a sample needs."""

from collections.abc import Iterable, Set

from shoal._ir.analysis import read_by_passes
from shoal._ir.nodes import Block, Loop, Value, definitions, operands
from shoal._ir.types import BOOL


def most_live_words(
    block: Block, after: Iterable[Value] = (), shared: Set[Value] = frozenset()
) -> int:
    """The most 32-bit words that are live at once. The `shared` values take no register."""
    live = set(after)
    most = now = sum(map(_words, live))
    for node in reversed(block):
        used = operands(node)
        if isinstance(node, Loop):
            held = [*read_by_passes(node), *(c.next for c in node.carried)]
            through = (live - set(definitions(node))).union(held) - shared
            most = max(most, most_live_words(node.body, through, shared))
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
