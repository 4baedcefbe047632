"""Lays out a lane's local arrays. Two share bytes if one is done with before the other is made."""

from dataclasses import dataclass

from shoal._ir.analysis import accessed_type
from shoal._ir.nodes import Block, Loop, Value, loops, walk
from shoal._ir.ops import LOCAL_OPS
from shoal._ir.program import Local, Scratch
from shoal._ir.types import Type

_ALIGNMENT = 8


@dataclass
class _Life:
    """A local array's live range: the first and the last node at which it holds anything."""

    type: Type
    first: int
    last: int


@dataclass
class _Region:
    """A stretch of scratch memory that arrays of one type use in turn, until node `last`."""

    type: Type
    length: int
    last: int
    tenants: list[Local]


def lay_out(body: Block) -> Scratch:
    regions: list[_Region] = []
    for local, life in sorted(_lives(body).items(), key=lambda item: item[1].first):
        free = [each for each in regions if each.type is life.type and each.last < life.first]
        if not free:
            regions.append(_Region(life.type, 0, 0, []))
        region = min(free or regions[-1:], key=lambda each: abs(each.length - local.length))
        region.length, region.last = max(region.length, local.length), life.last
        region.tenants.append(local)
    starts, size = {}, 0
    for region in regions:
        starts.update(dict.fromkeys(region.tenants, size))
        size += -(-region.length * region.type.bits // (8 * _ALIGNMENT)) * _ALIGNMENT
    return Scratch(starts, size)


def _lives(body: Block) -> dict[Local, _Life]:
    """The live range of each local array.

    An array's first access is a store where it is made. So an array that only one loop touches
    starts afresh in each pass, unless the loop is innermost, and may fill it an element at a time.
    Any other array that a loop touches must last through the whole loop.
    """
    lives: dict[Local, _Life] = {}
    spans = []
    for at, node in enumerate(walk(body)):
        if isinstance(node, Loop):
            spans.append((at, at + sum(1 for _ in walk(node.body)), not any(loops(node.body))))
        elif isinstance(node, Value) and node.op in LOCAL_OPS:
            lives.setdefault(node.attr, _Life(accessed_type(node), at, at)).last = at
    for life in lives.values():
        touched = [
            (first, last)
            for first, last, is_innermost in spans
            if 0 < (first <= life.first <= last) + (first <= life.last <= last) <= 1 + is_innermost
        ]
        life.first = min([life.first, *(first for first, _ in touched)])
        life.last = max([life.last, *(last for _, last in touched)])
    return lives
