"""What becomes of the streams' work when the process exits or forks.

Nothing tells an endless kernel from a long one. So both wait for as long as launches or samples
keep ending, and what is then left is given up, but never in silence.
"""

import atexit
import contextlib
import multiprocessing.util
import sys
import time

from shoal._errors import DeviceError
from shoal._process.forks import on_fork
from shoal._runtime import cancelling, capture, watch
from shoal._runtime.channels import Mark
from shoal._runtime.devices import CPU
from shoal._runtime.timeline import Timeline, chores, next_ticket, timelines

# How long one kernel is waited for, and how long if a function of `stream.call` is to follow.
_SECONDS, _SECONDS_BEFORE_FUNCTION = 3.0, 8.0
_SECONDS_BETWEEN_LOOKS = 0.001


def _stuck(waiting: list[Timeline]) -> list[Timeline]:
    """Wait for the work so far, and give the streams on which it does not end."""
    upto, before, progressed = next_ticket(), None, 0.0
    while True:
        first = {each: each.first_unfinished() for each in waiting if not each.has_ended()}
        waiting = [each for each in first if first[each] < upto]
        state = [
            (first[each], each.backlog.first_ticket(), each.queue.progress) for each in waiting
        ]
        if state != before or any(each.is_in_function for each in waiting):
            before, progressed = state, time.monotonic()
        has_function = any(each.last_function >= first[each] for each in waiting)
        patience = _SECONDS_BEFORE_FUNCTION if has_function else _SECONDS
        if not waiting or time.monotonic() - progressed > patience:
            return waiting
        time.sleep(_SECONDS_BETWEEN_LOOKS)


def _finish() -> None:
    with contextlib.suppress(DeviceError):
        for each in timelines.copy():
            if each.interruptions:
                cancelling.recover(each)
        # A bare handle may have been destroyed by now.
        active = [each for each in timelines.copy() if each.is_valid_alone and not each.is_default]
        pending = (each for each in active if not (each.is_given_up or each.has_ended()))
        stuck = [each for each in pending if not each.is_capturing()]
        try:
            if getattr(sys, "last_type", None) is not KeyboardInterrupt:
                stuck = _stuck(stuck)
        finally:
            _give_up(stuck)
    for each in timelines.copy():
        with contextlib.suppress(DeviceError):
            each.watch.report(has_ended=each.is_valid_alone and each.has_ended())
    with contextlib.suppress(DeviceError):
        watch.print_first(capture.failures, "a captured kernel")


def _give_up(stuck: list[Timeline]) -> None:
    for each in stuck:
        each.is_given_up = True
    for device in {each.device for each in stuck}:
        watch.tell(
            f"the program ended while a stream on {device} was still at work, and that work is "
            "cancelled. Call stream.synchronize() to wait for it."
        )
    if stuck:
        cancelling.cancel_all(stuck)


def _before_fork() -> None:
    busy = [each for each in timelines.copy() if each.device is CPU and each.backlog.is_busy]
    if not any(each.backlog.is_served_here for each in busy):
        _stuck(busy)


def _in_child() -> None:
    """No other thread is here, and no GPU."""
    chores.clear()
    capture.failures.clear()
    for each in timelines.copy():
        each.interruptions.clear()
        each.is_in_function = False
        if each.device is not CPU:
            timelines.discard(each)
        elif each.backlog.is_busy and not each.backlog.is_served_here:
            watch.last_cancel[0] = now = next_ticket()
            each.watch.cancelled.append(range(each.first_unfinished(), now))
            each.watch.abandon()
            each.shared_control = None
            for job in each.backlog.forget_thread():
                if isinstance(mark := getattr(job, "__self__", None), Mark):
                    mark.place()
        elif not each.backlog.is_busy:
            each.backlog.forget_thread()
        if each.device is CPU:
            each.watch.leave_to_parent()


def _finish_in_worker(_: object = None) -> None:
    """A process that `multiprocessing` has forked ends without running what `atexit` holds."""
    multiprocessing.util.Finalize(None, _finish, exitpriority=100)  # before its queues close


atexit.register(_finish)
multiprocessing.util.register_after_fork(_finish, _finish_in_worker)
if multiprocessing.parent_process() is not None:
    _finish_in_worker()
on_fork(before=_before_fork, after_in_child=_in_child)
