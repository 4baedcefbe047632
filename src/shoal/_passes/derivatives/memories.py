"""Arrays as derivatives see them: by the positions of their values, with copies and shadows.

A shadow holds the tangents, or the adjoints, of another array's values at the same positions.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from shoal._ir.analysis import accessed_type
from shoal._ir.builder import Builder
from shoal._ir.nodes import FALSE, TRUE, Block, Carried, Loop, LoopKind, Value, const, values
from shoal._ir.program import Local, Param
from shoal._ir.storage import part_offset
from shoal._ir.types import I64, DType, Type
from shoal._passes.derivatives.dependence import is_load, is_write

Memory: TypeAlias = Local | Param
ZERO, ONE = const(I64, 0), const(I64, 1)


class Row(NamedTuple):
    """Where a sample's row lies. Asking for its `length`, in values, compiles for that length."""

    start: Value
    stride: Value
    dtype: DType
    length: Callable[[], int]


@dataclass
class Memories:
    """The arrays of one trace: its rows and accumulators, and the numbers for new local arrays."""

    b: Builder
    rows: dict[Param, Row]
    accumulators: set[Param]
    numbers: Iterator[int]

    def new(self, length: int) -> Local:
        return Local(next(self.numbers), length)

    def length(self, memory: Memory) -> int:
        return memory.length if isinstance(memory, Local) else max(1, self.rows[memory].length())

    def like(self, memory: Memory) -> Local:
        return self.new(self.length(memory))

    def position(self, memory: Memory, offset: Value) -> Value:
        if memory not in self.rows:
            return offset
        b, (start, stride, dtype, _) = self.b, self.rows[memory]
        element, part = self._split(offset, dtype)
        at = b.emit("quot", b.emit("sub", element, start), stride)
        # All elements of a broadcast row are at one offset.
        at = b.emit("select", b.emit("eq", stride, ZERO), ZERO, at)
        return b.emit("add", part_offset(b, dtype, at, 0), part)

    def load(self, memory: Memory, position: Value, ok: Value, type: Type) -> Value:
        is_local, is_row = isinstance(memory, Local), memory in self.rows
        op = "load_local" if is_local else "load_written" if is_row else "load"
        return self.b.emit(op, self._offset(memory, position), ok, type=type, attr=memory)

    def write(self, memory: Memory, position: Value, ok: Value, value: Value) -> None:
        """Store a value, or add it to an accumulator."""
        is_local, is_row = isinstance(memory, Local), memory in self.rows
        op = "store_local" if is_local else "store" if is_row else "atomic_add"
        self.b.emit(op, self._offset(memory, position), ok, value, attr=memory)

    def add(self, memory: Memory, position: Value, ok: Value, value: Value) -> None:
        if memory not in self.accumulators:
            value = self.b.emit("add", self.load(memory, position, ok, value.type), value)
        self.write(memory, position, ok, value)

    def is_stored_to(self, memory: Memory) -> bool:
        """Whether a write replaces what it held."""
        return isinstance(memory, Local) or memory in self.rows

    def copy(
        self, target: Local, source: Memory, type: Type, to: Value = ZERO, start: Value = ZERO
    ) -> None:
        """Copy as many values as the shorter one holds."""
        b = self.b
        with counting(b, const(I64, min(target.length, self.length(source)))) as at:
            value = self.load(source, b.emit("add", start, at), TRUE, type)
            self.write(target, b.emit("add", to, at), TRUE, value)

    def copied(self, source: Memory, type: Type) -> Local:
        self.copy(target := self.like(source), source, type)
        return target

    def zeros(self, like: Memory, type: Type) -> Local:
        shadow = self.like(like)
        with counting(self.b, const(I64, shadow.length)) as at:
            self.write(shadow, at, TRUE, const(type, 0))
        return shadow

    def _offset(self, memory: Memory, position: Value) -> Value:
        if memory not in self.rows:
            return position
        b, (start, stride, dtype, _) = self.b, self.rows[memory]
        element, part = self._split(position, dtype)
        offset = b.emit("add", start, b.emit("mul", element, stride))
        return b.emit("add", part_offset(b, dtype, offset, 0), part)

    def _split(self, place: Value, dtype: DType) -> tuple[Value, Value]:
        if dtype.kind != "c":
            return place, ZERO
        return self.b.emit("shr", place, ONE), self.b.emit("and", place, ONE)


def loaded(block: Block) -> dict[Memory, Type]:
    return {value.attr: value.type for value in values(block) if is_load(value)}


def written(block: Block) -> dict[Memory, Type]:
    return {value.attr: accessed_type(value) for value in values(block) if is_write(value)}


def repeat(
    b: Builder,
    count: Value,
    state: list[Value],
    body: Callable[[Value, list[Value]], list[Value]],
    kind: LoopKind,
) -> list[Value]:
    """Emit a loop whose `body` maps each index below `count`, and a state, to the next state."""
    carried = [Carried.starting_at(value) for value in state]
    with counting(b, count, kind, carried) as at:
        for c, value in zip(carried, body(at, [c.inside for c in carried]), strict=True):
            c.next = value
    return [c.result for c in carried]


@contextmanager
def counting(
    b: Builder,
    count: Value,
    kind: LoopKind = LoopKind.INTERNAL,
    carried: list[Carried] | None = None,
) -> Iterator[Value]:
    counter = Carried.starting_at(ZERO)
    enter = FALSE if b.guard is FALSE else b.both(b.guard, b.emit("lt", ZERO, count))
    loop = Loop(enter, kind, [counter, *(carried or ())])
    with b.inside(loop):
        counter.next = b.emit("add", counter.inside, ONE)
        yield counter.inside
        loop.again = b.emit("lt", counter.next, count)
    b.add(loop)
