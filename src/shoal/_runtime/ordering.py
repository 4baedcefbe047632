"""Puts an operation after the work that uses its memory, on whichever streams.

Memory keeps the tickets of its last uses. An event is recorded only when another stream needs one
of them.
"""

import functools
from typing import TYPE_CHECKING

from shoal._errors import StreamError
from shoal._runtime.devices import CPU
from shoal._runtime.operations import Operation
from shoal._runtime.threading_state import Callback, this_thread
from shoal._runtime.timeline import latest, next_ticket
from shoal._runtime.views import Memory

if TYPE_CHECKING:
    from shoal._runtime.streams import Stream

# With so many readers, memory forgets those that have finished.
_MANY_READERS = 8


def submit(stream: "Stream", operation: Operation, since: int) -> bool:
    """Returns whether the host must wait, because it has lent memory to the operation.

    `since` is the ticket at which its call began.
    """
    reads, writes = operation.reads, operation.writes
    if (callback := this_thread.callback) is not None:
        _run_in_callback(callback, operation, stream)
        return False
    shared_with: set[Stream] = set()
    for view in (*reads, *writes):
        memory = view.memory
        if (writer := memory.writer) is not None and writer[0] is not stream:
            stream._wait_for_ticket(*writer)
        if memory.shared_with:
            shared_with.update(memory.shared_with)
        if len(memory.readers) >= _MANY_READERS and stream not in memory.readers:
            _forget_finished(memory)
    for view in writes:
        if readers := view.memory.readers:
            for user, ticket in list(readers.items()):
                stream._wait_for_ticket(user, ticket)
    shared_with.discard(stream)
    for sharer in shared_with:
        if sharer._timeline.is_exposed:
            stream._wait_for_ticket(sharer, next_ticket())
    # The use is noted first, so that no interrupt leaves work that memory does not know of.
    ticket = _note_use(stream, operation)
    if operation.is_immediate:
        stream._backlog.join()
        operation.run(stream._queue)
    elif stream._may_defer and (stream._device is CPU or stream._backlog.is_busy):
        stream._backlog.add(since, functools.partial(operation.run, stream._queue))
    else:
        operation.run(stream._queue)
    if next_ticket() > ticket + 1:
        ticket = _note_use(stream, operation)  # another thread may have taken it to be done
    return bool(shared_with) and _hand_back(stream, shared_with, ticket, operation.is_immediate)


def _note_use(stream: "Stream", operation: Operation) -> int:
    latest[0] = stream._timeline.last = ticket = next_ticket()
    for view in operation.reads:
        view.memory.readers[stream] = ticket
    for view in operation.writes:
        memory = view.memory
        if operation.changes_values:
            memory.writer = stream, ticket
            memory.readers.clear()
            if memory.shared_with and stream._device is not CPU:  # on the host, the call waits
                stream._timeline.shared = ticket
            if memory.on_write is not None:
                memory.on_write()
        if memory.home is not stream and not memory.is_lent and view.device is stream._device:
            memory.home = stream
    return ticket


def _hand_back(
    stream: "Stream", shared_with: set["Stream"], ticket: int, is_host_done: bool
) -> bool:
    for sharer in shared_with:
        if not sharer._is_default and not sharer._is_closed:
            sharer._wait_for_ticket(stream, ticket)
    return any(s._is_default and not (is_host_done and s._device is CPU) for s in shared_with)


def _run_in_callback(callback: Callback, operation: Operation, stream: "Stream") -> None:
    """Waiting could deadlock, since the other stream may by now be waiting for this one."""
    views = (*operation.reads, *operation.writes)
    for user, ticket in filter(None, [view.memory.writer for view in views]):
        is_awaited = user is callback.stream or ticket <= callback.waited.get(user._timeline, 0)
        if ticket < callback.ticket and not is_awaited and not user._timeline.has_reached(ticket):
            raise StreamError(
                "A function given to stream.call uses an array that another stream is still "
                "writing. Call stream.wait_for(array) first."
            )
    timeline = callback.stream._timeline
    # An exit waits for a function, but for its kernels only while its queue shows progress.
    is_on_host = stream._device is CPU and timeline.device is CPU
    queue = timeline.queue if is_on_host else stream._queue
    timeline.is_in_function = False
    try:
        operation.run(queue)
        queue.synchronize()
    finally:
        timeline.is_in_function = True


def _forget_finished(memory: Memory) -> None:
    for user, ticket in memory.readers.copy().items():
        if user._timeline.has_reached(ticket) and memory.readers.get(user) == ticket:
            del memory.readers[user]
