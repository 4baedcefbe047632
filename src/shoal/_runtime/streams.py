"""Streams, and the one path by which work reaches a device.

A ticket is a number from one counter, drawn just after work has entered a stream. Memory keeps the
tickets of its last uses. An event is recorded only when another stream needs one of them.
"""

import functools
import itertools
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from types import TracebackType
from typing import Any, Self

from shoal._backends.interface import ControlBlock
from shoal._errors import ArgumentTypeError, ArgumentValueError, Error, StreamError
from shoal._runtime import foreign_streams
from shoal._runtime.backlog import Backlog
from shoal._runtime.devices import Device
from shoal._runtime.events import Event
from shoal._runtime.operations import Launch, Operation, Touch
from shoal._runtime.views import View
from shoal._runtime.watch import Watch, raise_upstream_failure, take_failure

next_ticket = itertools.count(1).__next__


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.entered: list[Stream] = []
        self.called_by: Stream | None = None  # the stream whose `call` this thread is running


this_thread = _ThreadState()
_defaults: dict[Device, "Stream"] = {}
_by_handle: weakref.WeakValueDictionary[tuple[Device, int], "Stream"] = (
    weakref.WeakValueDictionary()
)
# A foreign graph may replay these at any time, so they and their memory stay for good.
_captured: list[Operation] = []
_captured_launches: list[Launch] = []


