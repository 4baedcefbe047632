"""Works out a block's edges from the bytes that its nodes read and write."""

import bisect
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from shoal._backends.schedule import walk
from shoal._errors import GraphError
from shoal._graph.nodes import Buffer, Line, Node, Path, Region


class RegionIndex:
    """A set of regions that can be searched for overlaps.

    Regions of about the same length share a sorted list, which bounds how far back a search looks.
    """

    def __init__(self) -> None:
        self._sorted: dict[Buffer | None, dict[int, list[Region]]] = defaultdict(dict)

    def add(self, region: Region) -> None:
        bits = (region.end - region.start).bit_length()
        bisect.insort(self._sorted[region.buffer].setdefault(bits, []), region, key=_start)

    def overlapping(self, region: Region) -> Iterator[Region]:
        for bits, regions in self._sorted[region.buffer].items():
            first = bisect.bisect_left(regions, region.start - (1 << bits), key=_start)
            last = bisect.bisect_left(regions, region.end, key=_start)
            yield from filter(region.overlaps, regions[first:last])


def _start(region: Region) -> int:
    return region.start


class _Use(NamedTuple):
    """A read or a write of a region: its node's place, its forks and its source line."""

    place: int
    path: Path
    line: Line


class _History:
    """A region's last write, and the reads since.

    `neighbours` are the histories of the regions that overlap it, its own included. `seen` says how
    many of the reads each neighbour's last write already follows.
    """

    def __init__(self) -> None:
        self.neighbours: list[_History] = [self]
        self.writer: _Use | None = None
        self.readers: list[_Use] = []
        self.seen: dict[_History, int] = {}


class Dependencies:
    """The reads and writes of one block so far, from which each new node's edges follow."""

    def __init__(self) -> None:
        self._index = RegionIndex()
        self._ancestors: dict[int, int] = {}  # by place, a bit for each place that it follows
        self._histories: dict[Region, _History] = {}

    def place(self, node: Node, at: int) -> set[int]:
        """Note the uses of the node at a place, and return the places that it must follow."""
        uses: dict[tuple[Region, bool], _Use] = {}
        for inner in walk([node]):
            for is_write, regions in ((False, inner.reads), (True, inner.writes)):
                for region in regions:
                    uses.setdefault((region, is_write), _Use(at, node.path, inner.line))
        earlier = set()
        for (region, is_write), use in uses.items():
            for other in self._conflicts(region, is_write):
                if use.path:
                    _refuse_race(other, use, region)
                earlier.add(other.place)
        for (region, is_write), use in uses.items():
            history = self._histories[region]
            if is_write:
                for neighbour in history.neighbours:
                    neighbour.seen[history] = len(neighbour.readers)
                history.writer, history.readers, history.seen = use, [], {}
            elif (region, True) not in uses:
                history.readers.append(use)
        return earlier - {at}

    def nearest(self, at: int, earlier: set[int]) -> list[int]:
        """The fewest of the `earlier` places from which all the others are reached by edges."""
        kept, covered = [], 0
        for place in sorted(earlier, reverse=True):
            if not covered & (bit := 1 << place):
                kept.append(place)
                covered |= self._ancestors[place] | bit
        self._ancestors[at] = covered
        return kept[::-1]

    def users(self, region: Region) -> set[int]:
        return {use.place for use in self._conflicts(region, is_write=True)}

    def _conflicts(self, region: Region, is_write: bool) -> Iterator[_Use]:
        if (history := self._histories.get(region)) is None:
            history = self._histories[region] = _History()
            for other in map(self._histories.__getitem__, self._index.overlapping(region)):
                history.neighbours.append(other)
                other.neighbours.append(history)
            self._index.add(region)
        for neighbour in history.neighbours:
            if neighbour.writer:
                yield neighbour.writer
            if is_write:
                yield from neighbour.readers[neighbour.seen.get(history, 0) :]


def _refuse_race(first: _Use, second: _Use, region: Region) -> None:
    for (fork, branch), (other_fork, other_branch) in zip(first.path, second.path, strict=False):
        if fork is other_fork and branch != other_branch:
            raise GraphError(
                f"Two branches of a fork race for {region}, which at least one of them writes:\n"
                f"  {first.line}\n  {second.line}\n"
                "Give each branch its own array (and its own shoal.rng), or use one branch."
            )
