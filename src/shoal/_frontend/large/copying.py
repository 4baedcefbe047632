"""Copies into arrays in memory, as if all of the source were read before anything is written."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from shoal._frontend import buffers, lengths
from shoal._frontend.large import making
from shoal._frontend.large.holders import Either, Index, Stored, memory_of
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Buffer, Number, Own, Table
from shoal._ir.nodes import FALSE, Value

Conversion = Callable[[Number], Number]


def copy(t: Tracer, target: Table, source: Table, convert: Conversion, op: str = "store") -> None:
    """Copy `source`, which must broadcast to the target's shape, converting each element."""
    if not is_same_view(target, source):
        _copy(t, target, source, convert, op)
        buffers.note_change(t, target)


def _copy(t: Tracer, target: Table, source: Table, convert: Conversion, op: str) -> None:
    if t.b.guard is FALSE or is_same_view(target, source):
        return
    if cases := cases_of(t, source):
        for chosen, case in cases:
            with t.under(t.b.both(t.b.guard, chosen)), buffers.checked_once(t, source):
                _copy(t, target, case, convert, op)
        return
    shape, marks = lengths.shape_of(t, target), (t.b.mark(), t.placing.mark())
    shared = memory_of(source).intersection(buffers.parts_of(target.buffer))
    if not _copy_in_order(t, target, making.reader(t, source, shape), convert, op, shared):
        t.b.rewind(marks[0])
        t.placing.rewind(marks[1])
        _copy_in_order(t, target, making.reader(t, snapshot(t, source), shape), convert, op, set())


def snapshot(t: Tracer, array: Table) -> Table:
    shape = lengths.shape_of(t, array)
    return making.built(t, shape, array.dtype, making.reader(t, array, shape))


def _copy_in_order(
    t: Tracer,
    target: Table,
    read: Callable[[Index], Number],
    convert: Conversion,
    op: str,
    shared: set[Buffer],
) -> bool:
    """Copy in C order. Returns whether each load from `shared` precedes the store to its place."""
    shape, is_safe = lengths.shape_of(t, target), True

    def move(index: Index) -> None:
        nonlocal is_safe
        loads: list[tuple[Buffer, Any]] = []
        t.placing.loads = loads
        try:
            number = read(index)
        finally:
            t.placing.loads = None
        written = buffers.place_of(t, target, index)
        for buffer, place in loads:
            if buffer in shared:
                is_safe &= buffer is target.buffer and _is_intact(t, target, place, written)
        buffers.write(t, op, target, index, convert(number))

    making.for_each_index(t, shape, move)
    return is_safe


def _is_intact(t: Tracer, target: Table, read: Value, written: Value) -> bool:
    """Whether no earlier pass of a copy has written the place that this one reads."""
    terms, distance = lengths.linear_difference(t, read, written)
    if not terms and not distance:
        return True
    if len(target.shape) > 1 or type(stride := target.strides[0]) is not int or not stride:
        return False
    if not terms and (distance * stride > 0 or distance % stride):
        return True
    # Another row of a matrix, or the same place of this one.
    apart, length = math.gcd(distance, *terms.values()), target.shape[0]
    return lengths.is_bounded(t, length) and apart >= abs(stride) * lengths.bound_of(t, length)


def cases_of(t: Tracer, array: Table) -> list[tuple[Value, Table]]:
    """For a view of an `Either`, the same view of each of its arrays, with that array's guard."""

    def view_of(case: Table) -> Table:
        still = replace(case, offset=buffers.scaled(t, case.offset, 0))
        strides = tuple(buffers.offset_of(t, still, stride) for stride in array.strides)
        offset, valid = buffers.offset_of(t, case, array.offset), t.b.both(case.valid, array.valid)
        return Table(case.buffer, offset, array.shape, strides, valid)

    cases = array.buffer.cases if isinstance(array.buffer, Either) else []
    return [(chosen, view_of(case)) for chosen, case in cases]


def is_same_view(a: Table, b: Table) -> bool:
    def numbers(table: Table) -> list[Any]:
        found = (table.offset, *table.strides, *table.shape)
        flat = (x for each in found for x in (each if isinstance(each, tuple) else (each,)))
        return [x.value if isinstance(x, Number) else x for x in flat]

    return a.buffer is b.buffer and numbers(a) == numbers(b)


def copy_together(t: Tracer, moves: list[tuple[Table, Table]]) -> None:
    """Give whole arrays, at one stroke, the elements of others of the same form."""
    moves = [(target, source) for target, source in moves if not is_same_view(target, source)]
    while moves:
        reads = [memory_of(source) for _, source in moves]
        for at, (target, source) in enumerate(moves):
            if not any(target.buffer in each for each in (*reads[:at], *reads[at + 1 :])):
                with _where_made(t, source):
                    _copy(t, target, source, lambda number: number, "store")
                del moves[at]
                break
        else:
            if _exchanged(t, moves):
                return
            wanted = (at for at, each in enumerate(reads) if each & {m[0].buffer for m in moves})
            target, source = moves[at := next(wanted)]
            with _where_made(t, source):
                moves[at] = target, snapshot(t, source)


def _where_made(t: Tracer, array: Table) -> AbstractContextManager[None]:
    """Narrow the guard to the samples that made an array, since no others can have it."""
    assert isinstance(array.buffer, Own)
    return t.under(t.b.both(t.b.guard, array.buffer.guard))


def _exchanged(t: Tracer, moves: list[tuple[Table, Table]]) -> bool:
    """Swap arrays in one loop if they only change places, as in `u, v = v, u`. Says if it did."""
    targets, first = [target for target, _ in moves], moves[0][0]
    for target, source in moves:
        is_alike = isinstance(source.buffer, Stored) and target.dtype == source.dtype
        if not (is_alike and target.shape == first.shape):
            return False
        if not any(is_same_view(source, each) for each in targets):
            return False

    def exchange(index: Index) -> None:
        numbers = [buffers.element(t, source, index) for _, source in moves]
        for target, number in zip(targets, numbers, strict=True):
            buffers.write(t, "store", target, index, number)

    making.for_each_index(t, first.shape, exchange)
    return True


def apart(t: Tracer, value: Any, table: Table) -> Any:
    """The value, in a form that writes to a table do not change."""
    is_shared = isinstance(value, Table) and memory_of(value) & {*buffers.parts_of(table.buffer)}
    return snapshot(t, value) if is_shared else value
