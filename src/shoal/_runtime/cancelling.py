"""What follows an interrupt.

A call that is interrupted only leaves a note with its stream, in one step that cannot be cut short.
The note is dealt with on another thread, and the stream's next call waits for that.
"""

import contextlib
import functools
import time
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from shoal._backends.interface import SECONDS_OF_GRACE, Cancellable, ControlBlock
from shoal._errors import DeviceError, StreamError, warn_of_accuracy
from shoal._process.forks import new_lock
from shoal._process.threads import aside
from shoal._runtime.devices import backend_of
from shoal._runtime.operations import Operation
from shoal._runtime.timeline import (
    FOR_GOOD,
    Chore,
    Timeline,
    chores,
    latest,
    next_ticket,
    recycle,
    tidy,
    timelines,
)
from shoal._runtime.watch import last_cancel

# Cancelled kernels stop within milliseconds, but they may be queued behind work that goes on.
_SECONDS_TO_STOP = 1.0
_lock = new_lock()
# The operations of a wait for a stream as a whole, which alone stops work that others rely on.
WHOLE_STREAM: Sequence[Operation] = []


class _Unfinished(NamedTuple):
    """The first ticket of each stream that had not ended, at one moment."""

    first: dict[Timeline, int]

    @classmethod
    def now(cls) -> "_Unfinished":
        return cls({each: each.first_unfinished() for each in timelines.copy() if _is_active(each)})

    def follows(self, later: Timeline, earlier: Timeline) -> bool:
        return later.waited.get(earlier, 0) >= self.first[earlier]

    def before(self, starts: Iterable[Timeline]) -> list[Timeline]:
        """These, and those that they wait for."""
        return self._closure(starts, self.follows)

    def after(self, start: Timeline) -> list[Timeline]:
        """This, and those that wait for it."""
        return self._closure([start], lambda known, other: self.follows(other, known))

    def is_relied_on(self, timeline: Timeline) -> bool:
        """Whether another library is to read what it computes, with no way to hear of a cancel."""
        return any(each.promised >= self.first[each] for each in self.after(timeline))

    def _closure(
        self, starts: Iterable[Timeline], is_linked: Callable[[Timeline, Timeline], bool]
    ) -> list[Timeline]:
        found = [each for each in dict.fromkeys(starts) if each in self.first]
        for known in found:
            found += [each for each in self.first if each not in found and is_linked(known, each)]
        return found


def recover(timeline: Timeline) -> None:
    """Deal with a stream's interruptions."""
    if aside(functools.partial(_recover, timeline)):
        warn_of_accuracy(
            "Ctrl-C cancelled kernels that were to write another library's arrays, so those may "
            "hold wrong values. Compute them again."
        )


def cancel_all(stuck: Sequence[Timeline]) -> None:
    """Stop the kernels of some streams, whoever relies on them."""
    with _lock:
        _cancel(stuck, _Unfinished.now())
    _wait_until(lambda: all(each.has_ended() for each in stuck), _SECONDS_TO_STOP)


def refuse_if_overtaken(timeline: Timeline, since: int) -> None:
    """For a call that began at a ticket, and during which some stream was cancelled."""
    awaited = [other for other, upto in timeline.waited.copy().items() if upto > since]
    if any(each.cancelled_at > since for each in (timeline, *awaited)):
        raise StreamError(
            "Ctrl-C in another thread cancelled work that this call depends on. Compute it again."
        )


def _recover(timeline: Timeline) -> bool:
    """Returns whether work that others relied on was cancelled."""
    broke_promise = False
    with _lock, contextlib.suppress(DeviceError):  # the next call will tell of that
        while timeline.interruptions:
            try:
                broke_promise |= _settle(timeline, *timeline.interruptions[0])
            finally:
                del timeline.interruptions[0]
        tidy()
    return broke_promise


