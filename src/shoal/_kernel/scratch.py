"""The memory for a launch's local arrays. It follows the lanes in flight, and never the batch."""

from typing import Any, NamedTuple

from shoal._errors import OutOfMemoryError
from shoal._ir.types import INT64
from shoal._runtime.allocation import allocate
from shoal._runtime.channels import Channel
from shoal._runtime.devices import CPU, Device, backend_of
from shoal._runtime.views import View

# Of the device's memory, unless one worker needs more.
_SHARE = 1 / 16


class Scratch(NamedTuple):
    """What a launch would like: so many workers, each a CPU thread or a GPU block."""

    name: str
    workers: int
    each: int  # bytes

    @property
    def words(self) -> int:
        return -(-self.workers * self.each // INT64.itemsize)

    def allocate(self, channel: Channel) -> View:
        """Where there is no room for all, fewer workers run."""
        try:
            return allocate((self.words,), INT64, channel)
        except OutOfMemoryError as error:
            if self.workers == 1:
                raise _no_room(self, channel.device) from error
        return self._replace(workers=self.workers // 2).allocate(channel)


def scratch_for(name: str, executable: Any, count: int, device: Device) -> Scratch | None:
    if not executable.scratch or not count:
        return None
    memory = backend_of(device).properties.memory
    affordable = max(1, int(_SHARE * memory) // executable.scratch)
    scratch = Scratch(name, min(executable.most_workers(count), affordable), executable.scratch)
    if 0 < memory < scratch.each:
        raise _no_room(scratch, device)
    return scratch


def _no_room(scratch: Scratch, device: Device) -> OutOfMemoryError:
    worker = "thread's lanes" if device is CPU else "block's threads"
    return OutOfMemoryError(
        f"The arrays of {scratch.name} need {scratch.each / 1e6:,.0f} MB for one {worker}, for "
        f"which {device} has no room: it has {device.properties.memory / 1e6:,.0f} MB in all. "
        "Make the kernel's arrays smaller or fewer, or drop some arrays."
    )
