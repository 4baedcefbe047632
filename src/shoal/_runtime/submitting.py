"""The one place where work is given to a device, and where its failures are raised."""

from collections.abc import Sequence
from typing import Any

from shoal._backends.interface import LEGACY_DEFAULT, ControlBlock
from shoal._errors import Error
from shoal._runtime import cancelling, capture, spoiling, watch
from shoal._runtime.channels import Channel, default_channel, running
from shoal._runtime.devices import CPU, backend_of
from shoal._runtime.launch import Launch, LaunchTemplate
from shoal._runtime.operations import Operation
from shoal._runtime.ordering import needs_no_order, note_use, run_in_order
from shoal._runtime.threading_state import refuse_if_recording, this_thread
from shoal._runtime.timeline import Timeline, chores, next_ticket, tidy
from shoal._runtime.views import View
from shoal._runtime.watch import PendingFailure, failure_in


def submit(channel: Channel, operations: Sequence[Operation], wait: bool = False) -> None:
    """If it waits, as it does on a default stream, it raises the operations' failures."""
    if (recorder := this_thread.recorder) is not None:
        if wait:
            refuse_if_recording("no value can be read", "Read it after a launch.")
        return recorder.add(operations)
    if (transcript := this_thread.transcript) is not None:
        transcript.add(channel, operations)
    if channel.is_closed:
        channel.refuse_if_closed()
    if running.callback is not None and not channel.is_default:
        return submit(default_channel(channel.device), operations)
    timeline = channel.timeline
    if timeline.is_exposed and channel.queue.is_capturing():
        return capture.add(channel, operations)
    if timeline.interruptions:
        cancelling.recover(timeline)
    controls: list[ControlBlock] = []
    wait, since = wait or channel.is_default, next_ticket()
    try:
        is_behind = timeline.has_checkpoints and timeline.last > timeline.completed
        if is_behind and any(each.may_be_long for each in operations):
            timeline.checkpoint(any(v.memory.shared_with for op in operations for v in op.writes))
        for operation in operations:
            spoiling.follow(operation, _give_control(channel, operation, controls, wait))
            wait = run_in_order(channel, operation, since) or wait
        if wait:
            timeline.drain()
        elif timeline.shared > since:
            timeline.promised = timeline.shared
    except Error:
        raise
    except BaseException as error:
        timeline.interruptions.append((operations, controls, wait, error.__class__, None))
        cancelling.recover(timeline)
        raise
    if watch.last_cancel[0] > since:
        cancelling.refuse_if_overtaken(timeline, since)
    if wait:
        _raise_failures(channel, operations, _own_failure(channel, operations, controls))


def is_unwatched(channel: Channel, is_named: bool) -> bool:
    """Whether a call must wait for its failures, since the stream belongs to its arrays' library
    and nobody will ask shoal about it."""
    return channel.is_foreign and not is_named and this_thread.recorder is None


