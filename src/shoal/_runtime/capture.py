"""Work that is given to a stream while another library records it."""

from collections.abc import Sequence

from shoal._errors import StreamError
from shoal._process.lifetimes import WeakSet
from shoal._runtime.channels import Channel
from shoal._runtime.devices import backend_of
from shoal._runtime.launch import Launch
from shoal._runtime.operations import Operation
from shoal._runtime.watch import Captured, PendingFailure

failures: WeakSet[PendingFailure] = WeakSet()
# What captured work needs. Another library's graph may replay at any time, so unless the stream has
# a list of its own, that stays for good.
_kept: list[object] = []


def add(channel: Channel, operations: Sequence[Operation]) -> None:
    if any(operation.is_immediate for operation in operations):
        raise StreamError(
            "Data cannot move between the host and the GPU while the stream is being captured. "
            "Put every array, global ones too, on the GPU first, and read results afterwards."
        )
    kept = _kept if channel.captured is None else channel.captured
    for operation in operations:
        views = (*operation.reads, *operation.writes)
        for view in views:
            for use in view.memory.uses():
                channel.wait_for_ticket(*use)
        if isinstance(operation, Launch):
            operation.control, operation.watcher = backend_of(channel.device).new_control(), None
            kept.append(operation.template.executable)
            if explain := operation.template.explain:
                failures.add(failure := Captured(operation.control, explain))
                kept.append(failure)
        kept.extend(view for view in views if not view.memory.is_lent)
        operation.run(channel.queue)
