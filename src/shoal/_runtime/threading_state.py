"""What each thread has set that bears on where its work goes."""

import functools
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

from shoal._errors import GraphError
from shoal._runtime.channels import Channel
from shoal._runtime.devices import Device
from shoal._runtime.operations import Operation
from shoal._runtime.transcript import Transcript
from shoal._runtime.views import View

_T = TypeVar("_T")


class Recorder(Protocol):
    """A graph that is being recorded, which keeps operations instead of running them."""

    @property
    def device(self) -> Device: ...

    @property
    def place_key(self) -> object:
        """Equal for operations that a replay runs equally often."""

    @property
    def is_open(self) -> bool: ...

    def add(self, operations: Sequence[Operation]) -> None: ...

    def adopt(self, view: View) -> None:
        """Learn of memory that has been allocated while recording."""


class _ThreadState(threading.local):
    """One thread's recording, transcript and `with stream:` blocks."""

    recorder: Recorder | None = None
    transcript: Transcript | None = None

    def __init__(self) -> None:
        self.entered: dict[object, Channel] = {}
        self.last_exit: weakref.ref[Any] | None = None


this_thread = _ThreadState()


class not_recording:
    """A block whose work runs, although the thread is recording a graph.

    After an interrupt, a generator that is inside it may be closed long after the recording.
    """

    def __enter__(self) -> None:
        self._recorder, this_thread.recorder = this_thread.recorder, None

    def __exit__(self, *exception: object) -> None:
        if self._recorder is not None and self._recorder.is_open:
            this_thread.recorder = self._recorder


def unrepeatable() -> None:
    """Say that the present call goes by something that a warm call would not notice."""
    if (transcript := this_thread.transcript) is not None:
        transcript.is_repeatable = False


def note_read_on_host(*arguments: Any) -> None:
    """Say that the values in some arguments have a say in the present call's choices."""
    if (transcript := this_thread.transcript) is not None:
        transcript.note_read_on_host(arguments)


def unobserved(function: Callable[..., _T], *args: Any) -> _T:
    """Call a function whose work is done once, and so is no part of a graph or a transcript."""
    transcript = this_thread.transcript
    try:
        this_thread.transcript = None
        with not_recording():
            return function(*args)
    finally:
        this_thread.transcript = transcript


class watched_exit:
    """An `__exit__` that an interrupt may keep from running, while `when_left` still acts.

    A `with` statement looks it up before it enters, and drops it however it is left.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self.__func__ = function

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., None]:
        if instance is None:
            return self.__func__
        this_thread.last_exit = weakref.ref(bound := functools.partial(self.__func__, instance))
        return bound


def when_left(manager: object, undo: Callable[[Any], object]) -> Callable[[], object]:
    """For `__enter__`. The result gives None once the `with` is left.

    If it is still kept then, it is passed to `undo`, which must be written in C.
    """
    bound = this_thread.last_exit and this_thread.last_exit()
    this_thread.last_exit = None
    return weakref.ref(bound, undo) if bound and bound.args[0] is manager else lambda: True


def refuse_if_recording(action: str, remedy: str) -> None:
    if this_thread.recorder is not None:
        raise GraphError(f"Nothing runs while a graph is recorded, so {action} here. {remedy}")
