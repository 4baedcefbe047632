"""Follows launches that have a control block of their own, to learn of their failures."""

import threading
from collections import deque
from collections.abc import Callable

from shoal._backends.interface import Backend, ControlBlock
from shoal._errors import SampleError

Explain = Callable[[int, int], SampleError]


class Watch:
    """Launches that can fail and that nobody waits for. The first failure is kept."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._pending: deque[tuple[ControlBlock, Explain]] = deque()
        self._error: SampleError | None = None
        self._lock = threading.Lock()

    def add(self, control: ControlBlock, explain: Explain) -> None:
        self._settle()
        self._pending.append((control, explain))

    def take_error(self) -> SampleError | None:
        self._settle()
        error, self._error = self._error, None
        return error

    def abandon(self) -> list[ControlBlock]:
        with self._lock:
            controls = [self._pending.popleft()[0] for _ in range(len(self._pending))]
        self._error = None
        return controls

    def _settle(self) -> None:
        with self._lock:
            while self._pending and self._pending[0][0].failures() is not None:
                control, explain = self._pending.popleft()
                error = take_failure(control, explain)
                self._error = self._error or error
                self._backend.recycle_control(control)


def take_failure(control: ControlBlock, explain: Explain | None) -> SampleError | None:
    """The failure that a launch has reported, if any. It is then forgotten."""
    words = control.failures() if explain else None
    if not (explain and words and words[0]):
        return None
    control.forget_failures()
    return explain(*words)
