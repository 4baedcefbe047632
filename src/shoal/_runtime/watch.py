"""Follows launches that have a control block of their own, to learn of their failures."""

import threading
from collections import deque
from collections.abc import Callable, Sequence

from shoal._backends.interface import Backend, ControlBlock
from shoal._errors import SampleError
from shoal._runtime.operations import Operation
from shoal._runtime.views import NO_DOUBTS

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

    def follow(self, operation: Operation) -> None:
        """Note on what an operation writes whose failures, not yet raised, may have spoilt it."""
        doubts = frozenset([self]) if self._pending or self._error else NO_DOUBTS
        for view in operation.reads:
            if view.memory.doubts:
                doubts |= view.memory.doubts
        if doubts:
            for view in operation.writes:
                view.memory.doubts |= doubts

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


def raise_upstream_failure(finished: Sequence[Operation]) -> None:
    """Raise what failed, on any stream, on the way to the arrays of finished operations."""
    for operation in finished:
        for view in (*operation.reads, *operation.writes):
            for watch in view.memory.doubts:
                if error := watch.take_error():
                    raise error
            view.memory.doubts = NO_DOUBTS


def take_failure(control: ControlBlock, explain: Explain | None) -> SampleError | None:
    """The failure that a launch has reported, if any. It is then forgotten."""
    words = control.failures() if explain else None
    if not (explain and words and words[0]):
        return None
    control.forget_failures()
    return explain(*words)
