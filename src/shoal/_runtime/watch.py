"""Carries failures that nobody has waited for to the next synchronize, or to a read of what they
have spoilt."""

import contextlib
import sys
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from shoal._backends.interface import ControlBlock
from shoal._errors import StreamError
from shoal._process.forks import new_lock
from shoal._runtime.devices import Device, backend_of
from shoal._runtime.operations import Launch, Operation
from shoal._runtime.views import View

# The error for a launch's two failure words, or None if they only call for a warning.
Explain = Callable[[int, int], Exception | None]

# One error is raised at a time, so a long run of failures need not all be kept.
_MOST_KEPT = 16
# The ticket of the last cancel on any stream.
last_cancel = [0]


class PendingFailure:
    """Work that may fail. Memory that it writes is in doubt, as is that of its `parents`.

    `error` is there from when it is known until it is raised.
    """

    __slots__ = ("error", "is_settled", "parents")

    def __init__(self, error: BaseException | None = None) -> None:
        self.error, self.is_settled = error, error is not None
        self.parents: tuple[PendingFailure, ...] = ()

    def poll(self) -> None:
        """Learn of a failure, if the work has finished."""

    def take_failure(self, control: ControlBlock, explain: Explain) -> None:
        """Move a launch's failure, if any, from its control block to here."""
        if (words := control.failures()) and words != (0, 0):
            self.error = self.error or explain(*words)
            control.forget_failures()


class _Launched(PendingFailure):
    __slots__ = ("control", "explain", "launch_id", "watch")

    def __init__(self, watch: "Watch", launch: Launch, explain: Explain) -> None:
        super().__init__()
        self.watch, self.control, self.explain = watch, launch.control, explain
        self.launch_id = id(launch)  # the launch itself would keep its arrays

    def poll(self) -> None:
        if not self.is_settled and self.control.failures() is not None:
            self.watch.settle()


class _Cancelled(PendingFailure):
    __slots__ = ()


class AlwaysValid(NamedTuple):
    """Stands for the owner of memory that is of use whether or not its last write has run."""

    owner: object


class Captured(PendingFailure):
    """A launch in another library's graph, which may run again at any time."""

    def __init__(self, control: ControlBlock, explain: Explain) -> None:
        super().__init__()
        self._control, self._explain = control, explain

    def poll(self) -> None:
        self.take_failure(self._control, self._explain)


class Watch:
    """One stream's outcomes. `replays` have been launched since it was last asked."""

    def __init__(self, device: Device) -> None:
        self.replays: set[PendingFailure] = set()
        self.cancelled: list[range] = []  # tickets
        self.error: BaseException | None = None  # the first that its backlog has met
        self._device = device
        self._pending: deque[_Launched] = deque()
        self._failed: list[PendingFailure] = []
        self._lock = new_lock()

    def add(self, launch: Launch, explain: Explain) -> PendingFailure:
        outcome = _Launched(self, launch, explain)
        with self._lock:
            pending = self._pending
            while pending and (words := pending[0].control.failures()) is not None:
                self._take(pending[0], words != (0, 0))
            pending.append(outcome)
        return outcome

    def add_replay(self, outcome: PendingFailure) -> None:
        self.replays.add(outcome)

    def add_error(self, error: BaseException) -> None:
        self.error = self.error or error

    def raise_error(self) -> None:
        error, self.error = self.error, None
        if error is not None:
            raise error

    def raise_first(self) -> None:
        """The others are left for whoever reads their arrays."""
        if not (self._pending or self._failed or self.replays):
            return
        self.settle()
        with self._lock:
            failed = first_failed([*self._failed, *self.replays])
            self._failed, self.replays = [], set()
            if failed is not None:
                error, failed.error = failed.error, None
                raise error  # type: ignore[misc]

    def report(self, has_ended: bool) -> None:
        """Print the first failure, since nobody is left to ask for it."""
        self.settle()
        unread = [PendingFailure(self.error), *self._failed, *(self.replays if has_ended else ())]
        self.error, self._failed, self.replays = None, [], set()
        print_first(unread, f"work on a stream of {self._device}")

    def leave_to_parent(self) -> None:
        """After a fork, earlier failures are raised here only by a read of what they spoilt."""
        self.settle()
        self.error, self._failed, self.replays = None, [], set()

    def abandon(self) -> list[ControlBlock]:
        """The control blocks of the launches that have not ended, which are no longer watched."""
        with self._lock:
            self.settle()
            dropped, self._pending = self._pending, deque()
        for outcome in dropped:
            outcome.is_settled = True
        return [outcome.control for outcome in dropped]

    def forget_unlaunched(self, ended: Sequence[Operation]) -> None:
        """An interrupt may have come between watching a launch, making it and its report."""
        with self._lock:
            self.settle()
            for outcome in self._pending.copy():
                if outcome.launch_id in map(id, ended):
                    outcome.control.reset()
                    self._take(outcome)

    def is_settled(self) -> bool:
        self.settle()
        return not self._pending

    def settle(self) -> None:
        with self._lock:
            for outcome in self._pending.copy():
                if outcome.control.failures() is not None:
                    self._take(outcome)

    def _take(self, outcome: _Launched, may_have_failed: bool = True) -> None:
        """Up to its last two steps, it can be done again."""
        if may_have_failed:
            outcome.take_failure(outcome.control, outcome.explain)
        if outcome.error and len(self._failed) < _MOST_KEPT:
            self._failed.append(outcome)
        outcome.parents, outcome.is_settled = outcome.parents and _open(outcome.parents), True
        self._pending.remove(outcome)
        backend_of(self._device).recycle_control(outcome.control)


