"""Work that is given to a stream while another library records it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from shoal._errors import StreamError
from shoal._process.lifetimes import WeakSet
from shoal._runtime.devices import backend_of
from shoal._runtime.operations import Launch, Operation
from shoal._runtime.watch import Captured, PendingFailure

if TYPE_CHECKING:
    from shoal._runtime.streams import Stream

outcomes: WeakSet[PendingFailure] = WeakSet()
# What captured work needs. Another library's graph may replay at any time, so unless the stream has
# a list of its own, that stays for good.
_kept: list[object] = []


def add(stream: "Stream", operations: Sequence[Operation]) -> None:
    if any(operation.is_immediate for operation in operations):
        raise StreamError(
            "Data cannot move between the host and the GPU while the stream is being captured. "
            "Put every array, global ones too, on the GPU first, and read results afterwards."
        )
    kept = _kept if stream._captured is None else stream._captured
    for operation in operations:
        views = (*operation.reads, *operation.writes)
        for view in views:
            for use in view.memory.uses():
                stream._wait_for_ticket(*use)
        if isinstance(operation, Launch):
            operation.control, operation.watcher = backend_of(stream.device).new_control(), None
            kept.append(operation.recipe.executable)
            if operation.explain:
                outcomes.add(outcome := Captured(operation.control, operation.explain))
                kept.append(outcome)
        kept.extend(view for view in views if not view.memory.is_lent)
        operation.run(stream._queue)
