"""Carries failures that nobody has waited for to the next synchronize, or to a read of what they
have spoilt."""

import contextlib
import sys
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Sequence

from shoal._backends.interface import ControlBlock
from shoal._process.forks import new_lock
from shoal._runtime.devices import Device, backend_of

# The error for a launch's two failure words, or None if they only call for a warning. If its
# samples have printed or warned, it is also given their notes.
Explain = Callable[..., Exception | None]
_NOTHING = (0, 0, 0)

# One error is raised at a time, so a long run of failures need not all be kept.
_MOST_KEPT = 16
# The ticket of the last cancel on any stream.
last_cancel = [0]


def failure_in(control: ControlBlock, explain: Explain) -> Exception | None:
    """Take what a launch that has ended reports."""
    if not (words := control.failures()) or words == _NOTHING:
        return None
    count, first, has_notes = words
    error = explain(count, first, control.take_notes()) if has_notes else explain(count, first)
    control.forget_failures()
    return error


class PendingFailure:
    """Work that may fail, and that nobody has waited for. `parents` are those of its inputs.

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
        error = failure_in(control, explain)
        self.error = self.error or error


class Launched(PendingFailure):
    """A launch that can fail, and reports that in its control block."""

    __slots__ = ("control", "explain", "launch_id", "watch")

    def __init__(
        self, watch: "Watch", launch_id: int, control: ControlBlock, explain: Explain
    ) -> None:
        super().__init__()
        self.watch, self.control, self.explain = watch, control, explain
        self.launch_id = launch_id  # the launch itself would keep its arrays

    def poll(self) -> None:
        if not self.is_settled and self.control.failures() is not None:
            self.watch.settle()


class Captured(PendingFailure):
    """A launch in another library's graph, which may run again at any time."""

    def __init__(self, control: ControlBlock, explain: Explain) -> None:
        super().__init__()
        self._control, self._explain = control, explain

    def poll(self) -> None:
        self.take_failure(self._control, self._explain)


class Watch:
    """One stream's pending failures. `replays` have been launched since it was last asked."""

    def __init__(self, device: Device) -> None:
        self.replays: set[PendingFailure] = set()
        self.cancelled: list[range] = []  # tickets
        self.error: BaseException | None = None  # the first that its backlog has met
        self._device = device
        self._pending: deque[Launched] = deque()
        self._failed: list[PendingFailure] = []
        self._lock = new_lock()

    def add(self, launch_id: int, control: ControlBlock, explain: Explain) -> PendingFailure:
        failure = Launched(self, launch_id, control, explain)
        with self._lock:
            pending = self._pending
            while pending and (words := pending[0].control.failures()) is not None:
                self._take(pending[0], words != _NOTHING)
            pending.append(failure)
        return failure

    def add_replay(self, failure: PendingFailure) -> None:
        self.replays.add(failure)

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
        for failure in dropped:
            failure.is_settled = True
        return [failure.control for failure in dropped]

    def forget_unlaunched(self, ended: Sequence[object]) -> None:
        """An interrupt may have come between watching a launch, making it and its report."""
        with self._lock:
            self.settle()
            for failure in self._pending.copy():
                if failure.launch_id in map(id, ended):
                    failure.control.reset()
                    self._take(failure)

    def is_settled(self) -> bool:
        self.settle()
        return not self._pending

    def settle(self) -> None:
        with self._lock:
            for failure in self._pending.copy():
                if failure.control.failures() is not None:
                    self._take(failure)

    def _take(self, failure: Launched, may_have_failed: bool = True) -> None:
        """Up to its last two steps, it can be done again."""
        if may_have_failed:
            failure.take_failure(failure.control, failure.explain)
        if failure.error and len(self._failed) < _MOST_KEPT:
            self._failed.append(failure)
        failure.parents, failure.is_settled = failure.parents and still_open(failure.parents), True
        self._pending.remove(failure)
        backend_of(self._device).recycle_control(failure.control)


def raise_first(failures: Iterable[PendingFailure]) -> None:
    if (failed := first_failed(failures)) is not None:
        error, failed.error = failed.error, None
        raise error  # type: ignore[misc]


def print_first(failures: Iterable[PendingFailure], subject: str) -> None:
    if (failed := first_failed(failures)) is not None:
        text = "".join(traceback.format_exception(failed.error)).rstrip()
        tell(f"{subject} failed, and no read or synchronize() raised it:\n{text}")


def tell(message: str) -> None:
    with contextlib.suppress(AttributeError, OSError, ValueError):  # it may be closed, or None
        sys.stderr.write(f"shoal: {message}\n")


def first_failed(failures: Iterable[PendingFailure]) -> PendingFailure | None:
    for failure in failures:
        failure.poll()
        if failure.error is not None:
            return failure
    return None


def still_open(failures: Iterable[PendingFailure]) -> tuple[PendingFailure, ...]:
    """Those that may still raise something."""
    running: dict[PendingFailure, None] = {}
    failed: dict[PendingFailure, None] = {}
    for failure in failures:
        for each in (*failure.parents, failure) if failure.is_settled else (failure,):
            if not each.is_settled:
                running[each] = None
            elif each.error and len(failed) < _MOST_KEPT:
                failed[each] = None
    return (*running, *failed)
