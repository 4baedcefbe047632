"""The code that finds the indices of a mask, and that moves elements by them."""

import enum
from collections.abc import Callable
from dataclasses import dataclass

from shoal._ir import program
from shoal._ir.builder import Builder
from shoal._ir.fold import KNOWN, FoldKind, Pick, Stage
from shoal._ir.nodes import TRUE, Value, const
from shoal._ir.program import Param, Program
from shoal._ir.types import BOOLEAN, I64, Type
from shoal._passes.expand import Routines
from shoal._primitives.addressing import (
    LENGTH,
    ROWS,
    SCRATCH,
    SET,
    TARGET,
    Walk,
    load_whole,
    set_count,
    set_index,
    word,
)
from shoal._primitives.algebra import converted
from shoal._primitives.stages import (
    SEGMENTS,
    SPAN,
    CooperativeCode,
    LaunchCode,
    State,
    one_per_sample,
    stage_of,
)

_ZERO, _ONE = const(I64, 0), const(I64, 1)


@dataclass(frozen=True)
class FindIndices(CooperativeCode):
    """The code that writes the indices at which a mask is true, as an active set.

    A set that is being narrowed is still being read, so the new one goes to scratch, after the
    number of words that `CopySetBack` must copy back. A set that holds every sample needs no
    reading, and is narrowed in place.
    """

    mask: Walk
    is_over_set: bool
    kind: FoldKind = FoldKind.PICK

    @property
    def types(self) -> tuple[Type, ...]:
        return (I64,)

    def lowered(self, routines: Routines) -> Pick:
        def stage(arguments: int, build: Callable[..., State | None]) -> Stage:
            return stage_of(routines, Builder, (I64,) * arguments, build)

        def way(index: Callable[[Builder, Value], Value], operand: int, first: int) -> list[Stage]:
            def write(b: Builder, _: Value, position: Value, rank: Value) -> None:
                _store(b, TRUE, operand, b.emit("add", rank, const(I64, first)), index(b, position))

            return [stage(2, lambda b, _, at: self._is_true(b, index(b, at))), stage(3, write)]

        read, write = way(lambda _, position: position, SET, 1)
        return Pick(
            self.kind,
            self.types,
            commutes=True,
            sizes=stage(0, self._sizes),
            read=read,
            combine=stage(2, lambda b, *counts: [b.emit("add", *counts)]),
            write=write,
            start=stage(0, lambda _: [_ZERO]),
            finish=stage(1, self._finish),
            otherwise=tuple(way(set_index, SCRATCH, 2)) if self.is_over_set else (),
        )

    def _sizes(self, b: Builder) -> State:
        candidates = set_count(b) if self.is_over_set else word(b, LENGTH)
        is_full = b.cast(b.emit("eq", candidates, word(b, LENGTH)), I64)
        return [candidates, word(b, SPAN), word(b, SEGMENTS), is_full]

    def _finish(self, b: Builder, count: Value) -> None:
        if not self.is_over_set:
            for operand in (SET, TARGET):
                _store(b, TRUE, operand, _ZERO, count)
            return
        is_full = b.emit("ne", word(b, KNOWN), _ZERO)
        _store(b, TRUE, SCRATCH, _ZERO, b.emit("select", is_full, _ONE, b.emit("add", count, _ONE)))
        _store(b, TRUE, SCRATCH, _ONE, count)

    def _is_true(self, b: Builder, index: Value) -> State:
        return converted(b, self.mask.load(b, _ZERO, index), self.mask.dtype, BOOLEAN)


@dataclass(frozen=True)
class CopySetBack(LaunchCode):
    """The code that copies a narrowed set back from scratch."""

    def lowered(self, routines: Routines) -> Program:
        def copy(b: Builder, at: Value) -> Value:
            _store(b, TRUE, SET, at, load_whole(b, SCRATCH, b.emit("add", at, _ONE)))
            return load_whole(b, SCRATCH, _ZERO)

        return one_per_sample(copy, routines)


@dataclass(frozen=True)
class ClearScratch(LaunchCode):
    """The code that zeroes a scan's work space."""

    operand: int

    def lowered(self, routines: Routines) -> Program:
        def clear(b: Builder, at: Value) -> Value:
            _store(b, TRUE, self.operand, at, _ZERO)
            return word(b, program.COUNT)

        return one_per_sample(clear, routines)


class Move(enum.Enum):
    """A way of moving entries. `GATHER_AND_CLEAR` also zeroes those past the set's count."""

    GATHER = enum.auto()
    GATHER_AND_CLEAR = enum.auto()
    SCATTER = enum.auto()


@dataclass(frozen=True)
class MoveEntries(LaunchCode):
    """The code that gathers or scatters the entries of a set's samples.

    Its walks take the numbers within one entry as their rows, and the samples as their line.
    """

    source: Walk
    target: Walk
    move: Move

    @property
    def skips_some(self) -> bool:
        return self.move is not Move.GATHER_AND_CLEAR

    def lowered(self, routines: Routines) -> Program:
        return one_per_sample(self._number, routines)

    def _number(self, b: Builder, flat: Value) -> Value:
        width = word(b, ROWS) if self.source.ranks[0] else _ONE
        position = b.emit("quot", flat, width) if self.source.ranks[0] else flat
        row = b.emit("sub", flat, b.emit("mul", position, width))
        clears = self.move is Move.GATHER_AND_CLEAR
        is_live = b.emit("lt", position, set_count(b)) if clears else TRUE
        with b.under(is_live):
            index = set_index(b, position)
            origin, goal = (position, index) if self.move is Move.SCATTER else (index, position)
            parts = self.source.load(b, row, origin)
        parts = [b.emit("select", is_live, part, const(part.type, 0)) for part in parts]
        self.target.store(b, row, goal, parts)
        return word(b, program.COUNT) if clears else b.emit("mul", set_count(b), width)


def _store(b: Builder, condition: Value, operand: int, at: Value, value: Value) -> None:
    b.emit("store", at, condition, value, attr=Param("pointer", operand))
