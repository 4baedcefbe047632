"""The units of work. Each lists what it reads and writes, which is all that ordering needs."""

from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from shoal._backends.interface import Cancellable, ControlBlock, Queue, Watcher
from shoal._runtime.views import View, address_of

if TYPE_CHECKING:
    from shoal._runtime.streams import Stream
    from shoal._runtime.watch import PendingFailure


class Operation:
    """An `is_immediate` one uses host memory that the caller may change once it is submitted."""

    __slots__ = ("reads", "writes")
    is_immediate = may_be_long = False
    changes_values = True
    reads: Sequence[View]
    writes: Sequence[View]

    def run(self, queue: Queue) -> None:
        raise NotImplementedError

    def started_on(self, stream: "Stream") -> "PendingFailure | None":
        """What may fail in it, if it is not a plain launch."""
        return None

    def replayed(self) -> Cancellable | None:
        """What stops it, if it is a graph."""
        return None


class Resizing(NamedTuple):
    """Words that are the batch's length times a factor, and operands that become batched."""

    factors: list[tuple[int, int]]
    derived: list[int]


class Recipe(Protocol):
    """What a launch shares with others like it, and what a graph needs in order to change it."""

    @property
    def name(self) -> str: ...

    @property
    def executable(self) -> Any: ...

    @property
    def alignment(self) -> int:
        """What addresses must be a multiple of, beyond the size of an element."""

    @property
    def pointers(self) -> Sequence[tuple[int, int]]:
        """The place of each word that is an address, and that of its operand."""

    def resizing(self, batched: Collection[int], length: int) -> Resizing:
        """For operands whose first axis, of `length`, is cut. A `GraphError` says why not."""


class Launch(Operation):
    """`explain` makes the error from the two failure words, if the kernel can fail."""

    __slots__ = ("control", "explain", "operands", "recipe", "watcher", "words")
    control: ControlBlock
    may_be_long = True

    def __init__(
        self,
        recipe: Recipe,
        operands: Sequence[Any],
        words: list[Any],
        reads: Sequence[View],
        writes: Sequence[View],
        explain: Callable[[int, int], Exception | None] | None = None,
        watcher: Watcher | None = None,
    ) -> None:
        self.recipe, self.operands, self.words = recipe, operands, words
        self.reads, self.writes, self.explain, self.watcher = reads, writes, explain, watcher

    def run(self, queue: Queue) -> None:
        reports = self.explain is not None
        queue.launch(self.recipe.executable, self.words, self.control, reports, self.watcher)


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

    __slots__ = ("_staged",)  # an interrupted copy goes on, for as long as its operation is kept
    is_immediate = True

    def run(self, queue: Queue) -> None:
        self._staged = source = np.ascontiguousarray(self.reads[0].as_numpy())
        queue.upload(self.writes[0].pointer, address_of(source), source.nbytes)


class Download(Copy):
    """From a contiguous view of the device to any of the host."""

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
    """No work: it orders a stream after all use of a view, as if it changed it."""

    __slots__ = ()
    changes_values = False

    def __init__(self, view: View) -> None:
        self.reads = self.writes = (view,)

    def run(self, queue: Queue) -> None:
        pass
