"""The elements of arrays in memory: tables, rows, accumulators and a sample's own."""

import math
import operator
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal._frontend import kinds, scalars
from shoal._frontend.kinds import WEAK_INT
from shoal._frontend.placing import MAX_UNROLLED
from shoal._frontend.tracer import Dependency, Tracer
from shoal._frontend.values import Buffer, Kind, Number, Own, Slot, Table, tick
from shoal._ir.annotations import Role
from shoal._ir.nodes import TRUE
from shoal._ir.program import Param
from shoal._ir.storage import load_part, part_count, store_parts
from shoal._ir.types import I64, SUPPORTED_DTYPES, DType


def argument_table(t: Tracer, name: str, role: Role, operand: int, dtype: DType) -> Table:
    """A view of a whole operand. Its extents are read at run time, so new ones compile nothing."""
    rank = len(t.operand_shapes[operand])
    buffer, extents = Buffer(name, role, dtype, operand), _words(t, "extent", operand, rank)
    if role is Role.ROW:
        return samples_share(t, buffer, extents)
    return Table(buffer, 0, extents, _words(t, "stride", operand, rank))


def samples_share(t: Tracer, buffer: Buffer, shape: tuple[Any, ...]) -> Table:
    """A view of the part of an operand that belongs to the sample."""
    assert buffer.operand is not None
    start = kinds.number(t.b.emit("row_start", type=I64, attr=buffer.operand), WEAK_INT)
    return Table(buffer, start, shape, _words(t, "stride", buffer.operand, len(shape)))


def _words(t: Tracer, role: str, operand: int, rank: int) -> tuple[Number, ...]:
    params = (Param(role, operand, axis) for axis in range(rank))
    return tuple(Number((t.b.emit("param", type=I64, attr=p),), WEAK_INT) for p in params)


def global_table(t: Tracer, data: NDArray[Any], name: str) -> Any:
    dtype = data.dtype.newbyteorder("=") if not data.dtype.isnative else data.dtype
    if dtype not in SUPPORTED_DTYPES or isinstance(data, np.ma.MaskedArray):
        t.refuse(f"{name!r} must be a plain array of numbers, but it holds {data.dtype} or a mask.")
    table = Table(Buffer(name, Role.TABLE, dtype, data=data), 0, data.shape, c_strides(data.shape))
    return table if data.ndim else element(t, table, ())


def c_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def name_of(table: Table) -> str:
    return "the array" if isinstance(table.buffer, Own) else repr(table.buffer.name)


def parts_of(buffer: Buffer) -> list[Buffer]:
    return buffer.parts() if isinstance(buffer, Own) else [buffer]


def can_change(array: Any) -> bool:
    buffer = getattr(array, "buffer", None)
    return buffer is None or isinstance(buffer, Own) or buffer.role is Role.ROW


def depend_on(t: Tracer, data: NDArray[Any]) -> None:
    """Make the trace depend on what a global array holds now."""
    if (id(data), "data") not in t.dependencies:
        t.dependencies[id(data), "data"] = Dependency(data.tobytes, data.tobytes())


def scaled(t: Tracer, stride: Any, factor: Any) -> Any:
    if isinstance(stride, tuple):
        return tuple(scaled(t, each, factor) for each in stride)
    return scalars.binary(t, operator.mul, factor, stride)


def moved(t: Tracer, offset: Any, count: Any, stride: Any) -> Any:
    if type(offset) is type(count) is type(stride) is int:
        return offset + count * stride
    if isinstance(offset, tuple):
        return tuple(moved(t, a, count, b) for a, b in zip(offset, stride, strict=True))
    return scalars.binary(t, operator.add, offset, scaled(t, stride, count))


def offset_of(t: Tracer, table: Table, index: tuple[Any, ...]) -> Any:
    offset = table.offset
    for at, stride in zip(index, table.strides, strict=True):
        offset = moved(t, offset, at, stride)
    return offset


