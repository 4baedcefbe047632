"""The units of work. Each lists what it reads and writes, which is all that ordering needs."""

from collections.abc import Sequence

import numpy as np

from shoal._backends.interface import Cancellable, Queue
from shoal._runtime.channels import Channel
from shoal._runtime.views import View, address_of
from shoal._runtime.watch import PendingFailure


class Operation:
    """A unit of work for a queue.

    An `is_immediate` one uses host memory that the caller may change once it is submitted.
    """

    __slots__ = ("reads", "writes")
    is_immediate = may_be_long = False
    changes_values = True
    reads: Sequence[View]
    writes: Sequence[View]

    def run(self, queue: Queue) -> None:
        raise NotImplementedError

    def started_on(self, channel: Channel) -> PendingFailure | None:
        """What may fail in it, if it is not a plain launch."""
        return None

    def replayed(self) -> Cancellable | None:
        """What stops it, if it is a graph."""
        return None


class Copy(Operation):
    """A copy between two contiguous views that the queue can both reach."""

    __slots__ = ()

    def __init__(self, target: View, source: View) -> None:
        self.reads, self.writes = (source,), (target,)

    def run(self, queue: Queue) -> None:
        queue.copy(self.writes[0].pointer, self.reads[0].pointer, self.reads[0].nbytes)


class HostCopy(Copy):
    """A copy between any two views of the host."""

    __slots__ = ()

    def run(self, queue: Queue) -> None:
        np.copyto(self.writes[0].as_numpy(), self.reads[0].as_numpy())


class Upload(Copy):
    """A copy from any view of the host to a contiguous one of the device."""

    __slots__ = ("_staged",)  # an interrupted copy goes on, for as long as its operation is kept
    is_immediate = True

    def run(self, queue: Queue) -> None:
        self._staged = source = np.ascontiguousarray(self.reads[0].as_numpy())
        queue.upload(self.writes[0].pointer, address_of(source), source.nbytes)


class Download(Copy):
    """A copy from a contiguous view of the device to any of the host."""

    __slots__ = ("_staged",)
    is_immediate = True

    def run(self, queue: Queue) -> None:
        target = self.writes[0].as_numpy()
        landing = target if target.flags.c_contiguous else np.empty(target.shape, target.dtype)
        self._staged = landing
        queue.download(address_of(landing), self.reads[0].pointer, landing.nbytes)
        if landing is not target:
            np.copyto(target, landing)


class Touch(Operation):
    """An operation with no work, which orders a stream after all use of a view."""

    __slots__ = ()
    changes_values = False

    def __init__(self, view: View) -> None:
        self.reads = self.writes = (view,)

    def run(self, queue: Queue) -> None:
        pass
