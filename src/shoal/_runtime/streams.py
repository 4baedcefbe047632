"""Streams, and the one path by which work reaches a device."""

import functools
import operator
import threading
from collections.abc import Callable, Iterable, Sequence
from types import TracebackType
from typing import Any, Self

from shoal._backends.interface import PER_THREAD_DEFAULT
from shoal._errors import ArgumentTypeError, ArgumentValueError, Error, StreamError
from shoal._process.lifetimes import Finalizer, WeakValues
from shoal._runtime import cancelling, capture, foreign_streams, leaving, watch  # noqa: F401
from shoal._runtime.devices import CPU, Device, backend_of
from shoal._runtime.events import Event
from shoal._runtime.operations import Launch, Operation
from shoal._runtime.ordering import submit
from shoal._runtime.threading_state import (
    Callback,
    refuse_if_recording,
    this_thread,
    watched_exit,
    when_left,
)
from shoal._runtime.timeline import FOR_GOOD, Chore, Timeline, chores, tidy
from shoal._runtime.timeline import latest as latest
from shoal._runtime.timeline import next_ticket as next_ticket
from shoal._runtime.views import Memory, View

_defaults: dict[Device, "Stream"] = {}
_by_handle: WeakValues["Stream"] = WeakValues()


class Stream:
    """An ordered queue of work on one device. `Stream(device)` makes an asynchronous one.

    Inside `with stream:`, this thread's work on that device goes to it.
    """

    def __init__(self, device: str | Device = "cpu") -> None:
        self._open(Device(device), None)

    @classmethod
    def default(cls, device: str | Device = "cpu") -> "Stream":
        """The stream that finishes each operation before the call returns."""
        if type(device) is Device and device in _defaults:
            return _defaults[device]
        if (device := Device(device)) not in _defaults:
            stream = cls(device)
            stream._is_default, stream._may_defer = True, False
            stream._timeline.is_default, stream._timeline.has_checkpoints = True, False
            _defaults.setdefault(device, stream)
        return _defaults[device]

    @classmethod
    def adopt(cls, foreign: Any, device: str | Device | None = None) -> "Stream":
        """Wrap a PyTorch or CuPy stream, an object with `__cuda_stream__`, or a handle.

        It is never destroyed here. `device` is for one that does not tell its own.
        """
        if isinstance(foreign, Stream):
            return foreign
        return wrapping(*foreign_streams.identify(foreign, device), foreign)

    def _open(self, device: Device, handle: int | None, foreign: Any = None) -> None:
        """A handle without the `foreign` object that it came from is for one use only."""
        tidy()
        self._device, self._queue = device, backend_of(device).new_queue(handle)
        self._is_default = self._is_closed = False
        # Others can add work to a foreign stream, which would overtake any that was held back.
        self._may_defer, self._is_foreign = handle is None, handle is not None
        self._captured: list[object] | None = None
        owner = foreign_streams.keeper(device, handle, foreign)
        self._timeline = timeline = Timeline(self, device, self._queue, self._is_foreign, owner)
        self._backlog, self._watch = timeline.backlog, timeline.watch
        self._finalizer = Finalizer(chores.add, Chore([timeline], timeline.release))
        if self._queue.handle is not None and (handle is None or foreign is not None):
            self._key = _key(device, self._queue.handle)
            _by_handle.put(self._key, self)

    @property
    def device(self) -> Device:
        """Where its work runs."""
        return self._device

    @property
    def is_default(self) -> bool:
        """Whether it finishes each operation before the call returns."""
        return self._is_default

    @property
    def is_idle(self) -> bool:
        """Whether all its work has finished."""
        self._refuse_if_unusable("asked whether it is idle")
        return self._timeline.has_reached(next_ticket())

    @property
    def handle(self) -> int | None:
        """The CUDA stream, once all work so far has been given to it. None on the CPU."""
        self._refuse_if_closed()
        if self._queue.handle is not None and this_thread.callback is None:
            self._backlog.join()
            self._timeline.is_exposed = True
        return self._queue.handle

    def __cuda_stream__(self) -> tuple[int, int]:
        if (handle := self.handle) is None:
            raise ArgumentTypeError('A stream of the CPU is no CUDA stream. Use Stream("cuda").')
        return 0, handle

    def synchronize(self) -> None:
        """Wait for its work, and raise the first failure among it. Ctrl-C cancels its kernels."""
        self._refuse_if_unusable("synchronized")
        if this_thread.callback and this_thread.callback.stream is not self:
            raise StreamError("A function given to stream.call cannot wait for another stream.")
        self._run(cancelling.WHOLE_STREAM, wait=True)

    def record(self) -> Event:
        """An event after the work so far."""
        self._refuse_if_unusable("given an event")
        return self._record(timed=True)

    def wait_for(self, what: Any) -> None:
        """Hold later work back until an array's pending work, an event or a stream is done."""
        self._refuse_if_closed()
        refuse_if_recording("a stream cannot wait", "Order recorded work with shoal.after.")
        if isinstance(what, Event):
            self._wait_for_event(what)
        elif isinstance(what, Stream):
            self._wait_for_ticket(what, next_ticket())
        elif (view := getattr(what, "_view", None)) is not None:
            for use in view.memory.uses():
                self._wait_for_ticket(*use)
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
        self._refuse_if_unusable("given a Python function")
        if not callable(function):
            raise ArgumentTypeError(f"stream.call needs a function, not {type(function).__name__}.")

        timeline = self._timeline
        callback = Callback(self, next_ticket(), timeline.waited.copy())

        def job() -> None:
            self._queue.synchronize()
            if timeline.is_given_up:
                return
            outer, this_thread.callback = this_thread.callback, callback
            timeline.is_in_function = True
            try:
                function()
            finally:
                this_thread.callback, timeline.is_in_function = outer, outer is not None

        timeline.last = timeline.last_function = next_ticket()
        self._enqueue(job, blocks=True)

    def close(self) -> None:
        """Wait for its work, then refuse any more. Its arrays move to the default stream."""
        if self._is_default:
            raise StreamError("A device's default stream cannot be closed.")
        if not self._is_closed:
            upto = next_ticket()
            try:
                self.synchronize()
            finally:
                if self._timeline.completed >= upto:  # or else it was not waited for
                    self._is_closed, self._timeline.completed = True, FOR_GOOD
                    _by_handle.discard(getattr(self, "_key", None))

    def __enter__(self) -> Self:
        self._refuse_if_closed()
        entered = this_thread.entered
        entered[when_left(self, entered.pop)] = self
        return self

    @watched_exit
    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        entered = this_thread.entered
        if mine := [key for key, stream in entered.items() if stream is self]:
            del entered[mine[-1]]

    def __reduce__(self) -> tuple[Any, ...]:
        if not self._is_default:
            raise ArgumentTypeError("A stream belongs to its process, and cannot be pickled.")
        # cloudpickle would copy the code of the bound `Stream.default`, without its globals.
        return operator.methodcaller("default", self._device), (Stream,)

    def __repr__(self) -> str:
        sort = "default" if self._is_default else "created" if self._may_defer else "adopted"
        return f"<shoal.Stream on {self._device}, {'closed' if self._is_closed else sort}>"

    def _run(self, operations: Sequence[Operation], wait: bool = False) -> None:
        """Submit operations. If it waits, as the default stream does, it raises their failures."""
        if (recorder := this_thread.recorder) is not None:
            if wait:
                refuse_if_recording("no value can be read", "Read it after a launch.")
            return recorder.add(operations)
        if self._is_closed:
            self._refuse_if_closed()
        if this_thread.callback is not None and not self._is_default:
            return Stream.default(self._device)._run(operations)
        timeline = self._timeline
        if timeline.is_exposed and self._queue.is_capturing():
            return capture.add(self, operations)
        if timeline.interruptions:
            cancelling.recover(timeline)
        own: list[Launch] = []
        wait, since = wait or self._is_default, next_ticket()
        try:
            if timeline.has_checkpoints and timeline.last > timeline.completed:
                timeline.checkpoint(operations)
            for operation in operations:
                watch.follow(operation, self._give_control(operation, own, wait))
                wait = self._submit(operation, since) or wait
            if wait:
                timeline.drain()
            elif timeline.shared > since:
                timeline.promised = timeline.shared
        except Error:
            raise
        except BaseException as error:
            timeline.interruptions.append((operations, own, wait, error.__class__))
            cancelling.recover(timeline)
            raise
        if watch.last_cancel[0] > since:
            cancelling.refuse_if_overtaken(timeline, since)
        if wait:
            self._raise_failure(operations, own)

    def _give_control(
        self, launch: Operation, own: list[Launch], wait: bool
    ) -> watch.PendingFailure | None:
        if not isinstance(launch, Launch):
            return launch.started_on(self)
        backend, timeline = backend_of(self._device), self._timeline
        if wait:
            launch.control = backend.new_control()
            own.append(launch)
        elif launch.explain:
            launch.control = backend.new_control()
            return self._watch.add(launch, launch.explain)
        elif (shared := timeline.shared_control) is not None:
            launch.control = shared
        else:
            launch.control = timeline.shared_control = backend.new_control()
        return None

    _submit = submit

    def _borrow(self, memory: Memory) -> None:
        """Order it after the work on some memory, for a library that will not ask how that went."""
        latest[0] = next_ticket()
        for use in memory.uses():
            self._wait_for_ticket(*use)
        if (writer := memory.writer) is not None:
            timeline = writer[0]._timeline
            timeline.promised = max(timeline.promised, writer[1], timeline.floor)

    def _enqueue(self, job: Callable[[], object], blocks: bool = False) -> None:
        """`blocks` says that the job waits on the host, which the caller should be spared."""
        defers = self._may_defer and (blocks or self._backlog.is_busy)
        if defers and this_thread.callback is None:
            self._backlog.add(next_ticket(), job)
        else:
            job()

    def _record(self, timed: bool) -> Event:
        event = Event(self._timeline, timed)
        self._enqueue(event._place)
        return event

    def _wait_for_ticket(self, other: "Stream", ticket: int) -> None:
        if other is self:
            return
        mine, theirs = self._timeline, other._timeline
        ticket = max(ticket, theirs.floor)
        if theirs.completed >= ticket or mine.waited.get(theirs, 0) >= ticket:
            return
        if theirs.is_capturing():
            other._refuse_if_unusable("waited for by another stream")
        self._wait_for_event(other._record(timed=False))

    def _wait_for_event(self, event: Event) -> None:
        if self._is_capturing():
            event.synchronize()  # a captured stream may not depend on work outside the capture
            return
        is_native = event._is_placed.is_set and self._device is not CPU
        self._enqueue(lambda: self._queue.wait(event._placed()), blocks=not is_native)
        if this_thread.callback is None:
            self._timeline.note_wait(event._timeline, event._ticket)

    def _raise_failure(self, operations: Sequence[Operation], own: list[Launch]) -> None:
        error = None
        for launch in own:
            control = launch.control
            if launch.explain and (words := control.failures()) and words != (0, 0):
                error = error or launch.explain(*words)
                control.forget_failures()
            if launch.watcher:
                control.reset()
            backend_of(self._device).recycle_control(control)
        if chores:
            tidy()
        if self._watch.error is not None:
            self._watch.raise_error()
        watch.raise_upstream(operations)
        if error is not None:
            raise error
        self._watch.raise_first()
        if self._device is not CPU and capture.outcomes:
            watch.raise_first(capture.outcomes)

    def _is_capturing(self) -> bool:
        return self._timeline.is_capturing()

    def _refuse_if_closed(self) -> None:
        if self._is_closed:
            raise StreamError(
                "This stream has been closed. Make another with shoal.Stream(device)."
            )

    def _refuse_if_unusable(self, action: str) -> None:
        self._refuse_if_closed()
        refuse_if_recording(f"a stream cannot be {action}", "Do that after the recording.")
        if self._is_capturing():
            raise StreamError(
                f"A stream cannot be {action} while it is being captured, since its work has not "
                "run. Do that after the capture."
            )


