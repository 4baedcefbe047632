"""The inside of a stream: its queue, and how it waits for other streams."""

import functools
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from shoal._backends.interface import LEGACY_DEFAULT, PER_THREAD_DEFAULT, Marker
from shoal._errors import StreamError
from shoal._process.lifetimes import Finalizer, WeakValues
from shoal._process.threads import Latch
from shoal._runtime import foreign_streams
from shoal._runtime.devices import CPU, Device, backend_of
from shoal._runtime.timeline import FOR_GOOD, Chore, Timeline, chores, next_ticket, tidy

_defaults: dict[Device, "Channel"] = {}
_by_handle: WeakValues["Channel"] = WeakValues()


class Callback(NamedTuple):
    """A `stream.call` under way, and how far its stream had waited for others before it."""

    channel: "Channel"
    ticket: int
    waited: dict[Timeline, int]


class _Running(threading.local):
    """The `stream.call` that each thread is inside, if any."""

    callback: Callback | None = None


running = _Running()
# The tickets of the `stream.call`s that other threads have yet to finish.
deferred_functions: set[int] = set()


class Mark:
    """A point in a stream. It is placed in the queue once the work before it is there."""

    def __init__(self, timeline: Timeline, timed: bool) -> None:
        self.timeline, self._timed, self.is_placed = timeline, timed, Latch()
        self._marker: Marker | None = None
        self.ticket = next_ticket()

    def place(self) -> None:
        try:
            self._marker = self.timeline.queue.mark(self._timed)
        finally:
            self.is_placed.set()

    def marker(self) -> Marker:
        self.is_placed.wait()
        assert self._marker is not None, "the device failed while the event was recorded"
        return self._marker


class Channel:
    """A stream as the rest of shoal sees it. Memory that it has used keeps it alive.

    With a `handle` it wraps a foreign stream, and without the `foreign` object that the handle came
    from, it is for one use only. `captured` collects what its work needs during a capture.
    """

    def __init__(self, device: Device, handle: int | None = None, foreign: Any = None) -> None:
        tidy()
        self.device, self.queue = device, backend_of(device).new_queue(handle)
        self.is_default = self.is_closed = False
        # Others can add work to a foreign stream, which would overtake any that was held back.
        self.may_defer, self.is_foreign = handle is None, handle is not None
        self.captured: list[object] | None = None
        owner = foreign_streams.keeper(device, handle, foreign)
        self.timeline = timeline = Timeline(self, device, self.queue, self.is_foreign, owner)
        self.backlog = timeline.backlog
        self._finalizer = Finalizer(chores.add, Chore([timeline], timeline.release))
        self._key = None
        if self.queue.handle is not None and (handle is None or foreign is not None):
            self._key = _key(device, self.queue.handle)
            _by_handle.put(self._key, self)

    @property
    def defers(self) -> bool:
        """Whether new work goes to its backlog, for another thread to give to the queue."""
        return self.may_defer and (self.device is CPU or self.backlog.is_busy)

    def enqueue(self, job: Callable[[], object], blocks: bool = False) -> None:
        """`blocks` says that the job waits on the host, which the caller should be spared."""
        if self.may_defer and (blocks or self.backlog.is_busy) and running.callback is None:
            self.backlog.add(next_ticket(), job)
        else:
            job()

    def call(self, function: Callable[[], object]) -> None:
        timeline = self.timeline
        callback = Callback(self, next_ticket(), timeline.waited.copy())

        def job() -> None:
            outer = running.callback
            try:
                self.queue.synchronize()
                if not timeline.is_given_up:
                    running.callback, timeline.is_in_function = callback, True
                    function()
            finally:
                running.callback, timeline.is_in_function = outer, outer is not None
                deferred_functions.discard(callback.ticket)

        timeline.last = timeline.last_function = next_ticket()
        if self.may_defer:
            deferred_functions.add(callback.ticket)
        self.enqueue(job, blocks=True)

    def mark(self, timed: bool) -> Mark:
        mark = Mark(self.timeline, timed)
        self.enqueue(mark.place)
        return mark

    def wait_for_ticket(self, other: "Channel", ticket: int) -> None:
        if other is self:
            return
        mine, theirs = self.timeline, other.timeline
        ticket = max(ticket, theirs.floor)
        if theirs.completed >= ticket or mine.waited.get(theirs, 0) >= ticket:
            return
        other.refuse_if_capturing("waited for by another stream")
        self.wait_for_mark(other.mark(timed=False))

    def wait_for_mark(self, mark: Mark) -> None:
        if self.timeline.is_capturing():
            mark.marker().synchronize()  # a capture may not depend on work outside it
            return
        is_native = mark.is_placed.is_set and self.device is not CPU
        self.enqueue(lambda: self.queue.wait(mark.marker()), blocks=not is_native)
        if running.callback is None:
            self.timeline.note_wait(mark.timeline, mark.ticket)

    def close(self) -> None:
        """Once its work has ended."""
        self.is_closed, self.timeline.completed = True, FOR_GOOD
        _by_handle.discard(self._key)

    def refuse_if_closed(self) -> None:
        if self.is_closed:
            raise StreamError(
                "This stream has been closed. Make another with shoal.Stream(device)."
            )

    def refuse_if_capturing(self, action: str) -> None:
        if self.timeline.is_capturing():
            raise StreamError(
                f"A stream cannot be {action} while it is being captured, since its work has not "
                "run. Do that after the capture."
            )


def default_channel(device: Device) -> Channel:
    """The one that finishes each operation before the call returns."""
    if device not in _defaults:
        channel = Channel(device)
        channel.is_default, channel.may_defer = True, False
        channel.timeline.is_default, channel.timeline.has_checkpoints = True, False
        _defaults.setdefault(device, channel)
    return _defaults[device]


def runs_in_call_order(channel: Channel) -> bool:
    """Whether what the host knows now still holds when new work runs.

    A capture may be replayed at any time, and a deferred function may change anything first.
    """
    return not (deferred_functions or channel.timeline.is_capturing())


def _key(device: Device, handle: int) -> tuple[Device, int, int]:
    return device, handle, threading.get_ident() if handle == PER_THREAD_DEFAULT else 0


@functools.lru_cache(maxsize=64)
def _keep_alive(channel: Channel) -> None:
    """A library's stream is asked for on every call, and wrapping it anew would be slow."""


def _wrapped(device: Device, handle: int) -> Channel | None:
    return _by_handle.get(_key(device, handle))


def wrapping(device: Device, handle: int, foreign: Any) -> Channel:
    if (channel := _wrapped(device, handle)) is None:
        channel = Channel(device, handle, foreign)
        if foreign is not None and not isinstance(foreign, int):
            _keep_alive(channel)
    return channel


def following(device: Device, current: Callable[[], Any]) -> Callable[[int], Channel]:
    """What gives the channel of a library's `current` stream from its handle. It keeps the last."""
    last: tuple[int, Any] = -1, None

    def channel_of(handle: int) -> Channel:
        nonlocal last
        known, channel = last
        if handle != known or channel.is_closed:
            channel = wrapping(device, handle or LEGACY_DEFAULT, current())
            last = (-1, None) if handle == PER_THREAD_DEFAULT else (handle, channel)
        return channel  # type: ignore[no-any-return]

    return channel_of


def named_by_protocol(device: Device, handle: int) -> tuple[Channel, bool]:
    """The channel of a bare handle, and whether it is sure to outlive this moment."""
    channel = wrapping(device, handle, foreign_streams.owner_of(device, handle))
    return channel, _wrapped(device, handle) is channel
