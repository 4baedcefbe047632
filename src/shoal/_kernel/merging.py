"""One small kernel on many sets of arrays, in as few launches as the device allows."""

import itertools
from collections.abc import Collection, Sequence
from typing import Any

from shoal._backends.interface import COUNT_WORD, Executable
from shoal._errors import ArgumentValueError, GraphError
from shoal._ir.program import COUNT, HEADER
from shoal._kernel.definition import parts_of
from shoal._kernel.kernel import Kernel
from shoal._kernel.options import Options
from shoal._kernel.tracing import MERGED
from shoal._runtime.launch import Launch, LaunchTemplate, Resizing
from shoal._runtime.views import View

_OPTIONS = Options(schedule=MERGED)

# A call's arguments, and the views for its results.
Row = tuple[Sequence[Any], Sequence[View]]


class _Gathering:
    """A launch that takes in others of the same executable, until it is full."""

    def __init__(self, first: LaunchTemplate) -> None:
        self._first, self.room = first, first.executable.most_merged
        self._words = [int(word == COUNT) for word in HEADER] if self.room > 1 else []
        self._pointers: list[tuple[int, int]] = []
        self._reads: list[int] = []
        self._writes: list[int] = []
        self._operands: list[Any] = []

    def add(self, launch: Launch) -> None:
        template, word, operand = launch.template, len(self._words), len(self._operands)
        self._words += launch.words
        for at, each in template.pointers:
            self._words[word + at] = template.words[at]
            self._pointers.append((word + at, operand + each))
        self._reads += [operand + each for each in template.reads]
        self._writes += [operand + each for each in template.writes]
        self._operands += launch.operands
        self.room -= 1

    def launch(self) -> Launch:
        name, executable = self._first.name, self._first.executable
        parts = self._words, self._pointers, self._reads, self._writes
        return LaunchTemplate(name, executable, *parts, _refuse_resizing).fill(self._operands)


def _refuse_resizing(batched: Collection[int], length: int) -> Resizing:
    raise GraphError("it works on many arrays at once. Use it on none that is batched")


def merged(kernel: Kernel, rows: Sequence[Row]) -> list[Launch]:
    """The kernel has no loop and cannot fail. A result may be one of its row's arguments."""
    refuse_overlap(rows)
    definition, _ = parts_of(kernel)
    gatherings: list[_Gathering] = []
    newest: dict[Executable, _Gathering] = {}
    for args, results in rows:
        launch = definition.launch(args, results, _OPTIONS)
        assert launch.template.explain is None
        if launch.words[COUNT_WORD]:
            executable = launch.template.executable
            if executable not in newest or not newest[executable].room:
                gatherings.append(_Gathering(launch.template))
                newest[executable] = gatherings[-1]
            newest[executable].add(launch)
    return [each.launch() for each in gatherings]


def refuse_overlap(rows: Sequence[Row]) -> None:
    written = {id(view): at for at, (_, results) in enumerate(rows) for view in results}
    uses = [
        (x, at)
        for at, row in enumerate(rows)
        for x in itertools.chain(*row)
        if type(x) is View and x.size
    ]
    reaching: list[tuple[View, int]] = []
    for view, row in sorted(uses, key=lambda use: use[0].span()):
        reaching = [use for use in reaching if use[0].span()[1] > view.span()[0]]
        for other, other_row in reaching:
            is_written = id(view) in written or id(other) in written
            if (
                is_written
                and not (row == other_row and view.is_same(other))
                and view.overlaps(other)
            ):
                raise ArgumentValueError(
                    "Two of the arrays share memory, and one is written. List each array once."
                )
        if id(view) in written or not any(other is view for other, _ in reaching):
            reaching.append((view, row))
