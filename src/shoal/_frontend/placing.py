"""Decides where arrays live: in registers, in the lane's memory, or nowhere until they are read.

An array starts in the cheapest place. A use that shows it to be the wrong one asks for the array to
be stored. The trace is then thrown away, and the kernel is traced again. An array's origin, the
place where it is made, names it from one trace to the next.
"""

from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from shoal._frontend.values import Slot
from shoal._ir.nodes import Loop, Value

# What needs each element as a value of its own, such as `tolist`, takes no more than these.
MAX_UNROLLED = 4096
# A load or a store costs about as much as so many selects.
_SELECTS_PER_ACCESS = 4


class Limits(NamedTuple):
    """The size limits of arrays in registers.

    `whole` is the most elements that one can have. One of up to `indexed` stays in registers even
    if it is indexed at run time.
    """

    whole: int
    indexed: int


USUAL = Limits(128, 16)
CROWDED = Limits(64, 16)  # for a kernel that has far more values alive than there are registers
UNROLLED = Limits(MAX_UNROLLED, MAX_UNROLLED)


class OpenLoop(NamedTuple):
    """A loop whose body is being traced. What is older than `opened` was made before it."""

    loop: Loop
    opened: int
    has_counter: bool


class NeedsStoring(Exception):
    """The signal that the trace cannot go on until an array is stored, with its origin."""


class _StoreRequest(NamedTuple):
    """A request that the next trace store the array of an origin."""

    origin: Hashable


class _Use(NamedTuple):
    """A use of a small array within a loop. `gain` is what it saves by being in registers."""

    slot: Slot
    loop: Loop | None
    gain: int


@dataclass
class Placing:
    """One trace's record of where its arrays live, and of those that should be stored instead.

    What happens in a part of the trace that is taken back, such as an attempt at a loop, is
    forgotten with it.
    """

    limits: Limits
    stored: frozenset[Hashable] = frozenset()
    fuses: bool = True
    # Whether an array that registers could hold is elsewhere.
    has_left_registers: bool = False
    # Whether registers hold an array too long for `CROWDED`, small matrices aside.
    may_crowd: bool = False
    loops: list[OpenLoop] = field(default_factory=list)
    bounds: dict[Value, Any] = field(default_factory=dict)  # of lengths known only at run time
    constants: dict[Hashable, Any] = field(default_factory=dict)  # tables, by their bytes
    # While a deferred element is computed: the elements so far, and the offsets read from memory.
    elements: dict[Hashable, tuple[Value, Any]] | None = None
    loads: list[tuple[Any, Value]] | None = None
    is_checked: bool = False  # whether what is read belongs to an array found to be usable
    _events: list[Hashable] = field(default_factory=list)
    _counts: Counter[Hashable] = field(default_factory=Counter)

    def count(self, event: Hashable) -> int:
        """Note an event, and say how often it has happened before."""
        self._events.append(event)
        self._counts[event] += 1
        return self._counts[event] - 1

    def ask_to_store(self, origin: Hashable) -> None:
        self.count(_StoreRequest(origin))

    def is_asked_for(self, origin: Hashable) -> bool:
        return self._counts[_StoreRequest(origin)] > 0

    def to_store(self) -> set[Hashable]:
        """The origins of the arrays that the next trace must store."""
        gains = Counter[tuple[Slot, Loop | None]]()
        for use in (event for event in self._events if type(event) is _Use):
            gains[use.slot, use.loop] += use.gain
        indexed = {slot.origin for (slot, _), gain in gains.items() if gain < 0}
        return indexed | {event.origin for event in self._events if type(event) is _StoreRequest}

    def note_use(self, slot: Slot, elements: int = 0, selects: int = 0) -> None:
        """Weigh a small array's elements at known places against the selects for other places."""
        if slot.origin is not None and len(slot.value) > self.limits.indexed:
            loop = self.loops[-1].loop if self.loops else None
            self.count(_Use(slot, loop, _SELECTS_PER_ACCESS * elements - selects))

    @contextmanager
    def unrolling(self) -> Iterator[None]:
        """Keep whatever is made meanwhile in registers."""
        usual, self.limits = self.limits, self.limits._replace(whole=MAX_UNROLLED)
        try:
            yield
        finally:
            self.limits = usual

    def mark(self) -> int:
        return len(self._events)

    def rewind(self, mark: int) -> None:
        self._counts.subtract(self._events[mark:])
        del self._events[mark:]