class Stream:
    """An ordered queue of work on one device. `Stream(device)` makes an asynchronous one.

    Inside `with stream:`, this thread's work on that device goes to it.
    """

    def __init__(self, device: str | Device = "cpu") -> None:
        self._open(Device(device), None)

    @classmethod
    def default(cls, device: str | Device = "cpu") -> "Stream":
        """The stream that finishes each operation before the call returns."""
        device = Device(device)
        if device not in _defaults:
            stream = cls(device)
            stream._is_default, stream._may_defer = True, False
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
        self._device, self._foreign = device, foreign
        self._queue = device._backend.new_queue(handle)
        self._is_default = self._is_closed = False
        # Others can add work to a foreign stream, which would overtake any that was held back.
        self._may_defer = handle is None
        self._is_foreign = self._is_exposed = handle is not None
        self._backlog = Backlog()
        self._watch = Watch(device._backend)
        self._shared_control: ControlBlock | None = None
        self._completed = 0
        self._waited: weakref.WeakKeyDictionary[Stream, int] = weakref.WeakKeyDictionary()
        if self._queue.handle is not None and (handle is None or foreign is not None):
            _by_handle[device, self._queue.handle] = self

    @property
    def device(self) -> Device:
        return self._device

    @property
    def is_default(self) -> bool:
        return self._is_default

    @property
    def is_idle(self) -> bool:
        """Whether all its work has finished."""
        self._refuse_if_unusable("asked whether it is idle")
        return self._has_reached(next_ticket())

    @property
    def handle(self) -> int | None:
        """The CUDA stream, once all work so far has been given to it. None on the CPU."""
        self._refuse_if_closed()
        if self._queue.handle is not None and this_thread.called_by is None:
            self._backlog.join()
            self._is_exposed = True
        return self._queue.handle

    def __cuda_stream__(self) -> tuple[int, int]:
        if (handle := self.handle) is None:
            raise ArgumentTypeError('A stream of the CPU is no CUDA stream. Use Stream("cuda").')
        return 0, handle

    def synchronize(self) -> None:
        """Wait for its work, and raise the first failure among it. Ctrl-C cancels its kernels."""
        self._refuse_if_unusable("synchronized")
        if this_thread.called_by not in (None, self):
            raise StreamError("A function given to stream.call cannot wait for another stream.")
        self._run((), wait=True)

    def record(self) -> Event:
        """An event after the work so far."""
        self._refuse_if_unusable("given an event")
        return self._record(timed=True)

    def wait_for(self, what: Any) -> None:
        """Hold later work back until an array's pending work, an event or a stream is done."""
        self._refuse_if_closed()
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

        It may read and compute with arrays, which it sees as they are, without waiting for other
        streams. On a created stream it runs on another thread, and what it raises comes out of the
        next `synchronize`.
        """
        self._refuse_if_unusable("given a Python function")
        if not callable(function):
            raise ArgumentTypeError(f"stream.call needs a function, not {type(function).__name__}.")

        def job() -> None:
            self._queue.synchronize()
            outer, this_thread.called_by = this_thread.called_by, self
            try:
                function()
            finally:
                this_thread.called_by = outer

        self._enqueue(job, blocks=True)

    def close(self) -> None:
        """Wait for its work, then refuse any more. Its arrays move to the default stream."""
        if self._is_default:
            raise StreamError("A device's default stream cannot be closed.")
        if not self._is_closed:
            try:
                self.synchronize()
            finally:
                self._is_closed = True
                _by_handle.pop((self._device, self._queue.handle or 0), None)

    def __enter__(self) -> Self:
        self._refuse_if_closed()
        this_thread.entered.append(self)
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        this_thread.entered.pop()

    def __reduce__(self) -> tuple[Any, ...]:
        if not self._is_default:
            raise ArgumentTypeError("A stream belongs to its process, and cannot be pickled.")
        return Stream.default, (self._device,)

    def __repr__(self) -> str:
        sort = "default" if self._is_default else "created" if self._may_defer else "adopted"
        return f"<shoal.Stream on {self._device}, {'closed' if self._is_closed else sort}>"

    def _run(self, operations: Sequence[Operation], wait: bool = False) -> None:
        """Submit operations. If it waits, as the default stream does, it raises their failures."""
        if self._is_closed:
            self._refuse_if_closed()
        if this_thread.called_by is not None and not self._is_default:
            return Stream.default(self._device)._run(operations)
        if self._is_exposed and self._queue.is_capturing():
            return self._capture(operations)
        own: list[Launch] = []
        try:
            wait = wait or self._is_default
            for operation in operations:
                if isinstance(operation, Launch):
                    self._give_control(operation, own, wait)
                self._watch.follow(operation)
                wait = self._submit(operation) or wait
            if wait:
                self._drain()
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt) or (own and not isinstance(error, Error)):
                self._cancel(own)
            raise
        if wait:
            self._raise_failure(own)
            raise_upstream_failure(operations)

    def _give_control(self, launch: Launch, own: list[Launch], wait: bool) -> None:
        backend = self._device._backend
        if wait:
            launch.control = backend.new_control()
            own.append(launch)
        elif launch.explain:
            launch.control = backend.new_control()
            self._watch.add(launch.control, launch.explain)
        else:
            launch.control = self._shared_control = self._shared_control or backend.new_control()

    def _submit(self, operation: Operation) -> bool:
        """Returns whether the host must wait, because it has lent memory to the operation."""
        if this_thread.called_by is not None:
            operation.run(self._queue)
            return False
        reads, writes = operation.reads, operation.writes
        sharers = {s for view in (*reads, *writes) for s in view.memory.sharers if s is not self}
        for sharer in sharers:
            if sharer._is_exposed and not sharer._is_closed:
                self._wait_for_ticket(sharer, next_ticket())
        for view in reads:
            if (writer := view.memory.writer) is not None and writer[0] is not self:
                self._wait_for_ticket(*writer)
        for view in writes:
            for user, ticket in view.memory.uses():
                if user is not self:
                    self._wait_for_ticket(user, ticket)
        if operation.is_immediate:
            self._backlog.join()
        if (
            self._may_defer
            and (self._device._is_host or self._backlog.is_busy)
            and not operation.is_immediate
        ):
            self._backlog.add(functools.partial(operation.run, self._queue))
        else:
            operation.run(self._queue)

        ticket = next_ticket()
        for view in reads:
            view.memory.readers[self] = ticket
        for view in writes:
            (memory := view.memory).writer = self, ticket
            memory.readers.clear()
            if not memory.is_lent and view.device is self._device:
                memory.home = self
        return bool(sharers) and self._hand_back(sharers, ticket, operation.is_immediate)

    def _hand_back(self, sharers: set["Stream"], ticket: int, is_host_done: bool) -> bool:
        for sharer in sharers:
            if not sharer._is_default and not sharer._is_closed:
                sharer._wait_for_ticket(self, ticket)
        return any(s._is_default and not (is_host_done and s._device._is_host) for s in sharers)

    def _capture(self, operations: Sequence[Operation]) -> None:
        """Add operations to the graph that another library is recording."""
        if any(operation.is_immediate for operation in operations):
            raise StreamError(
                "Data cannot move between the host and the GPU while the stream is being captured. "
                "Put every array, global ones too, on the GPU first, and read results afterwards."
            )
        for operation in operations:
            for view in (*operation.reads, *operation.writes):
                for user, ticket in view.memory.uses():
                    if user is not self:
                        self._wait_for_ticket(user, ticket)
            if isinstance(operation, Launch):
                operation.control, operation.watcher = self._device._backend.new_control(), None
                _captured_launches.extend([operation] if operation.explain else [])
            operation.run(self._queue)
            kept = [
                view for view in (*operation.reads, *operation.writes) if not view.memory.is_lent
            ]
            operation.reads = operation.writes = ()
            _captured.append(Touch(kept))

    def _enqueue(self, job: Callable[[], object], blocks: bool = False) -> None:
        """`blocks` says that the job waits on the host, which the caller should be spared."""
        defers = self._may_defer and (blocks or self._backlog.is_busy)
        if defers and this_thread.called_by is None:
            self._backlog.add(job)
        else:
            job()

    def _record(self, timed: bool) -> Event:
        event = Event(self._device, timed)
        self._enqueue(functools.partial(event._place, self._queue))
        return event

    def _wait_for_ticket(self, other: "Stream", ticket: int) -> None:
        if other is self or other._completed >= ticket or self._waited.get(other, 0) >= ticket:
            return
        if other._is_capturing():
            other._refuse_if_unusable("waited for by another stream")
        upto = next_ticket()
        self._wait_for_event(other._record(timed=False))
        self._waited[other] = upto

    def _wait_for_event(self, event: Event) -> None:
        if self._is_capturing():
            event.synchronize()  # a captured stream may not depend on work outside the capture
            return
        is_native = event._is_placed.is_set() and not self._device._is_host
        self._enqueue(lambda: self._queue.wait(event._placed()), blocks=not is_native)

    def _has_reached(self, ticket: int) -> bool:
        if self._completed < ticket and not self._backlog.is_busy and not self._is_capturing():
            now = next_ticket()
            if not self._backlog.is_busy and self._queue.is_idle():
                self._completed = now
        return self._completed >= ticket

    def _drain(self) -> None:
        upto = next_ticket()
        self._backlog.join()
        self._queue.synchronize()
        self._completed = upto

    def _raise_failure(self, own: list[Launch]) -> None:
        errors: list[BaseException | None] = []
        if not self._is_default:
            errors = [*self._backlog.errors[:1], self._watch.take_error()]
            self._backlog.errors.clear()
        for launch in own:
            errors.append(take_failure(launch.control, launch.explain))
            if launch.watcher:
                launch.control.reset()
            self._device._backend.recycle_control(launch.control)
        if not own and not self._device._is_host:
            errors += (take_failure(each.control, each.explain) for each in _captured_launches)
        for error in errors:
            if error is not None:
                raise error

    def _cancel(self, own: list[Launch]) -> None:
        controls = [launch.control for launch in own] + self._watch.abandon()
        if self._shared_control is not None:
            controls.append(self._shared_control)
            self._shared_control = None
        for control in controls:
            control.cancel()
        self._drain()
        for control in controls:
            control.reset()
            self._device._backend.recycle_control(control)

    def _is_capturing(self) -> bool:
        return self._is_exposed and not self._is_closed and self._queue.is_capturing()

    def _refuse_if_closed(self) -> None:
        if self._is_closed:
            raise StreamError(
                "This stream has been closed. Make another with shoal.Stream(device)."
            )

    def _refuse_if_unusable(self, action: str) -> None:
        self._refuse_if_closed()
        if self._is_capturing():
            raise StreamError(
                f"A stream cannot be {action} while it is being captured, since its work has not "
                "run. Do that after the capture."
            )


@functools.lru_cache(maxsize=64)
def _keep_alive(stream: Stream) -> None:
    """A library's stream is asked for on every call, and wrapping it anew would be slow."""


