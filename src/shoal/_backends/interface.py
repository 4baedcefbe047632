"""What the runtime needs from a kind of device."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from shoal import _mathlib
from shoal._backends.schedule import Item
from shoal._ir.fold import Fold, FoldKind, Tiling
from shoal._ir.nodes import Value
from shoal._ir.program import CHUNK, CONTROL, COUNT, HEADER, Function, Program
from shoal._ir.types import U64, DType, Type

COUNT_WORD, CONTROL_WORD, CHUNK_WORD = map(HEADER.index, (COUNT, CONTROL, CHUNK))
# The handles of CUDA's default streams. The second names a different stream on each thread.
LEGACY_DEFAULT, PER_THREAD_DEFAULT = 1, 2
# The side of the square tile of a matrix product that one block computes, if no library does.
PRODUCT_TILE = 64
# Interrupted work has this long to end by itself, so that a short call is never left half done.
SECONDS_OF_GRACE = 0.1

# A function that is told now and then how many samples have finished.
Watcher = Callable[[int], None]


@dataclass(frozen=True)
class Properties:
    """A device's name and figures. The peaks are theoretical, and None where they are unknown."""

    name: str
    compute_capability: tuple[int, int] | None
    processors: int  # a GPU's multiprocessors, or the CPU threads that this process may use
    memory: int  # bytes
    fp32_to_fp64: int  # how many times faster float32 is than float64
    peak_fp32: float | None  # FLOP/s
    peak_fp64: float | None
    bandwidth: float | None  # bytes/s


class Code(NamedTuple):
    """Generated source, and what a launch must know of it.

    A worker is a CPU thread or a GPU block.
    """

    source: str
    word_format: str  # for `struct`
    lanes: int  # how many samples a worker runs at once
    refills: bool = False  # whether a lane takes a new sample as soon as its own ends
    threads: int = 1  # how many threads a worker has
    strides: bool = False  # whether any number of workers gets through all samples
    takes_turns: bool = False  # whether a sample waits for the one before it
    merges: bool = False  # whether one launch holds the words of many
    sorts: bool = False  # whether workers take equal shares of the samples, and sort them
    waves: int = 0  # if workers are costly to start: at most this many times those that fit at once
    scratch: int = 0  # bytes for each worker
    resident: int = 0  # the most workers on one processor, if more would crowd its cache
    stack_arrays: int | None = None  # the bytes of arrays on a thread's stack, if they are known


def word_format(program: Program | Fold) -> str:
    return format_of(program.params().values())


def format_of(types: Iterable[Type | None]) -> str:
    """Floats travel as float64 and integers as 64 bits, whatever their type in the kernel."""
    letters = (
        "Q" if type in (None, U64) else "d" if type and type.kind == "f" else "q" for type in types
    )
    return "=" + "q" * len(HEADER) + "".join(letters)


class Compiler(ABC):
    """A maker of machine code for one target. It needs no device."""

    is_gpu = False

    @property
    @abstractmethod
    def identity(self) -> str:
        """Everything beside the source that the machine code depends on."""

    @abstractmethod
    def has_natively(self, value: Value) -> bool:
        """Whether to prefer the target's own form of an operation to the math library's."""

    @abstractmethod
    def generate(self, program: Program | Fold) -> Code: ...

    @abstractmethod
    def tiling(self, kind: FoldKind, types: Sequence[Type], rows: int, length: int) -> Tiling: ...

    @abstractmethod
    def prefers_rows(self, rows: int, length: int, are_adjacent: bool) -> bool:
        """Whether a fold is better run as a plain kernel, with a row for each sample."""

    @abstractmethod
    def compile(self, source: str) -> bytes: ...

    def prepared(self, program: Program) -> Program:
        """The program with whatever notes this back end makes before a schedule is chosen."""
        return program

    def can_merge(self, program: Program) -> bool:
        """Whether it can merge many launches of a program into one."""
        return False

    def cooperative(self, name: str, dtypes: tuple[DType, ...], length: int) -> Code | None:
        """Its own code for a tensor operation on rows of about this length, if it has any."""
        return None

    def routine(self, value: Value) -> Function | None:
        if value.op not in _mathlib.OPERATIONS or self.has_natively(value):
            return None
        return _mathlib.routine(value.op, tuple(arg.type for arg in value.args))


class Cancellable(ABC):
    """Work that Ctrl-C can stop."""

    @property
    def is_busy(self) -> bool:
        """Whether threads go on with a launch that an interrupt has taken out of its queue."""
        return False

    @abstractmethod
    def cancel(self) -> None:
        """Make its launches stop soon, from any thread."""


class ControlBlock(Cancellable):
    """The memory for the words of `Control`. Launches may share one if they never overlap."""

    @abstractmethod
    def reset(self) -> None:
        """Undo a cancel, and zero all else. None of its launches may be in a queue."""

    @abstractmethod
    def failures(self) -> tuple[int, int, int] | None:
        """`FAILURES`, `FIRST_FAILURE` and `NOTED` of a reporting launch, once it has ended."""

    @abstractmethod
    def take_notes(self) -> bytes:
        """The notes that follow the words. They are cleared, and so is `NOTED`."""

    @abstractmethod
    def forget_failures(self) -> None: ...


class Marker(ABC):
    """A point in a queue."""

    @abstractmethod
    def is_reached(self) -> bool: ...

    @abstractmethod
    def synchronize(self) -> None: ...

    @abstractmethod
    def seconds_since(self, earlier: Any) -> float: ...


