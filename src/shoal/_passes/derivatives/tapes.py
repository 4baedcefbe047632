"""Goes through a loop's passes backwards, however many there are, in memory of a fixed size.

A tape has the state before each pass of one *segment*. It is filled by running the segment again
from a checkpoint. A ring has the checkpoints of one *stretch* of segments, and the loop itself
leaves those of its last. For an earlier stretch the ring is filled again from a stack, whose
checkpoints halve the distance to it.
"""

import math
from collections.abc import Callable, Container
from typing import NamedTuple, TypeVar

from shoal._ir.analysis import read_by_passes
from shoal._ir.counting import counting_of
from shoal._ir.nodes import TRUE, Carried, Loop, Value, const
from shoal._ir.types import I64
from shoal._passes.derivatives.memories import ONE, ZERO, Memory, loaded, repeat, written
from shoal._passes.derivatives.regions import Replay, replayed
from shoal._passes.derivatives.state import Shelf, State

_R = TypeVar("_R", bound=Replay)
_Body = Callable[[Value, list[Value]], list[Value]]


class _Slots(NamedTuple):
    """The sizes of the tape, the ring and the stack. The first two are powers of two."""

    tape: int
    ring: int
    stack: int


_USUAL, _FOR_ARRAYS = _Slots(32, 64, 24), _Slots(8, 16, 16)
_LARGE_STATE = 64  # values
_LONGEST_LOG = 1 << 16


def _slots_for(size: int, is_logged: bool) -> _Slots:
    """For a loop that changes `size` elements of arrays."""
    slots = _FOR_ARRAYS if size > _LARGE_STATE else _USUAL
    # With a log, a checkpoint then costs no more than a value for each pass.
    longer = min(max(_USUAL.tape, 1 << size.bit_length()), _LONGEST_LOG)
    return slots._replace(tape=longer) if is_logged else slots


