"""The units of work. Each lists what it reads and writes, which is all that ordering needs."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from shoal._backends.interface import ControlBlock, Queue, Watcher
from shoal._errors import SampleError
from shoal._runtime.views import View, address_of


class Operation:
    """An `is_immediate` one uses host memory that the caller may change once it is submitted."""

    __slots__ = ("reads", "writes")
    is_immediate = False
    reads: Sequence[View]
    writes: Sequence[View]

    def run(self, queue: Queue) -> None:
        raise NotImplementedError


class Launch(Operation):
    """`explain` makes the error from the two failure words, if the kernel can fail."""

    __slots__ = ("control", "executable", "explain", "watcher", "words")
    control: ControlBlock

    def __init__(
        self,
        executable: Any,
        words: list[Any],
        reads: Sequence[View],
        writes: Sequence[View],
        explain: Callable[[int, int], SampleError] | None = None,
        watcher: Watcher | None = None,
    ) -> None:
        self.executable, self.words, self.reads, self.writes = executable, words, reads, writes
        self.explain, self.watcher = explain, watcher

    def run(self, queue: Queue) -> None:
        reports = self.explain is not None
        queue.launch(self.executable, self.words, self.control, reports, self.watcher)


class Copy(Operation):
    """Between two contiguous views that the queue can both reach."""

    __slots__ = ()

    def __init__(self, target: View, source: View) -> None:
        self.reads, self.writes = (source,), (target,)

    def run(self, queue: Queue) -> None:
        queue.copy(self.writes[0].pointer, self.reads[0].pointer, self.reads[0].nbytes)


class HostCopy(Copy):
    """Between any two views of the host."""

    __slots__ = ()

    def run(self, queue: Queue) -> None:
        np.copyto(self.writes[0].as_numpy(), self.reads[0].as_numpy())


class Upload(Copy):
    """From any view of the host to a contiguous one of the device."""

    __slots__ = ()
    is_immediate = True

    def run(self, queue: Queue) -> None:
        source = np.ascontiguousarray(self.reads[0].as_numpy())
        queue.upload(self.writes[0].pointer, address_of(source), source.nbytes)


class Download(Copy):
    """From a contiguous view of the device to any of the host."""

    __slots__ = ()
    is_immediate = True

    def run(self, queue: Queue) -> None:
        target = self.writes[0].as_numpy()
        landing = target if target.flags.c_contiguous else np.empty(target.shape, target.dtype)
        queue.download(address_of(landing), self.reads[0].pointer, landing.nbytes)
        if landing is not target:
            np.copyto(target, landing)


class Touch(Operation):
    """No work: it orders a stream after others' use of views, and notes its own as beginning."""

    __slots__ = ()

    def __init__(self, reads: Sequence[View] = (), writes: Sequence[View] = ()) -> None:
        self.reads, self.writes = reads, writes

    def run(self, queue: Queue) -> None:
        pass
