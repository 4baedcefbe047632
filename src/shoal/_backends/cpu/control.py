"""Control blocks in the host's memory."""

import ctypes

from shoal._backends import interface
from shoal._backends.cpu.threads import Helpers
from shoal._ir.program import CONTROL_BYTES, NOTE_BYTES, Control

_Words = ctypes.c_int64 * ((CONTROL_BYTES + NOTE_BYTES) // 8)
_FAILURES, _FIRST_FAILURE = Control.FAILURES.value, Control.FIRST_FAILURE.value
_NOTED = Control.NOTED.value


class ControlBlock(interface.ControlBlock):
    """The words that a launch shares with Python, and the threads that help with that launch."""

    def __init__(self) -> None:
        self._memory = _Words()
        self.address = ctypes.addressof(self._memory)
        self.words = memoryview(self._memory).cast("B").cast("q")  # quicker to index
        self.has_ended = False
        self.helpers: Helpers | None = None

    @property
    def is_busy(self) -> bool:
        return (helpers := self.helpers) is not None and helpers.are_busy

    def cancel(self) -> None:
        self.words[Control.CANCEL] = 1

    def failures(self) -> tuple[int, int, int] | None:
        words = self.words
        return (words[_FAILURES], words[_FIRST_FAILURE], words[_NOTED]) if self.has_ended else None

    def take_notes(self) -> bytes:
        notes = ctypes.string_at(self.address + CONTROL_BYTES, NOTE_BYTES)
        ctypes.memset(self.address + CONTROL_BYTES, 0, NOTE_BYTES)
        self.words[_NOTED] = 0
        return notes

    def forget_failures(self) -> None:
        self.words[Control.FAILURES] = self.words[Control.FIRST_FAILURE] = 0

    def reset(self) -> None:
        if (helpers := self.helpers) is not None:
            helpers.join()
            self.helpers = None
        ctypes.memset(self._memory, 0, CONTROL_BYTES + NOTE_BYTES * self.words[_NOTED])