class Executable(ABC):
    """Code that a queue can launch. `scratch` is the bytes that each of its workers needs."""

    needs_own_control = False  # whether launches that overlap cannot share a control block
    most_merged, scratch = 1, 0

    @abstractmethod
    def layout(self, words: list[Any]) -> Any:
        """How a launch is spread over the device, whatever its addresses and numbers.

        It fills in the words that follow from that.
        """

    def most_workers(self, count: int) -> int:
        """How many CPU threads or GPU blocks can use scratch in a launch of so many samples."""
        return 0


class Queue(ABC):
    """A device's queue, which runs work in order.

    A method may return before its work is done unless it says otherwise.
    """

    handle: int | None = None

    @property
    def is_full(self) -> bool:
        """Whether new work has had to wait for room."""
        return False

    @property
    def progress(self) -> int:
        """How many samples its running kernel has begun, where that can be told."""
        return 0

    @abstractmethod
    def launch(
        self,
        executable: Any,
        layout: Any,
        words: list[Any],
        control: Any,
        reports: bool,
        watcher: Watcher | None = None,
    ) -> None:
        """Run a kernel. If it `reports`, its control block learns of its failures.

        With a `watcher`, return only when it has ended.
        """

    @abstractmethod
    def copy(self, target: int, source: int, size: int) -> None: ...

    @abstractmethod
    def upload(self, target: int, source: int, size: int) -> None:
        """Copy from the host, and return when the source may be changed."""

    @abstractmethod
    def download(self, target: int, source: int, size: int) -> None:
        """Copy to the host, and return when the data is there."""

    @abstractmethod
    def mark(self, timed: bool) -> Marker: ...

    @abstractmethod
    def wait(self, marker: Marker) -> None:
        """Hold later work back until a marker, of any back end, is reached."""

    @abstractmethod
    def is_idle(self) -> bool: ...

    @abstractmethod
    def synchronize(self) -> None:
        """Wait for all work, in a way that Ctrl-C can interrupt."""

    def is_capturing(self) -> bool:
        """Whether another library is recording this queue's work instead of running it."""
        return False


class LibraryCall(Executable):
    """Work that a library does, in the place of compiled code. Its layout is None."""

    alignment = 1  # the bytes by a multiple of which its arrays may move when they are rebound
    workspace = 0  # bytes

    def layout(self, words: list[Any]) -> None:
        return None

    def call(self, words: list[Any], queue: Any) -> None:
        raise NotImplementedError


class Product(NamedTuple):
    """A description of a batch of matrix products.

    `dtypes`, `strides` and `alignments` are for a, b and the result. Each of `strides` is for the
    batch, the rows and the columns.

    A launch's words are the header, whose count is the rows of all products, the batch's length,
    and the addresses of a, b, the result, the bias and the work space.
    """

    batch: int
    rows: int
    inner: int
    columns: int
    dtypes: tuple[DType, ...]
    strides: tuple[tuple[int, ...], ...]
    alignments: tuple[int, ...]
    has_bias: bool = False
    activation: str | None = None
    tf32: bool = False


class Replayable(ABC):
    """A schedule, made ready for a device."""

    @abstractmethod
    def update(self, items: Iterable[Item]) -> None:
        """Take up the present words and switches of some items, for later launches."""

    @abstractmethod
    def launch(self, queue: Any) -> None: ...


class Backend(ABC):
    """One device: its compiler, its queues and its control blocks."""

    compiler: Compiler

    @property
    @abstractmethod
    def properties(self) -> Properties: ...

    @abstractmethod
    def load(self, binary: bytes, code: Code) -> Executable: ...

    @abstractmethod
    def unload_dropped(self, is_idle: Callable[[], bool]) -> None:
        """Free the code of dropped executables. `is_idle` tells that no queue has work left."""

    @abstractmethod
    def new_queue(self, handle: int | None = None) -> Queue:
        """A queue of its own, or one that wraps a foreign stream."""

    @abstractmethod
    def multiplier(self, product: Product) -> LibraryCall | None:
        """A library's call for a product, or None if no library can do all that it asks."""

    @abstractmethod
    def lower(self, schedule: list[Item], control: Any) -> Replayable:
        """Make a schedule ready to replay. Cancelling `control` stops its loops."""

    @abstractmethod
    def collect(self, controls: Sequence[Any]) -> None:
        """Update the blocks' `failures` after a schedule's launches, which do not report them."""

    @abstractmethod
    def new_control(self) -> ControlBlock: ...

    @abstractmethod
    def recycle_control(self, control: Any) -> None:
        """Take back a block that is zero and that no launch uses."""


class Accelerator(Backend):
    """A device with memory of its own."""

    @abstractmethod
    def allocate(self, size: int, pinned: bool) -> int | None:
        """The address of new memory, or None if there is no room. `pinned` memory is the host's."""

    @abstractmethod
    def free(self, address: int, pinned: bool) -> None:
        """Wait for the device, and give memory back."""

    @abstractmethod
    def lock_pages(self, address: int, size: int) -> bool:
        """Let the device copy to and from ordinary host memory directly. False if refused."""

    @abstractmethod
    def unlock_pages(self, address: int) -> None: ...

    @abstractmethod
    def free_memory(self) -> int: ...

    @abstractmethod
    def synchronize(self) -> None:
        """Wait for all work on the device, that of other libraries too."""
