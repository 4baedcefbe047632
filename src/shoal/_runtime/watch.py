"""Carries failures that nobody has waited for to the next synchronize, or to a read of what they
have spoilt."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence

from shoal._backends.interface import Backend, ControlBlock
from shoal._errors import SampleError, StreamError
from shoal._runtime.operations import Operation
from shoal._runtime.views import Memory

Explain = Callable[[int, int], SampleError]

# One error is raised at a time, so a long run of failures need not all be kept.
_MOST_KEPT = 16


class Outcome:
    """Work that may fail. Memory that it writes is in doubt, as is that of its `parents`.

    `error` is there from when it is known until it is raised.
    """

    __slots__ = ("error", "is_settled", "parents")

    def __init__(self, error: BaseException | None = None) -> None:
        self.error, self.is_settled = error, error is not None
        self.parents: tuple[Outcome, ...] = ()

    def poll(self) -> None:
        """Learn of a failure, if the work has finished."""


class _Launched(Outcome):
    __slots__ = ("control", "explain", "watch")

    def __init__(self, watch: "Watch", control: ControlBlock, explain: Explain) -> None:
        super().__init__()
        self.watch, self.control, self.explain = watch, control, explain

    def poll(self) -> None:
        if not self.is_settled:
            self.watch.settle()


class Captured(Outcome):
    """A launch in another library's graph, which may run again at any time."""

    def __init__(self, control: ControlBlock, explain: Explain) -> None:
        super().__init__()
        self._control, self._explain = control, explain

    def poll(self) -> None:
        self.error = self.error or take_failure(self._control, self._explain)


class Watch:
    """One stream's outcomes. `replays` have been launched since it was last asked."""

    def __init__(self, backend: Backend) -> None:
        self.replays: set[Outcome] = set()
        self.cancelled: list[range] = []  # tickets
        self._backend = backend
        self._pending: deque[_Launched] = deque()
        self._failed: list[Outcome] = []
        self._lock = threading.Lock()

    def add(self, control: ControlBlock, explain: Explain) -> Outcome:
        self.settle()
        self._pending.append(outcome := _Launched(self, control, explain))
        return outcome

    def raise_first(self) -> None:
        """The others are left for whoever reads their arrays."""
        if self._pending or self._failed or self.replays:
            self.settle()
            outcomes, self._failed, self.replays = [*self._failed, *self.replays], [], set()
            raise_first(outcomes)

    def abandon(self) -> list[ControlBlock]:
        with self._lock:
            dropped, self._pending = self._pending, deque()
        for outcome in dropped:
            outcome.is_settled = True
        return [outcome.control for outcome in dropped]

    def settle(self) -> None:
        with self._lock:
            while self._pending and self._pending[0].control.failures() is not None:
                outcome = self._pending.popleft()
                outcome.error = take_failure(outcome.control, outcome.explain)
                outcome.parents, outcome.is_settled = _open(outcome.parents), True
                self._backend.recycle_control(outcome.control)
                if outcome.error and len(self._failed) < _MOST_KEPT:
                    self._failed.append(outcome)


def follow(operation: Operation, own: Outcome | None) -> None:
    """Pass the doubts of what an operation reads on to what it writes."""
    doubts: tuple[Outcome, ...] = ()
    for view in operation.reads:
        if (writer := view.memory.writer) is not None and writer[0]._watch.cancelled:
            _note_cancellation(view.memory, writer[0]._watch.cancelled, writer[1])
        doubts += view.memory.doubts
    if own is None and not doubts:
        return
    if isinstance(own, _Launched):
        own.parents, doubts = _open(doubts), (own,)
    elif own is not None:
        doubts += (own,)
    for view in operation.writes:
        view.memory.doubts = _open((*view.memory.doubts, *doubts))


def raise_upstream(finished: Sequence[Operation]) -> None:
    """Raise what failed, on any stream, on the way to the arrays of finished operations."""
    found: dict[Outcome, None] = {}
    for operation in finished:
        for view in (*operation.reads, *operation.writes):
            if not view.memory.doubts:
                continue
            pending, view.memory.doubts = list(view.memory.doubts), ()
            while pending:
                if (outcome := pending.pop()) not in found:
                    found[outcome] = None
                    outcome.poll()
                    pending += outcome.parents
    if not found:
        return
    errors = [outcome.error for outcome in found if outcome.error]
    for outcome in found:
        outcome.error = None
    if errors:
        raise errors[-1]


def raise_first(outcomes: Iterable[Outcome]) -> None:
    for outcome in outcomes:
        outcome.poll()
        if (error := outcome.error) is not None:
            outcome.error = None
            raise error


def take_failure(control: ControlBlock, explain: Explain | None) -> SampleError | None:
    """The failure that a launch has reported, if any. It is then forgotten."""
    words = control.failures() if explain else None
    if not (explain and words and words[0]):
        return None
    control.forget_failures()
    return explain(*words)


def _open(outcomes: Iterable[Outcome]) -> tuple[Outcome, ...]:
    """Those that may still raise something."""
    running: dict[Outcome, None] = {}
    failed: dict[Outcome, None] = {}
    for outcome in outcomes:
        for each in (*outcome.parents, outcome) if outcome.is_settled else (outcome,):
            if not each.is_settled:
                running[each] = None
            elif each.error and len(failed) < _MOST_KEPT:
                failed[each] = None
    return (*running, *failed)


def _note_cancellation(memory: Memory, cancelled: list[range], ticket: int) -> None:
    if any(ticket in tickets for tickets in cancelled):
        error = StreamError(
            "Ctrl-C cancelled work that was to write this array, or one that it was computed from, "
            "so its values may be wrong. Compute it again."
        )
        memory.doubts, memory.writer = (*memory.doubts, Outcome(error)), None