def _settle(
    timeline: Timeline,
    operations: Sequence[Operation],
    controls: Sequence[ControlBlock],
    waits: bool,
    kind: type,
    kept: object,
) -> bool:
    replays = [each for operation in operations if (each := operation.replayed())]
    running: list[Cancellable] = [*controls, *replays]

    def release() -> None:
        timeline.watch.forget_unlaunched(operations)
        recycle(backend_of(timeline.device), controls)

    def has_ended() -> bool:
        return timeline.has_ended() and not any(each.is_busy for each in running)

    # The device may be using arrays that only these operations hold.
    chore = Chore([timeline], release, running, (operations, kept))
    try:
        waits = waits or timeline.queue.is_full or any(each.is_immediate for each in operations)
        if not waits or not (controls or replays or issubclass(kind, KeyboardInterrupt)):
            return False
        awaited = _awaited(timeline, operations, _Unfinished.now())
        has_all_ended = _wait_until(
            lambda: has_ended() and all(each.has_ended() for each in awaited), SECONDS_OF_GRACE
        )
        # If so, what is unfinished now has come since, from another thread.
        unfinished = _Unfinished({}) if has_all_ended else _Unfinished.now()
        awaited = _awaited(timeline, operations, unfinished)
        relied_on = [each for each in awaited if unfinished.is_relied_on(each)]
        spared = [] if operations is WHOLE_STREAM else relied_on
        _cancel([each for each in awaited if each not in spared], unfinished)
        for each in running if timeline.is_default and not spared else controls:
            each.cancel()
        if not spared and not has_all_ended:
            _wait_until(lambda: has_ended() or timeline.is_in_function, _SECONDS_TO_STOP)
        return bool(relied_on) and not spared
    finally:
        chores.add(chore)


def _awaited(
    timeline: Timeline, operations: Sequence[Operation], unfinished: _Unfinished
) -> list[Timeline]:
    """The streams that hold some operations up."""
    uses = [view.memory.writer for each in operations for view in each.reads]
    uses += [use for each in operations for view in each.writes for use in view.memory.uses()]
    needs = [(use[0].timeline, use[1]) for use in uses if use]
    needs += timeline.waited.copy().items()
    late = (t for t, ticket in needs if max(ticket, t.floor) >= unfinished.first.get(t, FOR_GOOD))
    return unfinished.before([timeline, *late])


def _cancel(stopped: Sequence[Timeline], unfinished: _Unfinished) -> None:
    """Nothing stops before all that it would spoil has been marked."""
    stopped = [each for each in stopped if each in unfinished.first]
    if not stopped:
        return
    spoilt: dict[Timeline, int] = {}
    for source in stopped:
        for each in unfinished.after(source):
            first = max(unfinished.first[source], unfinished.first[each])
            spoilt[each] = min(first, spoilt.get(each, first))
    last_cancel[0] = FOR_GOOD
    controls = {}
    for each in spoilt:
        each.cancelled_at = FOR_GOOD
    try:
        for each in stopped:
            shared, each.shared_control = each.shared_control, None
            controls[each] = [*each.watch.abandon(), *filter(None, [shared])]
    finally:
        latest[0] = now = next_ticket()
        for each, first in spoilt.items():
            each.watch.cancelled.append(range(first, now))
            each.cancelled_at = now
        last_cancel[0] = now
    for each, first in spoilt.items():
        for replay in each.replays:
            if replay.launched_at >= first:
                each.watch.cancelled.append(range(replay.stamp, replay.stamp + 1))
                if each in stopped:
                    replay.cancel()
    for each, blocks in controls.items():
        for control in blocks:
            control.cancel()
        chores.add(Chore([each], functools.partial(recycle, backend_of(each.device), blocks)))


def _is_active(timeline: Timeline) -> bool:
    """A default stream holds only the work of calls that wait, and those answer for themselves."""
    return not timeline.is_default and not timeline.has_ended()


def _wait_until(is_done: Callable[[], bool], seconds: float) -> bool:
    started = time.monotonic()
    while not is_done():
        if (passed := time.monotonic() - started) > seconds:
            return False
        time.sleep(passed / 4)
    return True
