"""Puts an operation after the work that uses its memory, on whichever streams.

Memory keeps the tickets of its last uses. An event is recorded only when another stream needs one
of them.
"""

import functools
from collections.abc import Sequence

from shoal._errors import StreamError
from shoal._runtime.channels import Callback, Channel, running
from shoal._runtime.devices import CPU
from shoal._runtime.operations import Operation
from shoal._runtime.timeline import latest, next_ticket
from shoal._runtime.views import Memory, View

# With so many readers, memory forgets those that have finished.
_MANY_READERS = 8


def run_in_order(channel: Channel, operation: Operation, since: int) -> bool:
    """Returns whether the host must wait, because it has lent memory to the operation.

    `since` is the ticket at which its call began.
    """
    reads, writes = operation.reads, operation.writes
    if (callback := running.callback) is not None:
        _run_in_callback(callback, operation, channel)
        return False
    shared_with: set[Channel] = set()
    for view in (*reads, *writes):
        memory = view.memory
        if (writer := memory.writer) is not None and writer[0] is not channel:
            channel.wait_for_ticket(*writer)
        if memory.shared_with:
            shared_with.update(memory.shared_with)
        if len(memory.readers) >= _MANY_READERS and channel not in memory.readers:
            _forget_finished(memory)
    for view in writes:
        if readers := view.memory.readers:
            for user, ticket in list(readers.items()):
                channel.wait_for_ticket(user, ticket)
    shared_with.discard(channel)
    for other in shared_with:
        if other.timeline.is_exposed:
            channel.wait_for_ticket(other, next_ticket())
    # The use is noted first, so that no interrupt leaves work that memory does not know of.
    ticket = note_use(channel, reads, writes, operation.changes_values)
    if operation.is_immediate:
        channel.backlog.join()
        operation.run(channel.queue)
    elif channel.defers:
        channel.backlog.add(since, functools.partial(operation.run, channel.queue))
    else:
        operation.run(channel.queue)
    if next_ticket() > ticket + 1:  # another thread may have taken it to be done
        ticket = note_use(channel, reads, writes, operation.changes_values)
    return bool(shared_with) and _hand_back(channel, shared_with, ticket, operation.is_immediate)


def needs_no_order(channel: Channel, reads: Sequence[View], writes: Sequence[View]) -> bool:
    """Whether work on some views has no other stream to wait for, and no failure to inherit."""
    for view in (*reads, *writes):
        memory = view.memory
        if memory.pending_failures or (memory.shared_with and memory.shared_with != [channel]):
            return False
        if (writer := memory.writer) is not None:
            timeline = writer[0].timeline
            if timeline.watch.cancelled or not (
                writer[0] is channel or timeline.completed >= max(writer[1], timeline.floor)
            ):
                return False
        if len(memory.readers) >= _MANY_READERS:
            return False
    for view in writes:
        readers = view.memory.readers
        if len(readers) > (channel in readers):
            return False
    return True


def note_use(
    channel: Channel, reads: Sequence[View], writes: Sequence[View], changes_values: bool = True
) -> int:
    latest[0] = channel.timeline.last = ticket = next_ticket()
    for view in reads:
        view.memory.readers[channel] = ticket
    for view in writes:
        memory = view.memory
        if changes_values:
            memory.writer = channel, ticket
            memory.readers.clear()
            if memory.shared_with and channel.device is not CPU:  # on the host, the call waits
                channel.timeline.shared = ticket
            if memory.on_write is not None:
                memory.on_write()
        if memory.home is not channel and not memory.is_lent and view.device is channel.device:
            memory.home = channel
    return ticket


def borrow(channel: Channel, memory: Memory) -> None:
    """Order a channel after the work on some memory, for a library that will not ask about it."""
    latest[0] = next_ticket()
    for use in memory.uses():
        channel.wait_for_ticket(*use)
    if (writer := memory.writer) is not None:
        timeline = writer[0].timeline
        timeline.promised = max(timeline.promised, writer[1], timeline.floor)


def _hand_back(
    channel: Channel, shared_with: set[Channel], ticket: int, is_host_done: bool
) -> bool:
    for other in shared_with:
        if not other.is_default and not other.is_closed:
            other.wait_for_ticket(channel, ticket)
    return any(s.is_default and not (is_host_done and s.device is CPU) for s in shared_with)


def _run_in_callback(callback: Callback, operation: Operation, channel: Channel) -> None:
    """Waiting could deadlock, since the other stream may by now be waiting for this one."""
    views = (*operation.reads, *operation.writes)
    for user, ticket in filter(None, [view.memory.writer for view in views]):
        is_awaited = user is callback.channel or ticket <= callback.waited.get(user.timeline, 0)
        if ticket < callback.ticket and not is_awaited and not user.timeline.has_reached(ticket):
            raise StreamError(
                "A function given to stream.call uses an array that another stream is still "
                "writing. Call stream.wait_for(array) first."
            )
    timeline = callback.channel.timeline
    # An exit waits for a function, but for its kernels only while its queue shows progress.
    is_on_host = channel.device is CPU and timeline.device is CPU
    queue = timeline.queue if is_on_host else channel.queue
    timeline.is_in_function = False
    try:
        operation.run(queue)
        queue.synchronize()
    finally:
        timeline.is_in_function = True


def _forget_finished(memory: Memory) -> None:
    for user, ticket in memory.readers.copy().items():
        if user.timeline.has_reached(ticket) and memory.readers.get(user) == ticket:
            del memory.readers[user]
