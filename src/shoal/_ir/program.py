"""A whole kernel, before and after it is bound to the launch convention."""

import enum
from dataclasses import dataclass, field
from typing import NamedTuple

from shoal._ir.nodes import Block, Loop, Value, values
from shoal._ir.ops import OPERAND_OPS
from shoal._ir.types import DType, Type


class Status(enum.IntEnum):
    """How a sample ended."""

    DONE = 0
    MAX_STEPS = 1
    FAILED = 2
    SKIPPED = 3


class Site(NamedTuple):
    """A place where a sample can fail: a built-in exception's name, the text and the source.

    A place that prints or warns is a site too (`notes.py`).
    """

    exception: str
    message: str
    where: str


class Param(NamedTuple):
    """One 8-byte word of a launch.

    A kernel's operand has the roles `pointer`, `scalar` (`axis` 1 is an imaginary part), and for
    each axis `batch_stride`, `extent` and `stride`. `batch_extent` has an axis but no operand. The
    words of the `HEADER` have neither.

    Until a function is bound, the operand of its result number `n` is `~n`.
    """

    role: str
    operand: int = 0
    axis: int = 0

    def __str__(self) -> str:
        return self.role if self in HEADER else f"{self.role}_{self.operand}_{self.axis}"


# Every launch starts with these words, whether or not its kernel reads them.
HEADER = (
    OFFSET := Param("offset"),  # the partition: the first sample's index,
    COUNT := Param("count"),  # how many samples to run,
    TOTAL := Param("total"),  # and the size of the whole batch
    COUNT_AT := Param("count_at"),  # an int64 on the device that caps the count
    INDICES := Param("indices"),  # int64 sample indices, which the partition then ranges over
    MAX_STEPS := Param("max_steps"),
    CONTROL := Param("control"),  # the int64 words of `Control`
    CHUNK := Param("chunk"),  # how many samples to take from the queue at a time
)


# A plugin's header goes on with these.
PLUGIN_HEADER = (
    STATUS := Param("status"),  # where each sample's status goes, or 0 for the first failure alone
    STEPS := Param("steps"),
    PROGRESS := Param("progress"),  # whether to count finished samples
    SIZE := Param("size"),  # the launch's length in bytes
)


# A launch that needs scratch ends with these: its address, and its size in bytes.
SCRATCH_WORDS = (SCRATCH := Param("scratch"), SCRATCH_SIZE := Param("scratch_size"))


class Local(NamedTuple):
    """An array in a lane's own memory, of `length` values."""

    number: int
    length: int


class Scratch(NamedTuple):
    """A lane's own memory: the byte at which each array starts, and the bytes of all."""

    starts: dict[Local, int]
    size: int


class Control(enum.IntEnum):
    """The words that a launch shares with the host. All are zero before it."""

    FAILURES = 0  # how many samples failed
    FIRST_FAILURE = 1  # the greatest `FAILURE_LIMIT - (index << SITE_BITS | failure's code)`
    CANCEL = 2
    NOTED = 3  # whether a sample has printed or warned. Only a plugin's block has no notes
    FINISHED = 8  # how many samples have ended, if the kernel counts them
    QUEUE = 16  # positions handed out; on a cache line of its own
    RETIRED = 17  # workers that have left the queue, or segments that have had their turn
    WORKERS = 18  # CPU threads that have claimed scratch


CONTROL_BYTES = 256
NOTE_BYTES = 8192  # they follow the control words
SITE_BITS = 16
FAILURE_LIMIT = 2**63 - 1
MAX_SAMPLES = 2 ** (63 - SITE_BITS) - 1


class Output(NamedTuple):
    """One array of results. `parts` are its elements in C order, complex ones as two values.

    One that `is_streamed` has no parts: a loop stores its elements, with `store_result`.
    """

    dtype: DType
    shape: tuple[int, ...]
    parts: tuple[Value, ...]
    is_streamed: bool = False
    if_failed: int | None = None  # what a failed sample gets, if not NaN or an integer's 0


class Input(NamedTuple):
    """What an `input` operation reads: an element of an operand, and which part if complex."""

    operand: int
    element: tuple[int, ...]
    part: int


@dataclass
class Function:
    """One sample's computation, before it is known where its inputs and outputs lie."""

    body: Block
    outputs: list[Output]
    sites: list[Site] = field(default_factory=list)

    @property
    def results(self) -> list[Value]:
        return [part for output in self.outputs for part in output.parts]


class Span(NamedTuple):
    """The range of offsets that holds all of an array's elements, whatever its strides."""

    lowest: Value
    length: Value


@dataclass
class Program:
    """What a back end compiles.

    `prologue` is the same for all samples, and yields the `count` to run. A sample then runs
    `setup`, the passes of `step`, and `finish`. With a `step`, a lane whose sample has left that
    loop takes the next sample at once; without one, all the work is in `setup`.
    """

    prologue: Block
    count: Value
    setup: Block
    step: Loop | None = None
    finish: Block = field(default_factory=list)
    nest: Block = field(default_factory=list)  # the body before its loops merged into `step`
    sums: dict[Param, Span] = field(default_factory=dict)  # accumulators; spans are the prologue's
    scratch: Scratch = field(default_factory=lambda: Scratch({}, 0))
    is_merged: bool = False  # whether a launch holds the words of many, after an empty header
    fixed_params: dict[Param, Type | None] | None = None  # if an ABI lays them down

    @property
    def body(self) -> Block:
        return [*self.setup, *([self.step] if self.step else []), *self.finish]

    @property
    def everything(self) -> Block:
        return [*self.prologue, *self.body]

    @property
    def can_fail(self) -> bool:
        return reports_failures(self.body)

    @property
    def roots(self) -> list[Value]:
        """The values of the prologue that a back end itself reads."""
        return [self.count, *(value for span in self.sums.values() for value in span)]

    def params(self) -> dict[Param, Type | None]:
        scratch = dict.fromkeys(SCRATCH_WORDS if self.scratch.size else ())
        return (self.fixed_params or params_of(self.everything)) | scratch


def reports_failures(block: Block) -> bool:
    """Whether lowered code may write the failure words. Nothing else uses `atomic_max`."""
    return any(value.op == "atomic_max" for value in values(block))


def params_of(block: Block) -> dict[Param, Type | None]:
    """The words that follow the header, in order, each with its type or None for a pointer."""
    return {
        value.attr: value.type if value.op == "param" else None
        for value in values(block)
        if (value.op == "param" or value.op in OPERAND_OPS) and value.attr not in HEADER
    }