class Tape:
    """One run of a loop, as `record` copies it and `go_back` reverses it."""

    def __init__(self, outer: Replay, loop: Loop, state: State, changed_later: Container[Memory]):
        self._b, self._memories, self._outer = outer.b, outer.memories, outer
        self._loop, self._state, self._kind = loop, state, replayed(loop.kind)
        memories, variables, arrays = outer.memories, state.variables, state.arrays
        slots = _slots_for(sum(map(memories.length, arrays)), bool(state.logged))
        most = counting.most_passes if (counting := counting_of(loop)) else math.inf
        self._is_whole = state.is_empty or most <= slots.tape
        self._has_stack = not self._is_whole and most > slots.tape * slots.ring
        if most < math.inf:
            slots = slots._replace(tape=min(slots.tape, int(most)))
        self._slots = slots
        self._tape = Shelf(memories, slots.tape, variables, {} if state.logged else arrays)
        self._logs = {load: memories.new(slots.tape) for load in state.logged}
        segments = slots.ring if most > slots.tape * slots.ring else math.ceil(most / slots.tape)
        self._ring = Shelf(memories, segments, variables, arrays)
        self._stack = Shelf(memories, slots.stack, variables, arrays)
        self._places = memories.new(slots.stack)  # the stretch that each checkpoint starts
        self._read = dict(outer.renamed)
        for memory, type in loaded([loop]).items():
            if memory in changed_later and memory in state.needed and memory not in state.changed:
                self._read[memory] = memories.copied(outer.renamed[memory], type)
        self._passes = Carried.starting_at(ZERO)

    def record(self) -> None:
        b, outer, old, at = self._b, self._outer, self._loop, self._passes.inside
        if self._has_stack:
            self._stack.put(ZERO, [outer.new(c.initial) for c in self._state.variables], outer)
            self._memories.write(self._places, ZERO, TRUE, ZERO)
        loop = outer.open_loop(old)
        outer.cores.append(self._state.core)
        with b.inside(loop):
            self._passes.next = b.emit("add", at, ONE)
            variables = [outer.new(c.inside) for c in self._state.variables]
            if self._is_whole:
                self._note_pass(outer, at, variables)
            else:
                segment, within = self._divided(at, self._slots.tape)
                with b.under(b.emit("rarely", b.emit("eq", within, ZERO))):
                    self._ring.put(self._divided(segment, self._slots.ring)[1], variables, outer)
            outer.block(old.body)
        loop.again = outer.new(old.again)
        loop.carried.append(self._passes)
        outer.close_loop(old, loop)
        for shelf in (self._tape, self._ring, self._stack):
            shelf.results = {c: outer.new(c.result) for c in self._state.variables}

    def go_back(
        self,
        adjoints: list[Value],
        copier: Callable[..., _R],
        undo: Callable[[_R, list[Value]], list[Value]],
    ) -> list[Value]:
        """Map adjoints through all passes. `undo` does one, with a `copier` made ready for it."""
        b, count, (tape, ring, _) = self._b, self._passes.result, self._slots

        def undo_passes(first: Value, count: Value, adjoints: list[Value]) -> list[Value]:
            def undo_pass(slot: Value, adjoints: list[Value]) -> list[Value]:
                again = self._copier(copier)
                again.from_log = {load: (log, slot) for load, log in self._logs.items()}
                self._start_pass(again, b.emit("add", first, slot), self._tape.take(slot, again))
                return undo(again, adjoints)

            return self._downwards(count, adjoints, undo_pass)

        def undo_segment(segment: Value, adjoints: list[Value]) -> list[Value]:
            first, again = b.emit("mul", segment, const(I64, tape)), self._copier(Replay)
            length = self._at_most(b.emit("sub", count, first), tape)
            variables = self._ring.take(self._divided(segment, ring)[1], again)
            self._advance(again, first, length, variables, is_taped=True)
            return undo_passes(first, length, adjoints)

        def undo_stretch(stretch: Value, carried: list[Value]) -> list[Value]:
            first, (top, *adjoints) = b.emit("mul", stretch, const(I64, ring)), carried
            left = b.emit("sub", segments, first)
            is_earlier = b.emit("rarely", b.emit("lt", const(I64, ring), left))
            with b.under(is_earlier):
                new_top = self._refill_ring(stretch, top)
            return [
                b.emit("select", is_earlier, new_top, top),
                *self._downwards(
                    self._at_most(left, ring),
                    adjoints,
                    lambda at, adjoints: undo_segment(b.emit("add", first, at), adjoints),
                ),
            ]

        if self._is_whole:
            return undo_passes(ZERO, count, adjoints)
        segments = self._rounded_up(count, tape)
        if not self._has_stack:
            return self._downwards(segments, adjoints, undo_segment)
        stretches = self._rounded_up(segments, ring)
        return self._downwards(stretches, [ZERO, *adjoints], undo_stretch)[1:]

    def _refill_ring(self, stretch: Value, top: Value) -> Value:
        """Run from the nearest checkpoint on the stack through a stretch. Gives the stack's top."""
        b, memories, (tape, ring, stack) = self._b, self._memories, self._slots
        again = self._copier(Replay)

        def next_place(place: Value, top: Value) -> Value:
            ahead, free = b.emit("sub", stretch, place), b.emit("sub", const(I64, stack - 1), top)
            hop = b.emit("select", b.emit("le", ahead, free), ONE, b.emit("shr", ahead, ONE))
            is_wanted = b.emit("and", b.emit("lt", ONE, ahead), b.emit("lt", ZERO, free))
            return b.emit("select", is_wanted, b.emit("add", place, hop), const(I64, -1))

        def run_segment(at: Value, carried: list[Value]) -> list[Value]:
            segment, (top, place, *variables) = b.emit("add", first, at), carried
            self._ring.put(self._divided(segment, ring)[1], variables, again)
            is_due = b.emit("eq", segment, b.emit("mul", place, const(I64, ring)))
            top = b.emit("add", top, b.cast(is_due, I64))
            with b.under(is_due):
                self._stack.put(top, variables, again)
                memories.write(self._places, top, TRUE, place)
            start = b.emit("mul", segment, const(I64, tape))
            variables = self._advance(again, start, const(I64, tape), variables, is_taped=False)
            return [top, b.emit("select", is_due, next_place(place, top), place), *variables]

        is_past = b.emit("lt", stretch, memories.load(self._places, top, TRUE, I64))
        top = b.emit("sub", top, b.cast(is_past, I64))
        place = memories.load(self._places, top, TRUE, I64)
        first = b.emit("mul", place, const(I64, ring))
        count = b.emit("sub", b.emit("mul", b.emit("add", stretch, ONE), const(I64, ring)), first)
        carried = [top, next_place(place, top), *self._stack.take(top, again)]
        return repeat(b, count, carried, run_segment, self._kind)[0]

    def _advance(
        self, copier: Replay, first: Value, count: Value, variables: list[Value], is_taped: bool
    ) -> list[Value]:
        def run_pass(slot: Value, variables: list[Value]) -> list[Value]:
            self._start_pass(copier, self._b.emit("add", first, slot), variables)
            if is_taped:
                self._note_pass(copier, slot, variables)
            copier.block(self._loop.body)
            return [copier.new(c.next) for c in self._state.variables]

        return repeat(self._b, count, variables, run_pass, self._kind)

    def _copier(self, make: Callable[..., _R]) -> _R:
        """One for the loop's body, with new arrays for those that it changes."""
        dropped = written([self._loop])
        renamed = {memory: local for memory, local in self._read.items() if memory not in dropped}
        renamed |= {memory: self._memories.like(memory) for memory in self._state.changed}
        copier = make(self._memories, renamed)
        copier.copies = {value: self._outer.new(value) for value in read_by_passes(self._loop)}
        copier.cores.append(self._state.core)
        return copier

    def _start_pass(self, copier: Replay, number: Value, variables: list[Value]) -> None:
        b, state = self._b, self._state
        for c in self._loop.carried:  # nothing reads those that are left so
            type = c.inside.type
            copier.copies[c.inside] = const(type, math.nan if type.kind == "f" else 0)
        copier.copies.update(zip((c.inside for c in state.variables), variables, strict=True))
        for c, stride in state.strides.items():
            value = self._outer.new(c.initial)
            moved = b.emit("mul", number, const(I64, stride))
            copier.copies[c.inside] = b.emit("add", value, moved) if stride else value

    def _note_pass(self, copier: Replay, slot: Value, variables: list[Value]) -> None:
        self._tape.put(slot, variables, copier)
        copier.to_log |= {load: (log, slot) for load, log in self._logs.items()}

    def _downwards(self, count: Value, state: list[Value], body: _Body) -> list[Value]:
        b, last = self._b, self._b.emit("sub", count, ONE)
        return repeat(b, count, state, lambda at, x: body(b.emit("sub", last, at), x), self._kind)

    def _divided(self, number: Value, size: int) -> tuple[Value, Value]:
        quotient = self._b.emit("shr", number, const(I64, size.bit_length() - 1))
        return quotient, self._b.emit("and", number, const(I64, size - 1))

    def _rounded_up(self, number: Value, size: int) -> Value:
        return self._divided(self._b.emit("add", number, const(I64, size - 1)), size)[0]

    def _at_most(self, number: Value, most: int) -> Value:
        b = self._b
        return b.emit("select", b.emit("lt", number, const(I64, most)), number, const(I64, most))
