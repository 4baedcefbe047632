"""`shoal.Stream` and `shoal.Event`, the public faces of a channel and of a mark."""

import operator
from collections.abc import Callable
from types import TracebackType
from typing import Any, Self

from shoal._errors import ArgumentTypeError, ArgumentValueError, StreamError
from shoal._process.lifetimes import WeakValues
from shoal._runtime import foreign_streams, leaving  # noqa: F401 (it hooks exits and forks)
from shoal._runtime.cancelling import WHOLE_STREAM, recover
from shoal._runtime.channels import Channel, Mark, default_channel, running, wrapping
from shoal._runtime.devices import CPU, Device
from shoal._runtime.submitting import submit
from shoal._runtime.threading_state import refuse_if_recording, this_thread, watched_exit, when_left
from shoal._runtime.timeline import Timeline, next_ticket
from shoal._runtime.views import Viewing, view_in

_streams: WeakValues["Stream"] = WeakValues()  # by their channels


class Event:
    """A point in a stream, made by `stream.record()`. Another stream can `wait_for` it."""

    def __init__(self, timeline: Timeline, timed: bool) -> None:
        self._mark = Mark(timeline, timed)

    @property
    def is_done(self) -> bool:
        """Whether the work before it has finished."""
        return self._mark.is_placed.is_set and self._mark.marker().is_reached()

    def synchronize(self) -> None:
        """Wait for the work before it. Ctrl-C cancels its stream's kernels."""
        refuse_if_recording("an event cannot be waited for", "Do that after the recording.")
        timeline = self._mark.timeline
        try:
            self._mark.marker().synchronize()
        except KeyboardInterrupt:
            timeline.interruptions.append((WHOLE_STREAM, (), True, KeyboardInterrupt, None))
            recover(timeline)
            raise

    def elapsed_since(self, earlier: "Event") -> float:
        """The seconds from an earlier event of the same device to this one. Waits for both."""
        device = self._mark.timeline.device
        if not isinstance(earlier, Event) or earlier._mark.timeline.device is not device:
            raise ArgumentValueError(f"elapsed_since needs another Event of {device}.")
        earlier.synchronize()
        self.synchronize()
        return self._mark.marker().seconds_since(earlier._mark.marker())


