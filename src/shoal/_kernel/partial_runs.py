"""Tells which launches over partitions are parts of one run."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from shoal._errors import ArgumentValueError
from shoal._kernel.partition import Partition

Shared = TypeVar("Shared")

# A process that only ever runs its own part finishes no run, so what is kept of them is bounded.
MOST_AHEAD = 10_000
_MOST_KEYS = _MOST_GROUPS = 1024


@dataclass
class _Group(Generic[Shared]):
    """Runs in a row that have the same samples left."""

    left: list[range]
    runs: deque[Shared] = field(default_factory=deque)
    has_lost_oldest: bool = False


class PartialRuns(Generic[Shared]):
    """Runs that have begun. A part belongs to the oldest that has yet to run all its samples."""

    def __init__(self) -> None:
        self._unfinished: dict[Any, list[_Group[Shared]]] = {}

    def begin(self, key: Any, part: Partition, shared: Shared) -> None:
        groups = self._unfinished.pop((key, part.total), [])
        self._unfinished[key, part.total] = groups
        _add(groups, len(groups), _without([range(part.total)], part), shared)
        del groups[:-_MOST_GROUPS]
        if len(self._unfinished) > _MOST_KEYS:
            del self._unfinished[next(iter(self._unfinished))]

    def join(self, key: Any, part: Partition) -> Shared | None:
        """What the parts of its run share, or None if it is the first of them."""
        groups = self._unfinished.get((key, part.total), [])
        for at, group in enumerate(groups):
            if (left := _without(group.left, part)) is None:
                continue
            if group.has_lost_oldest:
                raise ArgumentValueError(
                    f"{part} is more than {MOST_AHEAD:,} calls behind another part that uses the "
                    "same shoal.rng. Give each part its own shoal.rng, all of the same seed."
                )
            shared = group.runs.popleft()
            if not group.runs:
                del groups[at]
            _add(groups, at, left, shared)
            if not groups:
                del self._unfinished[key, part.total]
            return shared
        return None


def _without(gaps: list[range], part: Partition) -> list[range] | None:
    """What is left once the part has run, or None if some of it has run already."""
    start, stop = part.offset, part.offset + part.count
    for at, gap in enumerate(gaps):
        if gap.start <= start and stop <= gap.stop:
            rest = filter(None, (range(gap.start, start), range(stop, gap.stop)))
            return [*gaps[:at], *rest, *gaps[at + 1 :]]
    return None


def _add(groups: list[_Group[Shared]], at: int, left: list[range] | None, shared: Shared) -> None:
    if not left:
        return
    if not at or groups[at - 1].left != left:
        groups.insert(at, _Group(left))
        at += 1
    (group := groups[at - 1]).runs.append(shared)
    if len(group.runs) > MOST_AHEAD:
        group.runs.popleft()
        group.has_lost_oldest = True
