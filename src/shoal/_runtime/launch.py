"""Launches, and the one kind of template that they are all filled from."""

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from shoal._backends.interface import ControlBlock, Executable, Queue, Watcher
from shoal._runtime.operations import Operation
from shoal._runtime.views import View
from shoal._runtime.watch import Explain


class Resizing(NamedTuple):
    """What a graph changes when it cuts a launch's batch.

    `factors` has words that are the batch's length times a factor, and `derived` the operands that
    become batched.
    """

    factors: list[tuple[int, int]]
    derived: list[int]


@dataclass(slots=True, eq=False)
class LaunchTemplate:
    """A launch without its addresses and numbers, which come from a list of operands.

    Each of `pointers` is a word and the operand whose address is added to it. Each of `numbers` is
    a word, an operand, and 1 for its imaginary part. `resizing` is told which operands a graph
    cuts, and the length of their first axis; its `GraphError` says why they cannot be cut.
    `explain` is there if the code can fail.
    """

    name: str
    executable: Executable
    words: list[Any]
    pointers: Sequence[tuple[int, int]]
    reads: Sequence[int]
    writes: Sequence[int]
    resizing: Callable[[Collection[int], int], Resizing]
    numbers: Sequence[tuple[int, int, int]] = ()
    explain: Explain | None = None
    alignment: int = 1  # what addresses must be a multiple of, beyond the size of an element
    layout: Any = field(init=False)

    def __post_init__(self) -> None:
        self.layout = self.executable.layout(self.words)

    def with_words(self, changes: Mapping[int, Any], **others: Any) -> "LaunchTemplate":
        words = [changes.get(at, word) for at, word in enumerate(self.words)]
        return dataclasses.replace(self, words=words, **others)

    def fill(self, operands: Sequence[Any]) -> "Launch":
        """The operands are numbers, and views on the device of the executable."""
        words, pick = self.words.copy(), operands.__getitem__
        for at, operand in self.pointers:
            words[at] = (words[at] + operands[operand].pointer) % 2**64
        for at, operand, part in self.numbers:
            words[at] = operands[operand].imag if part else operands[operand].real
        return Launch(self, operands, words, [*map(pick, self.reads)], [*map(pick, self.writes)])


class Launch(Operation):
    """A filled template. It holds its `operands` for as long as they are used."""

    __slots__ = ("control", "operands", "template", "watcher", "words")
    control: ControlBlock
    may_be_long = True

    def __init__(
        self,
        template: LaunchTemplate,
        operands: Sequence[Any],
        words: list[Any],
        reads: Sequence[View],
        writes: Sequence[View],
    ) -> None:
        self.template, self.operands, self.words = template, operands, words
        self.reads, self.writes = reads, writes
        self.watcher: Watcher | None = None

    def run(self, queue: Queue) -> None:
        t = self.template
        reports = t.explain is not None
        queue.launch(t.executable, t.layout, self.words, self.control, reports, self.watcher)
