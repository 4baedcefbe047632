"""How far each stream's work has come, and what is held until it has come further.

A ticket is a number from one counter, drawn as work enters a stream.
"""

import itertools
import sys
import time
import weakref
from collections import deque
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple, Protocol

from shoal._backends.interface import Backend, Cancellable, ControlBlock, Marker, Queue
from shoal._errors import DeviceError
from shoal._process.lifetimes import WeakSet
from shoal._runtime.backlog import Backlog
from shoal._runtime.devices import CPU, Device, backend_of
from shoal._runtime.watch import Watch

next_ticket = itertools.count(1).__next__
# The ticket of the last change to any memory's users.
latest = [0]
FOR_GOOD = sys.maxsize

# At most so many checkpoints are recorded in so many seconds.
_CHECKPOINTS, _CHECKPOINT_SECONDS = 8, 0.005


# An interrupted call: its operations, its own control blocks, whether it was to wait, the type of
# what it met, and what its work still uses. Making anything but a tuple could be interrupted too.
Interruption = tuple[Sequence[Any], Sequence[ControlBlock], bool, type, object]


class Replayed(Protocol):
    """A graph on a stream. `stamp` is the ticket that its arrays keep through later launches."""

    launched_at: int
    stamp: int

    def cancel(self) -> None: ...


class _Checkpoint(NamedTuple):
    """An event in a GPU's queue, which tells that all older tickets have ended."""

    ticket: int
    marker: Marker
    time: float


class Timeline:
    """The state of a stream's work, which outlives a dropped stream until the work has ended.

    `completed` is a ticket up to which all work has ended, and `last` that of the newest work.
    A graph that is launched again draws no tickets for its arrays, but raises `floor`, and older
    tickets then count as that. `shared` is the last write to memory that another library will read
    without asking, and `promised` the last such write whose call has returned. `waited` tells how
    far it has waited for other timelines. `owner` keeps a foreign queue valid; without one, that
    may go at any time.
    """

    def __init__(
        self, channel: object, device: Device, queue: Queue, is_foreign: bool, owner: Any
    ) -> None:
        self.device, self.queue, self._channel = device, queue, weakref.ref(channel)
        self.is_default, self.is_exposed = False, is_foreign
        self.is_valid_alone, self._owner = not is_foreign or owner is not None, owner
        self.watch = Watch(device)
        self.backlog = Backlog(self.watch.add_error)
        self.completed = self.last = self.floor = self.cancelled_at = 0
        self.shared = self.promised = 0
        self.waited: dict[Timeline, int] = {}
        self.shared_control: ControlBlock | None = None  # of launches that nobody asks about
        self.spare_controls: list[ControlBlock] = []  # for warm calls that wait
        self.replays: WeakSet[Replayed] = WeakSet()
        self.interruptions: list[Interruption] = []
        self.last_function = 0  # the ticket of the last `stream.call`
        self.is_in_function = self.is_given_up = False
        self.has_checkpoints, self._next_checkpoint = device is not CPU, 0.0
        self._checkpoints: deque[_Checkpoint] = deque(maxlen=_CHECKPOINTS)
        timelines.add(self)

    @property
    def can_be_asked(self) -> bool:
        return self.is_valid_alone or self._channel() is not None

    def is_capturing(self) -> bool:
        return self.is_exposed and self.completed != FOR_GOOD and self.queue.is_capturing()

    def has_reached(self, ticket: int) -> bool:
        ticket = max(ticket, self.floor)
        if self.completed < ticket and not self.backlog.is_busy and not self.is_capturing():
            now = next_ticket()
            if not self.backlog.is_busy and self.queue.is_idle() and self.completed < now:
                self.completed = now
        return self.completed >= ticket

    def drain(self) -> None:
        upto = next_ticket()
        if self.backlog.is_busy:
            self.backlog.join()
        self.queue.synchronize()
        if self.completed < upto:
            self.completed = upto

    def note_wait(self, other: "Timeline", ticket: int) -> None:
        if other not in self.waited:
            for each, upto in self.waited.copy().items():
                if each.completed >= upto:
                    self.waited.pop(each, None)
        self.waited[other], self.last = max(ticket, self.waited.get(other, 0)), next_ticket()

    def checkpoint(self, writes_shared: bool) -> None:
        """Mark a GPU's queue now and then, before a kernel, so that Ctrl-C can tell what had ended.

        It is always marked where promised work ends, and work that may be cancelled begins.
        """
        if (now := time.monotonic()) < self._next_checkpoint and (
            writes_shared or self.promised <= self._checkpoints[-1].ticket
        ):
            return
        if not self.backlog.is_busy:
            ticket = next_ticket()
            (points := self._checkpoints).append(_Checkpoint(ticket, self.queue.mark(False), now))
            if len(points) == _CHECKPOINTS:
                self._next_checkpoint = points[0].time + _CHECKPOINT_SECONDS

    def first_unfinished(self) -> int:
        """A ticket before which all work is known to have ended."""
        now = next_ticket()
        if self.device is CPU:
            return self.backlog.first_ticket() or now
        if self.can_be_asked and self.has_reached(now):
            return now
        for point in self._checkpoints.copy():
            if self.completed < point.ticket and point.marker.is_reached():
                self.completed = point.ticket
        return self.completed + 1

    def has_ended(self) -> bool:
        """Whether its own work has, which is not to ask about others' on a foreign queue."""
        if self.completed >= max(self.last, self.floor) and not self.backlog.is_busy:
            return True
        return self.has_reached(next_ticket()) if self.can_be_asked else self.watch.is_settled()

    def release(self) -> None:
        """Once it has ended, and its stream has gone."""
        self.watch.report(has_ended=self.is_valid_alone)
        control, self.shared_control = self.shared_control, None
        is_unused = self.is_valid_alone or self.completed >= self.last
        self.completed, self.waited = FOR_GOOD, {}
        timelines.discard(self)
        while self.spare_controls:
            backend_of(self.device).recycle_control(self.spare_controls.pop())
        if control is not None and is_unused:
            backend_of(self.device).recycle_control(control)