def follow(operation: Operation, own: PendingFailure | None) -> None:
    """Pass the pending_failures of what an operation reads on to what it writes."""
    if last_cancel[0]:
        _follow_cancels(operation)
    pending_failures: tuple[PendingFailure, ...] = ()
    for view in operation.reads:
        pending_failures += view.memory.pending_failures
    if own is None and not pending_failures:
        return
    if isinstance(own, _Launched):
        own.parents, pending_failures = pending_failures and _open(pending_failures), (own,)
    elif own is not None:
        pending_failures += (own,)
    for view in operation.writes:
        memory = view.memory
        is_first = not memory.pending_failures and type(own) is _Launched
        memory.pending_failures = (
            pending_failures if is_first else _open((*memory.pending_failures, *pending_failures))
        )


def raise_upstream(finished: Sequence[Operation]) -> None:
    """Raise what failed, on any stream, on the way to the arrays of finished operations."""
    doubted = []
    for operation in finished:
        for view in (*operation.reads, *operation.writes):
            if view.memory.pending_failures:
                doubted.append(view.memory)
    if not doubted:
        return
    found: dict[PendingFailure, None] = {}
    for memory in doubted:
        pending = list(memory.pending_failures)
        while pending:
            if (outcome := pending.pop()) not in found:
                found[outcome] = None
                outcome.poll()
                pending += outcome.parents
    failed = [outcome for outcome in found if outcome.error]
    # The one that is raised goes last, so that an interrupt cannot lose it.
    for memory in doubted:
        memory.pending_failures = tuple(failed[-1:])
    for outcome in failed[:-1]:
        outcome.error = None
    if failed:
        error, failed[-1].error = failed[-1].error, None
        raise error  # type: ignore[misc]


def raise_first(outcomes: Iterable[PendingFailure]) -> None:
    if (failed := first_failed(outcomes)) is not None:
        error, failed.error = failed.error, None
        raise error  # type: ignore[misc]


def print_first(outcomes: Iterable[PendingFailure], subject: str) -> None:
    if (failed := first_failed(outcomes)) is not None:
        text = "".join(traceback.format_exception(failed.error)).rstrip()
        tell(f"{subject} failed, and no read or synchronize() raised it:\n{text}")


def tell(message: str) -> None:
    with contextlib.suppress(AttributeError, OSError, ValueError):  # it may be closed, or None
        sys.stderr.write(f"shoal: {message}\n")


def first_failed(outcomes: Iterable[PendingFailure]) -> PendingFailure | None:
    for outcome in outcomes:
        outcome.poll()
        if outcome.error is not None:
            return outcome
    return None


def _open(outcomes: Iterable[PendingFailure]) -> tuple[PendingFailure, ...]:
    """Those that may still raise something."""
    running: dict[PendingFailure, None] = {}
    failed: dict[PendingFailure, None] = {}
    for outcome in outcomes:
        for each in (*outcome.parents, outcome) if outcome.is_settled else (outcome,):
            if not each.is_settled:
                running[each] = None
            elif each.error and len(failed) < _MOST_KEPT:
                failed[each] = None
    return (*running, *failed)


def _follow_cancels(operation: Operation) -> None:
    for view in operation.reads:
        _note_cancellation(view)
    read = [view.memory for view in operation.reads]
    for view in operation.writes:
        if view.nbytes < getattr(view.owner, "nbytes", 0):
            _note_cancellation(view)
        elif (memory := view.memory).pending_failures and memory not in read:
            memory.pending_failures = (
                *(each for each in memory.pending_failures if type(each) is not _Cancelled),
            )


def _note_cancellation(view: View) -> None:
    if (memory := view.memory).writer is None or type(view.owner) is AlwaysValid:
        return
    stream, ticket = memory.writer
    if (cancelled := stream._watch.cancelled) and any(ticket in each for each in cancelled):
        error = StreamError(
            "Ctrl-C or a fork cancelled work that was to write this array, or one that it was "
            "computed from, so its values may be wrong. Compute it again."
        )
        memory.readers.setdefault(stream, ticket)  # a write must still wait for it to stop
        memory.pending_failures, memory.writer = (*memory.pending_failures, _Cancelled(error)), None
