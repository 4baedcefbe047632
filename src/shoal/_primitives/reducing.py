"""The code of a reduction or a scan."""

from collections.abc import Sequence
from dataclasses import dataclass

from shoal._ir.builder import Builder
from shoal._ir.fold import FoldKind
from shoal._ir.nodes import TRUE, Value, const
from shoal._ir.program import Param, Site
from shoal._ir.storage import part_count
from shoal._ir.types import F64, I64, Type
from shoal._primitives.addressing import INIT, LENGTH, SCRATCH, Walk, set_count, set_index, word
from shoal._primitives.algebra import Algebra, converted
from shoal._primitives.stages import SEGMENTS, FoldCode, State

# For a later level of a reduction: how many elements each of its inputs stands for, and how many
# inputs a row has room for.
COVERED, ROOM = Param("covered"), Param("room")


@dataclass(frozen=True)
class ReduceOrScan(FoldCode):
    """The code of one launch of a reduction or a scan.

    A long reduction takes several levels, each of which leaves its segments' states for the next.
    `init` is a walk if it is in memory, True if it is in the launch, and False if there is none.
    """

    algebra: Algebra
    source: Walk
    target: Walk
    init: Walk | bool
    is_over_set: bool
    kind: FoldKind
    may_be_empty: bool
    by_rows: bool = False
    level: int = 0
    is_last: bool = True

    @property
    def types(self) -> tuple[Type, ...]:
        return self.algebra.types

    @property
    def commutes(self) -> bool:
        return self.algebra.commutes

    @property
    def sites(self) -> Sequence[Site]:
        empty = Site("ValueError", "there are no elements, and it has no value for none", "")
        return [*self.algebra.function.sites, empty]

    @property
    def skips_some(self) -> bool:
        return self.is_over_set and self.kind is not FoldKind.REDUCE

    def length(self, b: Builder) -> Value:
        if not self.level:
            return self._elements(b)
        covered = word(b, COVERED)
        padded = b.emit("add", self._elements(b), b.emit("sub", covered, const(I64, 1)))
        return b.emit("quot", padded, covered)

    def read(self, b: Builder, row: Value, position: Value) -> State:
        if self.level:
            buffer = Param("pointer", SCRATCH + self.level - 1)
            offsets = self._slots(b, row, position, ROOM)
            return [
                b.emit("load", offset, TRUE, type=type, attr=buffer)
                for offset, type in zip(offsets, self.types, strict=True)
            ]
        index, algebra = self._index(b, position), self.algebra
        state = converted(b, self.source.load(b, row, index), self.source.dtype, algebra.dtype)
        return [*state, index] if algebra.finds_index else state

    def combine(self, b: Builder, first: State, second: State) -> State:
        return self.algebra.combine(b, first, second)

    def write(self, b: Builder, row: Value, position: Value, state: State) -> None:
        if self.kind is not FoldKind.REDUCE:
            self.target.store(b, row, self._index(b, position), state)
        elif self.is_last:
            self.target.store(b, row, const(I64, 0), self._result(b, state))
        else:
            for offset, part in zip(self._slots(b, row, position, SEGMENTS), state, strict=True):
                b.emit("store", offset, TRUE, part, attr=Param("pointer", SCRATCH + self.level))

    def start(self, b: Builder) -> State:
        if isinstance(self.init, Walk):
            zero = const(I64, 0)
            return converted(b, self.init.load(b, zero, zero), self.init.dtype, self.algebra.dtype)
        return [
            b.emit("param", type=type, attr=Param("scalar", INIT, at))
            for at, type in enumerate(self.types)
        ]

    def _result(self, b: Builder, state: State) -> State:
        algebra, count = self.algebra, self._elements(b)
        has_any = b.emit("lt", const(I64, 0), count)
        if not self.init:
            if self.may_be_empty:
                b.emit("check", has_any, attr=len(algebra.function.sites))
            return state[part_count(algebra.dtype) :] if algebra.finds_index else state
        start, reduced = self.start(b), state
        state = self._chosen(b, has_any, lambda: self.combine(b, start, reduced), start)
        if algebra.averages:
            return [b.emit("div", b.cast(part, F64), b.cast(count, F64)) for part in state]
        return state

    def _elements(self, b: Builder) -> Value:
        return set_count(b) if self.is_over_set else word(b, LENGTH)

    def _index(self, b: Builder, position: Value) -> Value:
        return set_index(b, position) if self.is_over_set else position

    def _slots(self, b: Builder, row: Value, position: Value, room: Param) -> list[Value]:
        """The offsets of a state's parts in the work space, where each has an 8-byte word."""
        at = b.emit("add", b.emit("mul", row, word(b, room)), position)
        first = b.emit("mul", at, const(I64, len(self.types)))
        return [
            b.emit("mul", b.emit("add", first, const(I64, part)), const(I64, 64 // type.bits))
            for part, type in enumerate(self.types)
        ]
