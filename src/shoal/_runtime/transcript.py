"""Notes of what a call does, from which the dispatcher learns to repeat it."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shoal._frontend.tracer import Dependency
from shoal._ir.types import DType
from shoal._runtime.channels import Channel
from shoal._runtime.launch import Launch
from shoal._runtime.operations import Operation
from shoal._runtime.views import View

# The indices that lead to one value, through the tuples, lists and dicts of a call's arguments.
Path = tuple[Any, ...]

_WITHIN_SINGLE = 2.0**127  # and within bfloat16


class Origin(NamedTuple):
    """The argument that a number comes from. Any value of its type and range would do as well."""

    path: Path
    convert: Callable[[Any], Any] | None = None
    least: float = -math.inf
    most: float = math.inf

    def within(self, least: float, most: float) -> "Origin":
        return self._replace(least=max(least, self.least), most=min(most, self.most))

    def as_type(self, dtype: DType) -> "Origin":
        """For a number that is converted, which must then not overflow."""
        converted = self._replace(convert=dtype.type)
        if dtype.kind in "iu":
            return converted.within(np.iinfo(dtype).min, np.iinfo(dtype).max)
        if dtype in (np.float64, np.complex128):
            return converted
        most = float(np.finfo(np.float16).max) if dtype == np.float16 else _WITHIN_SINGLE
        return converted.within(-most, most)


class Supply(NamedTuple):
    """A view that each call must ask for anew. `ask` gives None if there is none to be had.

    It takes the call's channel, and then the argument at `path`, if there is a path.
    """

    view: View
    ask: Callable[..., View | None]
    path: Path | None = None


class Result(NamedTuple):
    """A new array, as the caller gets it and as shoal wrote it. `library` is its bridge."""

    value: Any
    view: View
    library: Any


class Transcript:
    """The launches of one call, and where their operands came from.

    It takes for granted that the call's choices follow from the forms of its arrays, from how they
    overlap, and from the values of its other arguments. Code that goes by more must say so here.
    """

    def __init__(self) -> None:
        self.is_repeatable = True
        self.channel: Channel | None = None
        self.choosers: Sequence[View] | None = None  # the views that chose the channel, in order
        self.waits = False  # whether it waits on any stream
        self.launches: list[Launch] = []
        self.origins: dict[tuple[Launch, int], Origin] = {}  # by launch and operand
        self.lengths: dict[View, Origin] = {}  # of results' first axes, which no launch is told
        self.temporaries: list[View] = []
        self.results: list[Result] = []
        self.kept: list[View] = []  # views that no argument gives, and that later calls use too
        self.supplies: list[Supply] = []
        self.read_on_host: list[NDArray[Any]] = []
        self.inspected: list[Any] = []  # arrays among the arguments of which only the form counts
        self.statics: list[Any] = []  # arguments that are compiled in, and watched by a trace
        self.lifted: list[Any] = []  # each launch with changing values from outside its arguments
        self.constants: list[Any] = []  # NumPy arrays that every call returns a copy of
        self.dependencies: list[Dependency] = []

    def note_read_on_host(self, value: Any) -> None:
        if type(value) is np.ndarray:
            self.read_on_host.append(value)
        elif type(value) in (list, tuple):
            for item in value:
                self.note_read_on_host(item)
        elif not isinstance(value, int | float | complex | np.generic | range | None):
            self.is_repeatable = False

    def add(self, channel: Channel, operations: Sequence[Operation]) -> None:
        launches = [each for each in operations if isinstance(each, Launch) and not each.watcher]
        if len(launches) < len(operations) or self.channel not in (None, channel):
            self.is_repeatable = False
        self.channel = channel
        self.launches += launches