def place_of(t: Tracer, table: Table, index: tuple[Any, ...]) -> Any:
    """An element's offset as a value, or its index in a buffer that has no memory."""
    offset = offset_of(t, table, index)
    return offset if isinstance(offset, tuple) else kinds.coerce(t, offset, WEAK_INT).value


def require_usable(t: Tracer, table: Table) -> None:
    if isinstance(table.buffer, Own) and not t.placing.is_checked:
        t.read(table.buffer.identity())


@contextmanager
def checked_once(t: Tracer, table: Table) -> Iterator[None]:
    """Check that an array is usable, and check no array that is read within this context.

    If an array is usable, so is what it reads of others, whatever has become of their names.
    """
    require_usable(t, table)
    outer, t.placing.is_checked = t.placing.is_checked, True
    try:
        yield
    finally:
        t.placing.is_checked = outer


def element(t: Tracer, table: Table, index: tuple[Any, ...]) -> Number:
    buffer, offset = table.buffer, place_of(t, table, index)
    if t.placing.loads is not None:
        t.placing.loads.append((buffer, offset))
    if isinstance(buffer, Own):
        with checked_once(t, table):
            return buffer.read(t, offset, table.valid)
    if buffer.role is Role.ACCUMULATOR:
        t.refuse(f"The Accumulator {buffer.name!r} cannot be read. Only add to it, with +=.")
    if (data := buffer.data) is not None:
        if offset.op == "const" and data.size <= MAX_UNROLLED and table.valid is TRUE:
            depend_on(t, data)
            return kinds.constant_number(data.flat[offset.attr], buffer.dtype)
        if buffer.operand is None:
            buffer.operand = len(t.operand_shapes) + len(t.captured)
            t.captured.append(data)
    assert buffer.operand is not None
    op = "load_written" if buffer.role is Role.ROW else "load"
    pointer = Param("pointer", buffer.operand)
    parts = [
        load_part(t.b, op, pointer, buffer.dtype, offset, table.valid, part)
        for part in range(part_count(buffer.dtype))
    ]
    return Number(tuple(parts), Kind(buffer.dtype))


def write(t: Tracer, op: str, table: Table, index: tuple[Any, ...], value: Number) -> None:
    """Store or add a number that already has the buffer's type. `note_change` must follow."""
    buffer, offset = table.buffer, place_of(t, table, index)
    if isinstance(buffer, Own):
        return buffer.write(t, offset, table.valid, value)
    if buffer.role is Role.TABLE:
        t.refuse(
            f"The Table {buffer.name!r} is read-only. Pass a shoal.Row to write each sample's own "
            "values, or a shoal.Accumulator to add up all samples'."
        )
    if buffer.role is Role.ACCUMULATOR and op != "atomic_add":
        t.refuse(f"The Accumulator {buffer.name!r} cannot be assigned to. Only add to it, with +=.")
    assert buffer.operand is not None
    pointer = Param("pointer", buffer.operand)
    return store_parts(t.b, op, pointer, buffer.dtype, offset, table.valid, value.parts)


def note_change(t: Tracer, table: Table) -> None:
    for part in parts_of(table.buffer):
        for reader in part.readers:
            reader.go_stale(t)
        part.readers.clear()
    for part in parts_of(table.buffer) if t.identities else ():
        if part in t.identities:
            t.mutate(t.identities[part], True)
    if isinstance(table.buffer, Own):
        slot = table.buffer.identity()
        spoiled = {each for each in slot.aliases if each.read_only or _has_own_copy(each, slot)}
        t.read(slot)
        t.mutate(Slot(True, tick(), slot.read_only, aliases=spoiled), True)


def _has_own_copy(alias: Slot, changed: Slot) -> bool:
    """Whether an alias is a copy of the changed array, and so does not see the change."""
    cases = changed.cases or (changed,)
    return any(not each.aliases.isdisjoint(cases) for each in alias.cases or (alias,))
