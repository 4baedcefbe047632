"""Follows a failure or a cancel to the arrays that it has spoilt."""

from collections.abc import Sequence
from typing import NamedTuple

from shoal._errors import StreamError
from shoal._runtime.operations import Operation
from shoal._runtime.views import View
from shoal._runtime.watch import Launched, PendingFailure, last_cancel, still_open


class _Cancelled(PendingFailure):
    """The failure of work that Ctrl-C or a fork has stopped."""

    __slots__ = ()


class AlwaysValid(NamedTuple):
    """A stand-in for the owner of memory that is of use whether or not its last write has run."""

    owner: object


def follow(operation: Operation, own: PendingFailure | None) -> None:
    """Pass the pending failures of what an operation reads on to what it writes."""
    if last_cancel[0]:
        _follow_cancels(operation)
    inherited: tuple[PendingFailure, ...] = ()
    for view in operation.reads:
        inherited += view.memory.pending_failures
    if own is None and not inherited:
        return
    if isinstance(own, Launched):
        own.parents, inherited = inherited and still_open(inherited), (own,)
    elif own is not None:
        inherited += (own,)
    for view in operation.writes:
        memory = view.memory
        is_first = not memory.pending_failures and type(own) is Launched
        memory.pending_failures = (
            inherited if is_first else still_open((*memory.pending_failures, *inherited))
        )


def raise_upstream(finished: Sequence[Operation]) -> None:
    """Raise what failed, on any stream, on the way to the arrays of finished operations."""
    at_risk = []
    for operation in finished:
        for view in (*operation.reads, *operation.writes):
            if view.memory.pending_failures:
                at_risk.append(view.memory)
    if not at_risk:
        return
    found: dict[PendingFailure, None] = {}
    for memory in at_risk:
        pending = list(memory.pending_failures)
        while pending:
            if (failure := pending.pop()) not in found:
                found[failure] = None
                failure.poll()
                pending += failure.parents
    failed = [failure for failure in found if failure.error]
    # The one that is raised goes last, so that an interrupt cannot lose it.
    for memory in at_risk:
        memory.pending_failures = tuple(failed[-1:])
    for failure in failed[:-1]:
        failure.error = None
    if failed:
        error, failed[-1].error = failed[-1].error, None
        raise error  # type: ignore[misc]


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
    channel, ticket = memory.writer
    if (cancelled := channel.timeline.watch.cancelled) and any(
        ticket in each for each in cancelled
    ):
        error = StreamError(
            "Ctrl-C or a fork cancelled work that was to write this array, or one that it was "
            "computed from, so its values may be wrong. Compute it again."
        )
        memory.readers.setdefault(channel, ticket)  # a write must still wait for it to stop
        memory.pending_failures, memory.writer = (*memory.pending_failures, _Cancelled(error)), None