class Chore:
    """What is to be done, and to be kept, until some streams' present work has ended."""

    def __init__(
        self,
        streams: Collection[Timeline],
        action: Callable[[], object],
        running: Sequence[Cancellable] = (),
        kept: object = None,
    ) -> None:
        self.streams, self.action, self._running, self._kept = streams, action, running, kept
        self._ticket = 0

    def is_due(self) -> bool:
        self._ticket = self._ticket or next_ticket()
        return not any(each.is_busy for each in self._running) and all(
            each.completed >= self._ticket or each.has_ended() for each in list(self.streams)
        )


timelines: set[Timeline] = set()
chores: set[Chore] = set()


def tidy() -> None:
    """Do the chores that are due. An interrupt may skip one, but none is done twice."""
    for chore in chores.copy():
        try:
            if chore.is_due():
                chores.remove(chore)
                chore.action()
        except KeyError:  # another thread has taken it
            pass
        except (
            DeviceError
        ):  # a GPU that has failed, or a forked child's, is not the caller's affair
            chores.discard(chore)


def recycle(backend: Backend, controls: Sequence[ControlBlock]) -> None:
    for control in controls:
        control.reset()
        backend.recycle_control(control)


def is_any_capturing() -> bool:
    return any(each.is_exposed and each.can_be_asked and each.is_capturing() for each in _all())


def is_idle(device: Device) -> bool:
    """Whether all work that was given to a device has ended, and none is being captured."""
    here = [each for each in _all() if each.device is device]
    return not is_any_capturing() and all(each.has_ended() for each in here)


def wait_for_queues(device: Device) -> None:
    """For a call in which the driver would wait for them, deaf to Ctrl-C and to a cancel."""
    if device is not CPU and not is_any_capturing():
        for each in _all():
            if each.device is device and each.can_be_asked and not each.has_ended():
                each.queue.synchronize()


def _all() -> set[Timeline]:
    return timelines.copy()
