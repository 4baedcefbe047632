"""Work that is given to a stream while another library records it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from shoal._errors import StreamError
from shoal._runtime.operations import Launch, Operation
from shoal._runtime.views import View
from shoal._runtime.watch import Captured, Outcome

if TYPE_CHECKING:
    from shoal._runtime.streams import Stream

# A foreign graph may replay at any time, so these stay for good.
outcomes: list[Outcome] = []
_kept: list[View] = []


def add(stream: "Stream", operations: Sequence[Operation]) -> None:
    if any(operation.is_immediate for operation in operations):
        raise StreamError(
            "Data cannot move between the host and the GPU while the stream is being captured. "
            "Put every array, global ones too, on the GPU first, and read results afterwards."
        )
    for operation in operations:
        views = (*operation.reads, *operation.writes)
        for view in views:
            for use in view.memory.uses():
                stream._wait_for_ticket(*use)
        if isinstance(operation, Launch):
            operation.control, operation.watcher = stream.device._backend.new_control(), None
            if operation.explain:
                outcomes.append(Captured(operation.control, operation.explain))
        operation.run(stream._queue)
        _kept.extend(view for view in views if not view.memory.is_lent)