def wrapping(device: Device, handle: int, foreign: Any) -> Stream:
    stream = _by_handle.get((device, handle))
    if stream is None:
        stream = Stream.__new__(Stream)
        stream._open(device, handle, foreign)
        if foreign is not None and not isinstance(foreign, int):
            _keep_alive(stream)
    return stream


def named_by_protocol(device: Device, handle: int) -> tuple[Stream, bool]:
    """The stream of a bare handle, and whether it is sure to outlive this moment."""
    stream = wrapping(device, handle, foreign_streams.owner_of(device, handle))
    return stream, _by_handle.get((device, handle)) is stream


def is_any_capturing() -> bool:
    return any(stream._is_capturing() for stream in list(_by_handle.values()))


def stream_of(device: Device, inputs: Iterable[Any]) -> Stream:
    """The stream of the first view that has one of its own, or else the default."""
    for view in inputs:
        if type(view) is View and view.device is device:
            home = view.memory.home
            if not home._is_default and not home._is_closed and home._device is device:
                return home
    return _defaults.get(device) or Stream.default(device)


def named_stream(stream: Any, device: Device) -> Stream | None:
    """The stream given in a call, or else the thread's current one for the device."""
    if stream is None:
        for entered in reversed(this_thread.entered):
            if entered._device is device:
                return entered
        return None
    adopted = Stream.adopt(stream, None if device._is_host else device)
    if adopted._device is not device:
        raise ArgumentValueError(
            f"The stream belongs to {adopted._device}, but the work is for {device}. Name one "
            "device for both."
        )
    return adopted
