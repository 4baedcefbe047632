"""The driver's streams, events and modules.

Streams and events are reused, never destroyed, and modules are unloaded later, so that no finalizer
calls the driver: that would spoil a capture.
"""

import time
from collections.abc import Callable
from typing import Any

from shoal._backends import interface
from shoal._backends.cuda.driver import Context
from shoal._backends.cuda.executable import Module
from shoal._process.lifetimes import Finalizer
from shoal._process.threads import aside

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


class Handles:
    """One device's store of the handles that are not in use."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.idle_streams: list[int] = []
        self.idle_events: dict[bool, list[Any]] = {False: [], True: []}  # by whether they time
        self.dropped_modules: list[Any] = []

    def take_stream(self) -> int:
        try:
            return self.idle_streams.pop()
        except IndexError:
            api = self.context.api
            with self.context.beside_capture():
                flags = api.CUstream_flags.CU_STREAM_NON_BLOCKING
                return int(self.context.call(api.cuStreamCreate, flags))

    def load_module(self, binary: bytes) -> Module:
        def load() -> Module:
            with self.context.beside_capture():
                handle = self.context.call(self.context.api.cuModuleLoadData, binary)
            return Module(handle, Finalizer(self.dropped_modules.append, handle))

        return aside(load)


class Marker(interface.Marker):
    """A CUDA event, recorded when it is made."""

    def __init__(self, handles: Handles, stream: Any, timed: bool) -> None:
        self._context, idle = handles.context, handles.idle_events[timed]
        api = handles.context.api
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
