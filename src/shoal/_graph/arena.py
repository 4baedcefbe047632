"""Plans where a graph's temporaries lie in a launcher's one allocation, its arena.

Two temporaries share bytes only if every use of one is an ancestor of every use of the other, so
sharing adds no edge. One whose value must outlast its block, or whose producer can be skipped, is
called lasting, and shares nothing.
"""

import functools
import operator
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from shoal._graph.nodes import Buffer, LaunchNode, Loop, Node, Region

_ALIGNMENT = 256
# Looking further back would make planning quadratic.
_SLOTS_TRIED = 32


class Arena(NamedTuple):
    """The layout of a graph's temporaries. The first `lasting` bytes start as zero."""

    offsets: dict[Buffer, int]
    size: int
    lasting: int


class _Home(NamedTuple):
    """The block that a temporary lives in, which is that of the node that first fills it.

    `depth` is how deeply the block is nested, `members` are those of that node, and `users` are the
    places in the block of the nodes that use the temporary.
    """

    depth: int
    block: list[Node]
    members: frozenset[str]
    users: set[int]


@dataclass
class _Slot:
    """A range of the arena that temporaries use one after another."""

    offset: int
    size: int
    users: int = 0  # a bit for each node of the block


def plan_arena(root: list[Node]) -> Arena:
    planner = _Planner()
    planner.visit(root, [])
    offsets, lasting = {}, 0
    for buffer in planner.lasting:
        offsets[buffer], lasting = lasting, lasting + _rounded(buffer.size)
    for buffer, home in planner.homes.items():
        planner.residents[id(home.block)].append(buffer)
    size, relative = planner.layout(root)
    offsets.update((buffer, lasting + offset) for buffer, offset in relative.items())
    return Arena(offsets, lasting + size, lasting)


def _rounded(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


class _Planner:
    """A walk over a graph that finds each temporary's home, if it has one, and then its offset."""

    def __init__(self) -> None:
        self.homes: dict[Buffer, _Home] = {}
        self.lasting: dict[Buffer, None] = {}
        self.residents: dict[int, list[Buffer]] = defaultdict(list)

    def visit(self, block: list[Node], outer: list[tuple[list[Node], int]]) -> None:
        for at, node in enumerate(block):
            trail = [*outer, (block, at)]
            for region in () if isinstance(node, Loop) else node.reads:
                self._use(region, node, trail, fills=False)
            for region in node.writes:
                self._use(region, node, trail, fills=isinstance(node, LaunchNode | Loop))
            for inner in node.blocks:
                self.visit(inner, trail)
            # A loop reads its guard as soon as its condition has made it.
            for region in node.reads if isinstance(node, Loop) else ():
                condition = node.blocks[0]
                home = self.homes.get(region.buffer) if region.buffer else None
                is_made = home is not None and home.block is condition
                inside = [(condition, len(condition))] if is_made else []
                self._use(region, node, trail + inside, fills=False)

    def _use(
        self, region: Region, node: Node, trail: list[tuple[list[Node], int]], fills: bool
    ) -> None:
        if (buffer := region.buffer) is None or buffer.kept or buffer in self.lasting:
            return
        if buffer not in self.homes and fills and region.view.nbytes == buffer.size:
            self.homes[buffer] = _Home(len(trail) - 1, trail[-1][0], frozenset(node.members), set())
        home = self.homes.get(buffer)
        is_within = home and home.depth < len(trail) and trail[home.depth][0] is home.block
        if home and is_within and home.members.issubset(node.members):
            home.users.add(trail[home.depth][1])
        else:
            self.homes.pop(buffer, None)
            self.lasting[buffer] = None

    def layout(self, block: list[Node]) -> tuple[int, dict[Buffer, int]]:
        """The bytes that a block needs while it runs, and where each buffer lies in them."""
        ancestors: list[int] = []
        tenants: list[tuple[set[int], int, dict[Buffer, int]]] = []
        for at, node in enumerate(block):
            ancestors.append(
                functools.reduce(operator.or_, (ancestors[a] | 1 << a for a in node.after), 0)
            )
            # A node's blocks never run at the same time.
            if inner := [self.layout(each) for each in node.blocks]:
                places = {buffer: offset for _, found in inner for buffer, offset in found.items()}
                tenants.append(({at}, max(size for size, _ in inner), places))
        ancestors.append((1 << len(block)) - 1)
        tenants += (
            (self.homes[b].users, _rounded(b.size), {b: 0}) for b in self.residents[id(block)]
        )

        slots: list[_Slot] = []
        offsets: dict[Buffer, int] = {}
        total = 0
        for users, size, places in sorted(tenants, key=lambda tenant: min(tenant[0])):
            finished = functools.reduce(operator.and_, (ancestors[user] for user in users))
            free = [s for s in slots[-_SLOTS_TRIED:] if s.size >= size and not s.users & ~finished]
            if not free:
                slots.append(_Slot(total, size))
                total += size
            slot = min(free or slots[-1:], key=lambda each: each.size)
            slot.users |= sum(1 << user for user in users)
            offsets.update((buffer, slot.offset + offset) for buffer, offset in places.items())
        return total, offsets
