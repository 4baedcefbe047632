"""CUDA streams and events. Their handles are reused, never destroyed, so that no finalizer calls
the driver: that would spoil a capture."""

import ctypes
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from shoal._backends import interface
from shoal._backends.cuda.control import ControlBlock
from shoal._backends.cuda.executable import Launchable
from shoal._backends.interface import LEGACY_DEFAULT, PER_THREAD_DEFAULT
from shoal._process.lifetimes import Finalizer

if TYPE_CHECKING:
    from shoal._backends.cuda.backend import CudaBackend

_QUICK_TRIES = 1000  # a few milliseconds of nothing but asking
_SECONDS_SPINNING = 0.02
_LONGEST_NAP = 0.02
_SECONDS_BETWEEN_REPORTS = 0.1
# The driver queues about a thousand entries, and then blocks, deaf to Ctrl-C. So a queue is marked
# after each batch of them, and waits by itself when it has this many batches.
_BATCH, _MOST_BATCHES = 128, 6


def wait_until(is_done: Callable[[], bool], report: Callable[[], None] | None = None) -> None:
    """The driver's own waits are deaf to Ctrl-C. A nap adds at most a 500th to the time."""
    started = reported = time.perf_counter()
    while not is_done():
        now = time.perf_counter()
        if now - started > _SECONDS_SPINNING:
            time.sleep(min(_LONGEST_NAP, (now - started) / 500))
        if report and now - reported > _SECONDS_BETWEEN_REPORTS:
            reported = now
            report()


class Marker(interface.Marker):
    def __init__(self, backend: "CudaBackend", stream: Any, timed: bool) -> None:
        self._context, idle = backend.context, backend.idle_events[timed]
        api = backend.context.api
        try:
            self.event = idle.pop()
        except IndexError:
            flags = 0 if timed else api.CUevent_flags.CU_EVENT_DISABLE_TIMING
            self.event = self._context.call(api.cuEventCreate, flags)
        self._finalizer = Finalizer(idle.append, self.event)
        self._context.call(api.cuEventRecord, self.event, stream)

    def is_reached(self) -> bool:
        return self._context.is_ready(self._context.api.cuEventQuery, self.event)

    def synchronize(self) -> None:
        wait_until(self.is_reached)

    def seconds_since(self, earlier: "Marker") -> float:
        elapsed = self._context.api.cuEventElapsedTime
        return float(self._context.call(elapsed, earlier.event, self.event)) / 1000


class Queue(interface.Queue):
    def __init__(self, backend: "CudaBackend", handle: int, is_own: bool) -> None:
        self.handle = handle
        self._backend, self._context, self._api = backend, backend.context, backend.context.api
        self._stream = self._api.CUstream(handle)
        self.handles_to_reuse = reused = [handle] if is_own else []
        self._finalizer = Finalizer(backend.idle_streams.extend, reused)
        self.is_copying = False  # whether an interrupt has left threads at a copy
        self._entries = 0
        self._batches: deque[Marker] = deque()

    @property
    def is_full(self) -> bool:
        return len(self._batches) > _MOST_BATCHES and not self._batches[0].is_reached()

    def next_entry(self) -> Any:
        """The stream, once it has room for more work."""
        self._entries += 1
        if self._entries > _BATCH:
            self._entries = 0
            if not self.is_capturing():
                self._batches.append(self.mark(False))
                while len(self._batches) > _MOST_BATCHES:
                    (oldest := self._batches[0]).synchronize()
                    with suppress(ValueError):  # other threads may have waited for it too
                        self._batches.remove(oldest)
        return self._stream

    def _asked(self) -> Any:
        """The stream that tells whether all its work has ended."""
        if self.is_copying:
            self._backend.transfers.finish()
            self.is_copying = False
        return self._stream

    def launch(
        self,
        executable: Launchable | interface.LibraryCall,
        words: list[Any],
        control: ControlBlock,
        reports: bool,
        watcher: interface.Watcher | None,
    ) -> None:
        if isinstance(executable, interface.LibraryCall):
            return executable.call(words, self)
        sizes, arguments = executable.configure(words, control.address)
        launch, address = self._api.cuLaunchKernel, ctypes.addressof(arguments)
        self._context.call(launch, executable.function, *sizes, self.next_entry(), address, 0)
        if reports:
            control.report_after(self.next_entry())
        if watcher:
            wait_until(self.is_idle, lambda: watcher(control.finished()))

    def copy(self, target: int, source: int, size: int) -> None:
        self._context.call(self._api.cuMemcpyAsync, target, source, size, self.next_entry())

    def upload(self, target: int, source: int, size: int) -> None:
        self._backend.transfers.upload(self, target, source, size)

    def download(self, target: int, source: int, size: int) -> None:
        self._backend.transfers.download(self, target, source, size)

    def mark(self, timed: bool) -> Marker:
        return Marker(self._backend, self._asked(), timed)

    def wait(self, marker: interface.Marker) -> None:
        if isinstance(marker, Marker):
            self._context.call(self._api.cuStreamWaitEvent, self.next_entry(), marker.event, 0)
        else:
            marker.synchronize()

    def is_idle(self) -> bool:
        return self._context.is_ready(self._api.cuStreamQuery, self._asked())

    def synchronize(self) -> None:
        if not self._context.is_ready(self._api.cuStreamQuery, self._asked(), _QUICK_TRIES):
            wait_until(self.is_idle)

    def is_capturing(self) -> bool:
        return self._context.is_capturing(self._stream)


class PerThreadQueue(Queue):
    """One thread's default stream, whose handle names another stream on any other thread.

    Those use the legacy default stream, which waits for all such streams and holds them back.
    """

    def __init__(self, backend: "CudaBackend") -> None:
        super().__init__(backend, PER_THREAD_DEFAULT, is_own=False)
        self._legacy, self._home = self._api.CUstream(LEGACY_DEFAULT), threading.local()
        self._home.is_here = True
        self._has_strayed = False

    @property
    def _is_home(self) -> bool:
        return hasattr(self._home, "is_here")

    def next_entry(self) -> Any:
        stream = super().next_entry()
        if self._is_home:
            return stream
        self._has_strayed = True
        return self._legacy

    def _asked(self) -> Any:
        stream = super()._asked()
        return stream if self._is_home and not self._has_strayed else self._legacy

    def is_capturing(self) -> bool:
        return self._is_home and super().is_capturing()
