"""CUDA streams and events. Their handles are reused, never destroyed, so that no finalizer calls
the driver: that would spoil a capture."""

import ctypes
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from shoal._backends import interface
from shoal._backends.cuda.control import ControlBlock
from shoal._backends.cuda.executable import Launchable

if TYPE_CHECKING:
    from shoal._backends.cuda.backend import CudaBackend

_QUICK_TRIES = 1000  # a few milliseconds of nothing but asking
_SECONDS_SPINNING = 0.02
_LONGEST_NAP = 0.02
_SECONDS_BETWEEN_REPORTS = 0.1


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
        self._context, self._idle = backend.context, backend.idle_events[timed]
        api = backend.context.api
        try:
            self.event = self._idle.pop()
        except IndexError:
            flags = 0 if timed else api.CUevent_flags.CU_EVENT_DISABLE_TIMING
            self.event = self._context.call(api.cuEventCreate, flags)
        self._context.call(api.cuEventRecord, self.event, stream)

    def __del__(self) -> None:
        if hasattr(self, "event"):
            self._idle.append(self.event)

    def is_reached(self) -> bool:
        return self._context.is_ready(self._context.api.cuEventQuery, self.event)

    def synchronize(self) -> None:
        wait_until(self.is_reached)

    def seconds_since(self, earlier: "Marker") -> float:
        elapsed = self._context.api.cuEventElapsedTime
        return float(self._context.call(elapsed, earlier.event, self.event)) / 1000


class Queue(interface.Queue):
    def __init__(self, backend: "CudaBackend", handle: int, is_own: bool) -> None:
        self.handle, self._is_own = handle, is_own
        self._backend, self._context, self._api = backend, backend.context, backend.context.api
        self.stream = self._api.CUstream(handle)

    def __del__(self) -> None:
        if self._is_own and self.handle is not None:
            self._backend.idle_streams.append(self.handle)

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
        self._context.call(launch, executable.function, *sizes, self.stream, address, 0)
        if reports:
            control.report_after(self.stream)
        if watcher:
            wait_until(self.is_idle, lambda: watcher(control.finished()))

    def copy(self, target: int, source: int, size: int) -> None:
        self._context.call(self._api.cuMemcpyAsync, target, source, size, self.stream)

    def upload(self, target: int, source: int, size: int) -> None:
        self._backend.transfers.upload(self, target, source, size)

    def download(self, target: int, source: int, size: int) -> None:
        self._backend.transfers.download(self, target, source, size)

    def mark(self, timed: bool) -> Marker:
        return Marker(self._backend, self.stream, timed)

    def wait(self, marker: interface.Marker) -> None:
        if isinstance(marker, Marker):
            self._context.call(self._api.cuStreamWaitEvent, self.stream, marker.event, 0)
        else:
            marker.synchronize()

    def is_idle(self) -> bool:
        return self._context.is_ready(self._api.cuStreamQuery, self.stream)

    def synchronize(self) -> None:
        if not self._context.is_ready(self._api.cuStreamQuery, self.stream, _QUICK_TRIES):
            wait_until(self.is_idle)

    def is_capturing(self) -> bool:
        return bool(self._context.call(self._api.cuStreamIsCapturing, self.stream))