def _key(device: Device, handle: int) -> tuple[Device, int, int]:
    return device, handle, threading.get_ident() if handle == PER_THREAD_DEFAULT else 0


@functools.lru_cache(maxsize=64)
def _keep_alive(stream: Stream) -> None:
    """A library's stream is asked for on every call, and wrapping it anew would be slow."""


def wrapping(device: Device, handle: int, foreign: Any) -> Stream:
    stream = _by_handle.get(_key(device, handle))
    if stream is None:
        stream = Stream.__new__(Stream)
        stream._open(device, handle, foreign)
        if foreign is not None and not isinstance(foreign, int):
            _keep_alive(stream)
    return stream


def named_by_protocol(device: Device, handle: int) -> tuple[Stream, bool]:
    """The stream of a bare handle, and whether it is sure to outlive this moment."""
    stream = wrapping(device, handle, foreign_streams.owner_of(device, handle))
    return stream, _by_handle.get(_key(device, handle)) is stream


def stream_of(device: Device, views: Iterable[View]) -> Stream:
    """The stream of the first view that has one of its own, or else the default."""
    for view in views:
        home = view.memory.home
        if not home._is_default and not home._is_closed and home._device is device is view.device:
            return home
    return _defaults.get(device) or Stream.default(device)


def is_unwatched(stream: Stream, named: Stream | None) -> bool:
    """Whether a call must wait for its failures, since the stream belongs to its arrays' library
    and nobody will ask shoal about it."""
    return stream._is_foreign and not named and this_thread.recorder is None


def named_stream(stream: Any, device: Device) -> Stream | None:
    """The stream given in a call, or else the thread's current one for the device."""
    if stream is None:
        for entered in reversed(this_thread.entered.values()):
            if entered._device is device:
                return entered
        return None
    adopted = Stream.adopt(stream, None if device is CPU else device)
    if adopted._device is not device:
        raise ArgumentValueError(
            f"The stream belongs to {adopted._device}, but the work is for {device}. Name one "
            "device for both."
        )
    return adopted
