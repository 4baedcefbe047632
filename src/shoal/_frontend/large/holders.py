"""What can stand behind a sample's own array: memory, a formula, or other arrays."""

import operator
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from shoal._frontend import buffers, kinds, scalars
from shoal._frontend.placing import OpenLoop
from shoal._frontend.tracer import Frame, Tracer
from shoal._frontend.values import Buffer, Kind, Number, Own, Slot, Table
from shoal._ir.builder import implies
from shoal._ir.nodes import TRUE, Value, const
from shoal._ir.program import Local
from shoal._ir.storage import load_part, part_count, store_parts
from shoal._ir.types import I64, DType, register_type

Index = tuple[Any, ...]
_SEARCH_DEPTH = 12
# Each read at a constant index spells out the formula again, and those of its operands.
_MOST_FIXED_READS = 160
_WIDEST_FORMULA = 32  # elements of other formulas, for one such read


def computed_type(dtype: DType) -> DType:
    """16-bit floats are kept as they are computed, in memory as in registers."""
    return dtype if dtype.kind == "c" else register_type(dtype).dtype


@dataclass(eq=False, kw_only=True)
class Stored(Own):
    """An array in the lane's own memory."""

    local: Local

    def read(self, t: Tracer, place: Value, valid: Value) -> Number:
        return _loaded(t, self.local, self.dtype, place, valid)

    def write(self, t: Tracer, place: Value, valid: Value, number: Number) -> None:
        dtype = computed_type(self.dtype)
        store_parts(t.b, "store_local", self.local, dtype, place, valid, number.parts)


@dataclass(eq=False, kw_only=True)
class Deferred(Own):
    """An array whose elements are computed where they are read, which is what fuses loops.

    It asks to be stored instead if it is written, if it is read after its `sources` have changed,
    or if an element would be computed again and again. One that `is_free` only passes on others'
    elements, so repeating it costs nothing. `data` has the elements if they are constants.
    """

    formula: Callable[[Index], Number]
    sources: list[Buffer]
    origin: Hashable
    frames: list[Frame]
    weak_float: Kind
    levels: tuple[int, ...]
    depth: int  # how many loops were open when it was made
    is_free: bool = False
    is_stale: bool = False
    _read_in: OpenLoop | None = None  # the outermost loop that has opened since

    def read(self, t: Tracer, place: Index, valid: Value) -> Number:
        placing, guard = t.placing, t.b.both(t.b.guard, valid)
        key = self, *(at.value if isinstance(at, Number) else at for at in place)
        known = {} if placing.elements is None else placing.elements
        if key in known and implies(guard, known[key][0]):
            found: Number = known[key][1]
            return found
        if self.is_stale or placing.is_asked_for(self.origin) or self._is_repeated(t, place):
            placing.ask_to_store(self.origin)
            # The trace is discarded.
            return _loaded(t, Local(-1, 1), self.dtype, const(I64, 0), TRUE)
        self._read_in = next(iter(placing.loops[self.depth :]), self._read_in)
        outer = placing.elements, t.weak_float, t.levels
        placing.elements, t.weak_float, t.levels = known, self.weak_float, self.levels
        try:
            with t.in_frames(*self.frames), t.under(guard):
                found = kinds.coerce(t, self.formula(place), Kind(self.dtype))
        finally:
            placing.elements, t.weak_float, t.levels = outer
        known[key] = guard, found
        return found

    def write(self, t: Tracer, place: Index, valid: Value, number: Number) -> None:
        t.placing.ask_to_store(self.origin)

    def expect_reads(self, t: Tracer, count: int) -> None:
        """Ask to be stored now, if so many reads at constant places would come to that."""
        if count > _MOST_FIXED_READS and not self.is_free:
            t.placing.ask_to_store(self.origin)

    def go_stale(self, t: Tracer) -> None:
        self.is_stale = True
        # The next pass would read it after the change.
        if any(each is self._read_in for each in t.placing.loops):
            t.placing.ask_to_store(self.origin)

    def _is_repeated(self, t: Tracer, place: Index) -> bool:
        moving = [at.value for at in place if isinstance(at, Number)]
        if self.is_free:
            return False
        if not moving:
            is_wide = len(t.placing.elements or ()) > _WIDEST_FORMULA
            return t.placing.count(self) >= _MOST_FIXED_READS or is_wide
        for loop, _, has_counter in t.placing.loops[self.depth :]:
            if not has_counter or not any(_follows(at, loop.carried[0].inside) for at in moving):
                return True
        return t.placing.count((self, *(type(at) is Number or str(at) for at in place))) > 0


@dataclass(eq=False, kw_only=True)
class Either(Own):
    """One of several arrays of one shape, by the path taken. No two guards hold together."""

    cases: list[tuple[Value, Table]]

    def read(self, t: Tracer, place: Index, valid: Value) -> Number:
        found = kinds.coerce(t, False, Kind(self.dtype))
        for at, (chosen, case) in enumerate(self.cases):
            with t.under(t.b.both(t.b.both(t.b.guard, valid), chosen)):
                number = buffers.element(t, case, place)
            found = kinds.select(t, chosen, number, found) if at else number
        return found

    def write(self, t: Tracer, place: Index, valid: Value, number: Number) -> None:
        for chosen, case in self.cases:
            with t.under(t.b.both(t.b.both(t.b.guard, valid), chosen)):
                buffers.write(t, "store", case, place, number)

    def parts(self) -> list[Buffer]:
        return [part for _, case in self.cases for part in buffers.parts_of(case.buffer)]


@dataclass(eq=False, kw_only=True)
class Flattened(Own):
    """An array's elements as a vector, in C order, where no stride leads from each to the next."""

    source: Table

    def read(self, t: Tracer, place: Index, valid: Value) -> Number:
        with t.under(t.b.both(t.b.guard, valid)):
            return buffers.element(t, self.source, self._index(t, place[0]))

    def write(self, t: Tracer, place: Index, valid: Value, number: Number) -> None:
        with t.under(t.b.both(t.b.guard, valid)):
            buffers.write(t, "store", self.source, self._index(t, place[0]), number)

    def parts(self) -> list[Buffer]:
        return buffers.parts_of(self.source.buffer)

    def identity(self) -> Slot:
        return self.source.buffer.identity() if isinstance(self.source.buffer, Own) else self.slot

    def _index(self, t: Tracer, flat: Any) -> Index:
        index = []
        for extent in self.source.shape[:0:-1]:
            index.append(scalars.binary(t, operator.mod, flat, extent))
            flat = scalars.binary(t, operator.floordiv, flat, extent)
        return flat, *reversed(index)


def memory_of(table: Table) -> set[Buffer]:
    """The buffers that reading it may load from."""
    parts = buffers.parts_of(table.buffer)
    return {each for part in parts for each in getattr(part, "sources", (part,))}


def _loaded(t: Tracer, local: Local, dtype: DType, place: Value, valid: Value) -> Number:
    parts = (
        load_part(t.b, "load_local", local, computed_type(dtype), place, valid, part)
        for part in range(part_count(dtype))
    )
    return Number(tuple(parts), Kind(dtype))


def _follows(index: Value, counter: Value, depth: int = _SEARCH_DEPTH) -> bool:
    """Whether an index moves on with a counter, so that it seldom comes back to one place."""
    if index is counter:
        return True
    args = index.args[-2:] if depth and index.op in ("add", "sub", "mul", "select") else ()
    return any(_follows(arg, counter, depth - 1) for arg in args)
