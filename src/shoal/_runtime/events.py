"""Points in streams."""

import threading
from collections.abc import Callable

from shoal._backends.interface import Marker, Queue
from shoal._errors import ArgumentValueError
from shoal._runtime.devices import Device
from shoal._runtime.threading_state import refuse_if_recording


class Event:
    """A point in a stream, made by `stream.record()`. Another stream can `wait_for` it."""

    def __init__(self, device: Device, timed: bool, cancel: Callable[[], None]) -> None:
        self._device, self._timed, self._cancel = device, timed, cancel
        self._is_placed = threading.Event()
        self._marker: Marker | None = None

    @property
    def is_done(self) -> bool:
        """Whether the work before it has finished."""
        return self._is_placed.is_set() and self._placed().is_reached()

    def synchronize(self) -> None:
        """Wait for the work before it. Ctrl-C cancels its stream's kernels."""
        refuse_if_recording("an event cannot be waited for", "Do that after the recording.")
        try:
            self._placed().synchronize()
        except KeyboardInterrupt:
            self._cancel()
            raise

    def elapsed_since(self, earlier: "Event") -> float:
        """The seconds from an earlier event of the same device to this one. Waits for both."""
        if not isinstance(earlier, Event) or earlier._device is not self._device:
            raise ArgumentValueError(f"elapsed_since needs another Event of {self._device}.")
        earlier.synchronize()
        self.synchronize()
        return self._placed().seconds_since(earlier._placed())

    def _place(self, queue: Queue) -> None:
        try:
            self._marker = queue.mark(self._timed)
        finally:
            self._is_placed.set()

    def _placed(self) -> Marker:
        self._is_placed.wait()
        assert self._marker is not None, "the device failed while the event was recorded"
        return self._marker