class WarmLaunches:
    """The launches of a call that has been made before, ready for new words.

    Where there is nothing to order, they go straight to the queue. `waits` says that the call waits
    on any stream, and `lends` that it writes arrays which another library reads without asking.
    """

    def __init__(self, templates: Sequence[LaunchTemplate], waits: bool, lends: bool) -> None:
        self._templates, self._waits, self._lends = templates, waits, lends
        self._steps = [
            (at, t.executable, t.layout, bool(t.explain)) for at, t in enumerate(templates)
        ]
        failing = [t.explain for t in templates if t.explain]
        self._explain, self._shares_control = failing[0] if failing else None, len(failing) < 2

    def submit(
        self,
        channel: Channel,
        is_named: bool,
        words: Sequence[list[Any]],
        kept: Sequence[Any],
        reads: Sequence[View] = (),
        writes: Sequence[View] = (),
    ) -> None:
        """`kept` holds the operands. Any that is not among the views is in the channel's order."""
        timeline, queue, explain = channel.timeline, channel.queue, self._explain
        wait = is_plain = channel.is_default
        if not wait:
            wait = self._waits or (explain is not None and is_unwatched(channel, is_named))
            is_plain = (wait or explain is None) and not (channel.is_closed or channel.defers)
            # No launch on the legacy stream can be captured, so nothing is lost by not asking.
            is_plain = is_plain and not (queue.handle != LEGACY_DEFAULT and timeline.is_capturing())
        elif timeline.is_exposed:
            is_plain = not queue.is_capturing()
        if (
            not (is_plain and self._shares_control)
            or timeline.interruptions
            or running.callback is not None
            or ((reads or writes) and not needs_no_order(channel, reads, writes))
        ):
            return self._submit_in_order(channel, wait, words, kept, reads, writes)
        if not wait:
            control = timeline.shared_control or _shared_control(timeline)
        else:
            try:
                control = timeline.spare_controls.pop()
            except IndexError:
                control = backend_of(channel.device).new_control()
        try:
            if timeline.has_checkpoints and timeline.last > timeline.completed:
                timeline.checkpoint(self._lends)
            ticket = 0  # work on the host has ended when its launch returns
            if reads or writes:
                ticket = note_use(channel, reads, writes)
            elif queue.handle:
                ticket = timeline.last = next_ticket()
            for at, executable, layout, reports in self._steps:
                queue.launch(executable, layout, words[at], control, reports)
            if not wait:
                if next_ticket() > ticket + 1:  # another thread may have taken it to be done
                    note_use(channel, reads, writes)
                if self._lends or timeline.shared >= ticket:
                    timeline.promised = timeline.shared = timeline.last
            elif ticket:
                timeline.drain()
        except Error:
            raise
        except BaseException as error:
            timeline.interruptions.append(((), (control,) * wait, wait, error.__class__, kept))
            cancelling.recover(timeline)
            raise
        if ticket and watch.last_cancel[0] > ticket:
            cancelling.refuse_if_overtaken(timeline, ticket)
        if wait:
            failure = explain and failure_in(control, explain)
            timeline.spare_controls.append(control)
            if failure or chores or not channel.is_default or (queue.handle and capture.failures):
                _raise_failures(channel, (), failure)

    def _submit_in_order(
        self,
        channel: Channel,
        wait: bool,
        words: Sequence[list[Any]],
        kept: Sequence[Any],
        reads: Sequence[View],
        writes: Sequence[View],
    ) -> None:
        pairs = zip(self._templates, words, strict=True)
        submit(channel, [Launch(t, kept, each, reads, writes) for t, each in pairs], wait)
        if self._lends and not wait:
            channel.timeline.promised = channel.timeline.shared = channel.timeline.last


def _give_control(
    channel: Channel, launch: Operation, own: list[ControlBlock], wait: bool
) -> PendingFailure | None:
    """A launch that is waited for gets a block of its own, which is added to `own`."""
    if not isinstance(launch, Launch):
        return launch.started_on(channel)
    if not wait and not launch.template.explain:
        launch.control = _shared_control(channel.timeline)
        return None
    launch.control = backend_of(channel.device).new_control()
    if wait:
        own.append(launch.control)
    elif explain := launch.template.explain:
        return channel.timeline.watch.add(id(launch), launch.control, explain)
    return None


def _shared_control(timeline: Timeline) -> ControlBlock:
    if (control := timeline.shared_control) is None:
        control = timeline.shared_control = backend_of(timeline.device).new_control()
    return control


def _own_failure(
    channel: Channel, operations: Sequence[Operation], controls: list[ControlBlock]
) -> Exception | None:
    """The first among the launches that have one of `controls`, which are handed back."""
    error = None
    for launch in operations:
        if isinstance(launch, Launch) and (control := launch.control) in controls:
            if explain := launch.template.explain:
                found = failure_in(control, explain)
                error = error or found
            if launch.watcher:
                control.reset()
    for control in controls:
        backend_of(channel.device).recycle_control(control)
    return error


def _raise_failures(channel: Channel, ended: Sequence[Operation], own: Exception | None) -> None:
    """After a wait. What failed on the way to some operations goes before their `own` failure."""
    pending = channel.timeline.watch
    if chores:
        tidy()
    if pending.error is not None:
        pending.raise_error()
    spoiling.raise_upstream(ended)
    if own is not None:
        raise own
    pending.raise_first()
    if channel.device is not CPU and capture.failures:
        watch.raise_first(capture.failures)
