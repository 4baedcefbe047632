"""The code that finds the indices of a mask, and that moves elements by them."""

import enum
from dataclasses import dataclass

from shoal._ir import program
from shoal._ir.builder import Builder
from shoal._ir.fold import FoldKind
from shoal._ir.nodes import TRUE, Value, const
from shoal._ir.program import Param, Program
from shoal._ir.types import BOOLEAN, I64, Type
from shoal._passes.expand import Routines
from shoal._primitives.addressing import (
    LENGTH,
    ROWS,
    SCRATCH,
    SET,
    Walk,
    load_whole,
    set_count,
    set_index,
    word,
)
from shoal._primitives.algebra import converted
from shoal._primitives.stages import Folding, State, Work, one_per_sample

_ZERO, _ONE = const(I64, 0), const(I64, 1)


@dataclass(frozen=True)
class Finding(Folding):
    """Writes the indices at which a mask is true as a set: a scan that counts those before each.

    Over a set, that is still being read, so its successor goes to scratch, after the number of
    words that `Adopting` must copy back. A full one needs no reading, and is written in place.
    """

    mask: Walk
    is_over_set: bool
    kind: FoldKind = FoldKind.EXCLUSIVE
    by_rows: bool = False

    @property
    def types(self) -> tuple[Type, ...]:
        return (I64,)

    @property
    def commutes(self) -> bool:
        return True

    def length(self, b: Builder) -> Value:
        """One more than the candidates, so that the last position sees the total."""
        return b.emit("add", self._candidates(b), _ONE)

    def read(self, b: Builder, row: Value, position: Value) -> State:
        return [b.cast(self._candidate(b, position)[1], I64)]

    def combine(self, b: Builder, first: State, second: State) -> State:
        return [b.emit("add", *first, *second)]

    def start(self, b: Builder) -> State:
        return [_ZERO]

    def write(self, b: Builder, row: Value, position: Value, state: State) -> None:
        (index, is_kept), (before,) = self._candidate(b, position), state
        is_end, in_place = b.emit("eq", position, self._candidates(b)), self._is_full(b)
        place = b.emit("add", before, _ONE)
        _store(b, b.both(in_place, is_kept), SET, place, index)
        if not self.is_over_set:
            _store(b, is_end, SET, _ZERO, before)
            return
        _store(b, b.both(b.negation(in_place), is_kept), SCRATCH, b.emit("add", place, _ONE), index)
        with b.under(is_end):
            _store(b, TRUE, SCRATCH, _ZERO, b.emit("select", in_place, _ONE, place))
            _store(b, TRUE, SCRATCH, _ONE, before)

    def _candidates(self, b: Builder) -> Value:
        return set_count(b) if self.is_over_set else word(b, LENGTH)

    def _is_full(self, b: Builder) -> Value:
        return b.emit("eq", set_count(b), word(b, LENGTH)) if self.is_over_set else TRUE

    def _candidate(self, b: Builder, position: Value) -> tuple[Value, Value]:
        is_real, is_full = b.emit("lt", position, self._candidates(b)), self._is_full(b)
        # Apart from the other case, that of a full set reads neighbouring entries.
        with b.under(b.both(is_real, is_full)):
            direct = self._is_true(b, position)
        with b.under(b.both(is_real, b.negation(is_full))):
            indirect = self._is_true(b, listed := set_index(b, position))
        index = b.emit("select", is_full, position, listed)
        return index, b.both(is_real, b.emit("select", is_full, direct, indirect))

    def _is_true(self, b: Builder, index: Value) -> Value:
        return converted(b, self.mask.load(b, _ZERO, index), self.mask.dtype, BOOLEAN)[0]


@dataclass(frozen=True)
class Adopting(Work):
    """Copies a narrowed set back from scratch."""

    def lowered(self, routines: Routines) -> Program:
        def copy(b: Builder, at: Value) -> Value:
            _store(b, TRUE, SET, at, load_whole(b, SCRATCH, b.emit("add", at, _ONE)))
            return load_whole(b, SCRATCH, _ZERO)

        return one_per_sample(copy, routines)


@dataclass(frozen=True)
class Clearing(Work):
    operand: int

    def lowered(self, routines: Routines) -> Program:
        def clear(b: Builder, at: Value) -> Value:
            _store(b, TRUE, self.operand, at, _ZERO)
            return word(b, program.COUNT)

        return one_per_sample(clear, routines)


class Move(enum.Enum):
    GATHER = enum.auto()
    GATHER_AND_CLEAR = enum.auto()
    SCATTER = enum.auto()


@dataclass(frozen=True)
class Moving(Work):
    """Moves the entries of a set's samples. Here the "rows" are the numbers of one entry."""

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
