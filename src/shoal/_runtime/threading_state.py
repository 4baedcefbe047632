"""What each thread has set that bears on where its work goes."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple, Protocol

from shoal._errors import GraphError

if TYPE_CHECKING:
    from shoal._runtime.devices import Device
    from shoal._runtime.operations import Operation
    from shoal._runtime.streams import Stream
    from shoal._runtime.views import View


class Recorder(Protocol):
    """Keeps operations instead of running them."""

    @property
    def device(self) -> "Device": ...

    @property
    def place_key(self) -> object:
        """Equal for operations that a replay runs equally often."""

    def add(self, operations: Sequence["Operation"]) -> None: ...

    def adopt(self, view: "View") -> None:
        """Learn of memory that has been allocated while recording."""


class Callback(NamedTuple):
    """A `stream.call` under way, and how far its stream had waited for others before it."""

    stream: "Stream"
    ticket: int
    waited: dict["Stream", int]


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.entered: list[Stream] = []
        self.callback: Callback | None = None
        self.recorder: Recorder | None = None


this_thread = _ThreadState()


@contextmanager
def not_recording() -> Iterator[None]:
    recorder, this_thread.recorder = this_thread.recorder, None
    try:
        yield
    finally:
        this_thread.recorder = recorder


def refuse_if_recording(action: str, remedy: str) -> None:
    if this_thread.recorder is not None:
        raise GraphError(f"Nothing runs while a graph is recorded, so {action} here. {remedy}")
