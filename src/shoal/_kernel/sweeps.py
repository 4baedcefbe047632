"""Tells which launches over partitions are parts of one run."""

from collections import deque
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from shoal._kernel.partition import Partition

Shared = TypeVar("Shared")

# A process that only ever runs its own part finishes none.
_MOST_UNFINISHED = 64


@dataclass(eq=False)
class _Sweep(Generic[Shared]):
    key: Any
    shared: Shared
    left: list[range]

    def take(self, part: Partition) -> bool:
        start, stop = part.offset, part.offset + part.count
        for at, gap in enumerate(self.left):
            if gap.start <= start and stop <= gap.stop:
                self.left[at : at + 1] = filter(
                    None, (range(gap.start, start), range(stop, gap.stop))
                )
                return True
        return False


class Sweeps(Generic[Shared]):
    """Runs that have begun. A part belongs to the oldest that has yet to run all its samples."""

    def __init__(self) -> None:
        self._unfinished: deque[_Sweep[Shared]] = deque(maxlen=_MOST_UNFINISHED)

    def begin(self, key: Any, part: Partition, shared: Shared) -> None:
        sweep = _Sweep((key, part.total), shared, [range(part.total)])
        sweep.take(part)
        self._unfinished.append(sweep)

    def join(self, key: Any, part: Partition) -> Shared | None:
        """What the parts of its run share, or None if it is the first of them."""
        for sweep in self._unfinished:
            if sweep.key == (key, part.total) and sweep.take(part):
                if not sweep.left:
                    self._unfinished.remove(sweep)
                return sweep.shared
        return None