class Stream:
    """An ordered queue of work on one device. `Stream(device)` makes an asynchronous one.

    Inside `with stream:`, this thread's work on that device goes to it.
    """

    def __init__(self, device: str | Device = "cpu") -> None:
        self._channel = Channel(Device(device))
        _streams.put(self._channel, self)

    @classmethod
    def default(cls, device: str | Device = "cpu") -> "Stream":
        """The stream that finishes each operation before the call returns."""
        return stream_for(default_channel(Device(device)))

    @classmethod
    def adopt(cls, foreign: Any, device: str | Device | None = None) -> "Stream":
        """Wrap a PyTorch or CuPy stream, an object with `__cuda_stream__`, or a handle.

        It is never destroyed here. `device` is for one that does not tell its own.
        """
        return foreign if isinstance(foreign, Stream) else stream_for(channel_of(foreign, device))

    @property
    def device(self) -> Device:
        """Where its work runs."""
        return self._channel.device

    @property
    def is_default(self) -> bool:
        """Whether it finishes each operation before the call returns."""
        return self._channel.is_default

    @property
    def is_idle(self) -> bool:
        """Whether all its work has finished."""
        return self._usable("asked whether it is idle").timeline.has_reached(next_ticket())

    @property
    def handle(self) -> int | None:
        """The CUDA stream, once all work so far has been given to it. None on the CPU."""
        (channel := self._channel).refuse_if_closed()
        if channel.queue.handle is not None and running.callback is None:
            channel.backlog.join()
            channel.timeline.is_exposed = True
        return channel.queue.handle

    def __cuda_stream__(self) -> tuple[int, int]:
        if (handle := self.handle) is None:
            raise ArgumentTypeError('A stream of the CPU is no CUDA stream. Use Stream("cuda").')
        return 0, handle

    def synchronize(self) -> None:
        """Wait for its work, and raise the first failure among it. Ctrl-C cancels its kernels."""
        channel = self._usable("synchronized")
        if running.callback and running.callback.channel is not channel:
            raise StreamError("A function given to stream.call cannot wait for another stream.")
        submit(channel, WHOLE_STREAM, wait=True)

    def record(self) -> Event:
        """An event after the work so far."""
        channel = self._usable("given an event")
        channel.enqueue((event := Event(channel.timeline, timed=True))._mark.place)
        return event

    def wait_for(self, what: Any) -> None:
        """Hold later work back until an array's pending work, an event or a stream is done."""
        (channel := self._channel).refuse_if_closed()
        refuse_if_recording("a stream cannot wait", "Order recorded work with shoal.after.")
        if isinstance(what, Event):
            channel.wait_for_mark(what._mark)
        elif isinstance(what, Stream):
            channel.wait_for_ticket(what._channel, next_ticket())
        elif isinstance(what, Viewing):
            for use in view_in(what).memory.uses():
                channel.wait_for_ticket(*use)
        else:
            raise ArgumentTypeError(
                f"wait_for takes a shoal Array, Event or Stream, not {type(what).__name__}. Wrap "
                "a foreign one with shoal.asarray or Stream.adopt."
            )

    def call(self, function: Callable[[], object]) -> None:
        """Run `function()` after the work so far and before any later work.

        On a created stream it runs on another thread, and what it raises comes out of the next
        `synchronize`. Its own use of arrays is ordered on this stream alone.
        """
        channel = self._usable("given a Python function")
        if not callable(function):
            raise ArgumentTypeError(f"stream.call needs a function, not {type(function).__name__}.")
        channel.call(function)

    def close(self) -> None:
        """Wait for its work, then refuse any more. Its arrays move to the default stream."""
        if (channel := self._channel).is_default:
            raise StreamError("A device's default stream cannot be closed.")
        if not channel.is_closed:
            upto = next_ticket()
            try:
                self.synchronize()
            finally:
                if channel.timeline.completed >= upto:  # or else it was not waited for
                    channel.close()

    def __enter__(self) -> Self:
        self._channel.refuse_if_closed()
        entered = this_thread.entered
        entered[when_left(self, entered.pop)] = self._channel
        return self

    @watched_exit
    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        entered = this_thread.entered
        if mine := [key for key, channel in entered.items() if channel is self._channel]:
            del entered[mine[-1]]

    def __reduce__(self) -> tuple[Any, ...]:
        if not self.is_default:
            raise ArgumentTypeError("A stream belongs to its process, and cannot be pickled.")
        # cloudpickle would copy the code of the bound `Stream.default`, without its globals.
        return operator.methodcaller("default", self.device), (Stream,)

    def __repr__(self) -> str:
        channel = self._channel
        sort = "default" if channel.is_default else "adopted" if channel.is_foreign else "created"
        return f"<shoal.Stream on {self.device}, {'closed' if channel.is_closed else sort}>"

    def _usable(self, action: str) -> Channel:
        self._channel.refuse_if_closed()
        refuse_if_recording(f"a stream cannot be {action}", "Do that after the recording.")
        self._channel.refuse_if_capturing(action)
        return self._channel


def stream_for(channel: Channel) -> Stream:
    """The same object for as long as anything holds it."""
    if (stream := _streams.get(channel)) is None:
        stream = Stream.__new__(Stream)
        stream._channel = channel
        _streams.put(channel, stream)
    return stream


def channel_of(stream: Any, device: str | Device | None = None) -> Channel:
    """That of whatever `Stream.adopt` takes. A channel stands for itself."""
    if isinstance(stream, Stream):
        return stream._channel
    if isinstance(stream, Channel):
        return stream
    return wrapping(*foreign_streams.identify(stream, device), stream)


def named_channel(stream: Any, device: Device) -> Channel | None:
    """That of the stream given in a call, or else of the thread's current one for the device."""
    if stream is None:
        for entered in reversed(this_thread.entered.values()):
            if entered.device is device:
                return entered
        return None
    channel = channel_of(stream, None if device is CPU else device)
    if channel.device is not device:
        raise ArgumentValueError(
            f"The stream belongs to {channel.device}, but the work is for {device}. Name one "
            "device for both."
        )
    return channel
