"""Arrays in memory: tables, rows and accumulators."""

import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal._frontend import kinds, scalars
from shoal._frontend.kinds import WEAK_INT
from shoal._frontend.tracer import Dependency, Tracer
from shoal._frontend.values import Buffer, Kind, Number, Table
from shoal._ir.annotations import MAX_ARRAY_SIZE, Role
from shoal._ir.builder import Builder
from shoal._ir.nodes import TRUE, Value, const
from shoal._ir.program import Param
from shoal._ir.storage import load_part, part_count, store_parts
from shoal._ir.types import I64, SUPPORTED_DTYPES, DType


def argument_table(t: Tracer, name: str, role: Role, operand: int, dtype: DType) -> Table:
    """A view of a whole operand. Its extents are read at run time, so new ones compile nothing."""

    def words(role: str) -> tuple[Number, ...]:
        params = (Param(role, operand, axis) for axis in range(len(t.operand_shapes[operand])))
        return tuple(Number((t.b.emit("param", type=I64, attr=p),), WEAK_INT) for p in params)

    start = t.b.emit("row_start", type=I64, attr=operand) if role is Role.ROW else const(I64, 0)
    buffer = Buffer(name, role, dtype, operand)
    return Table(buffer, kinds.number(start, WEAK_INT), words("extent"), words("stride"))


def global_table(t: Tracer, data: NDArray[Any], name: str) -> Any:
    dtype = data.dtype.newbyteorder("=") if not data.dtype.isnative else data.dtype
    if dtype not in SUPPORTED_DTYPES or isinstance(data, np.ma.MaskedArray):
        t.refuse(f"{name!r} must be a plain array of numbers, but it holds {data.dtype} or a mask.")
    strides = tuple(int(np.prod(data.shape[axis + 1 :])) for axis in range(data.ndim))
    table = Table(Buffer(name, Role.TABLE, dtype, data=data), 0, data.shape, strides)
    return table if data.ndim else element(t, table, ())


def constant_shape(t: Tracer, table: Table) -> tuple[int, ...]:
    """The view's shape, which the kernel is from now on compiled for."""
    shape = [constant_length(t, extent) for extent in table.shape]
    if None in shape:
        t.refuse(
            f"The length of this slice of {table.buffer.name!r} is known only at run time, so it "
            "cannot be used as a whole. Loop over its elements."
        )
    return tuple(extent for extent in shape if extent is not None)


def constant_length(t: Tracer, length: Any) -> int | None:
    """A length that depends on nothing but the shapes of arguments, which it then fixes."""
    if not isinstance(length, Number):
        return int(length)
    pinned = _pinned(t, length.value)
    return pinned.attr if pinned.op == "const" else None


def _pinned(t: Tracer, value: Value, depth: int = 32) -> Value:
    if value.op == "param" and value.attr.role == "extent":
        _, operand, axis = value.attr
        t.pinned_extents[operand, axis] = t.operand_shapes[operand][axis]
        return const(I64, t.operand_shapes[operand][axis])
    if not value.args or not depth or value.attr is not None:
        return value
    args = []
    for arg in value.args:
        args.append(_pinned(t, arg, depth - 1))
        if args[-1].op != "const":
            return value
    return Builder().emit(value.op, *args, type=value.type)


def _offset(t: Tracer, table: Table, index: tuple[Any, ...]) -> Value:
    offset = table.offset
    for at, stride in zip(index, table.strides, strict=True):
        offset = scalars.binary(
            t, operator.add, offset, scalars.binary(t, operator.mul, at, stride)
        )
    return kinds.coerce(t, offset, WEAK_INT).value


def element(t: Tracer, table: Table, index: tuple[Any, ...]) -> Number:
    buffer, offset = table.buffer, _offset(t, table, index)
    if buffer.role is Role.ACCUMULATOR:
        t.refuse(f"The Accumulator {buffer.name!r} cannot be read. Only add to it, with +=.")
    if (data := buffer.data) is not None:
        if offset.op == "const" and data.size <= MAX_ARRAY_SIZE and table.valid is TRUE:
            t.dependencies.setdefault((id(data), "data"), Dependency(data.tobytes, data.tobytes()))
            return kinds.constant_number(data.flat[offset.attr], buffer.dtype)
        if buffer.operand is None:
            buffer.operand = len(t.operand_shapes) + len(t.captured)
            t.captured.append(data)
    assert buffer.operand is not None
    op, pointer = (
        "load_written" if buffer.role is Role.ROW else "load",
        Param("pointer", buffer.operand),
    )
    parts = [
        load_part(t.b, op, pointer, buffer.dtype, offset, table.valid, part)
        for part in range(part_count(buffer.dtype))
    ]
    return Number(tuple(parts), Kind(buffer.dtype))


def write(t: Tracer, op: str, table: Table, index: tuple[Any, ...], value: Number) -> None:
    """Store or add a number that already has the buffer's type."""
    buffer = table.buffer
    if buffer.role is Role.TABLE:
        t.refuse(
            f"The Table {buffer.name!r} is read-only. Pass a shoal.Row to write each sample's own "
            "values, or a shoal.Accumulator to add up all samples'."
        )
    if buffer.role is Role.ACCUMULATOR and op != "atomic_add":
        t.refuse(f"The Accumulator {buffer.name!r} cannot be assigned to. Only add to it, with +=.")
    assert buffer.operand is not None
    offset = _offset(t, table, index)
    store_parts(
        t.b, op, Param("pointer", buffer.operand), buffer.dtype, offset, table.valid, value.parts
    )
