"""Points in streams."""

from shoal._backends.interface import Marker
from shoal._errors import ArgumentValueError
from shoal._process.threads import Latch
from shoal._runtime.cancelling import WHOLE_STREAM, recover
from shoal._runtime.threading_state import refuse_if_recording
from shoal._runtime.timeline import Timeline, next_ticket


class Event:
    """A point in a stream, made by `stream.record()`. Another stream can `wait_for` it."""

    def __init__(self, timeline: Timeline, timed: bool) -> None:
        self._timeline, self._device, self._timed = timeline, timeline.device, timed
        self._is_placed = Latch()
        self._marker: Marker | None = None
        self._ticket = next_ticket()

    @property
    def is_done(self) -> bool:
        """Whether the work before it has finished."""
        return self._is_placed.is_set and self._placed().is_reached()

    def synchronize(self) -> None:
        """Wait for the work before it. Ctrl-C cancels its stream's kernels."""
        refuse_if_recording("an event cannot be waited for", "Do that after the recording.")
        try:
            self._placed().synchronize()
        except KeyboardInterrupt:
            self._timeline.interruptions.append((WHOLE_STREAM, (), True, KeyboardInterrupt))
            recover(self._timeline)
            raise

    def elapsed_since(self, earlier: "Event") -> float:
        """The seconds from an earlier event of the same device to this one. Waits for both."""
        if not isinstance(earlier, Event) or earlier._device is not self._device:
            raise ArgumentValueError(f"elapsed_since needs another Event of {self._device}.")
        earlier.synchronize()
        self.synchronize()
        return self._placed().seconds_since(earlier._placed())

    def _place(self) -> None:
        try:
            self._marker = self._timeline.queue.mark(self._timed)
        finally:
            self._is_placed.set()

    def _placed(self) -> Marker:
        self._is_placed.wait()
        assert self._marker is not None, "the device failed while the event was recorded"
        return self._marker
