"""What a call must know of a kernel's code."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from numpy.typing import NDArray

from shoal._frontend.staleness import is_unchanged, reads_shoal
from shoal._frontend.tracer import Dependency
from shoal._ir.types import DType
from shoal._process.forks import cached_property

Rebuild = Callable[[Iterator[Any]], Any]


class OutputForm(NamedTuple):
    """One sample's share of a result."""

    shape: tuple[int, ...]
    dtype: DType


@dataclass(kw_only=True)
class Contract:
    """What some code gives, and what it takes for granted of its operands and of the program."""

    outputs: list[OutputForm]
    rebuild: Rebuild  # gives the return value's structure to one object for each output
    output_names: list[Any]  # the keys if a dict of single results is returned
    captured: list[NDArray[Any]]  # global arrays, which follow the operands
    pinned_extents: dict[tuple[int, int], int]  # by operand and axis
    dependencies: list[Dependency] = field(default_factory=list)
    narrowings: set[tuple[int, DType]] = field(default_factory=set)  # ints that must fit a type
    pinned_numbers: dict[int, int] = field(default_factory=dict)  # that sizes come from
    streamed: frozenset[int] = frozenset()  # operands that are read while results are written

    @cached_property
    def watched(self) -> list[Dependency]:
        """The dependencies that a program can change. A solver has a hundred others."""
        return [each for each in self.dependencies if not reads_shoal(each.read)]

    def suits(self, numbers: Sequence[Any]) -> bool:
        """Whether the operands give its arrays the sizes that they have."""
        return all(numbers[at] == number for at, number in self.pinned_numbers.items())

    def is_current(self) -> bool:
        return are_unchanged(self.watched)


def are_unchanged(dependencies: Sequence[Dependency]) -> bool:
    for read, before, _ in dependencies:
        if (now := read()) is not before and not is_unchanged(now, before):
            return False
    return True
