"""Moves array elements between memory and registers."""

from collections.abc import Iterator, Sequence

from shoal._ir.builder import Builder
from shoal._ir.nodes import Value, const
from shoal._ir.program import Local, Param
from shoal._ir.types import F32, F64, I32, I64, U16, DType, is_short_float, register_type


def part_count(dtype: DType) -> int:
    return 2 if dtype.kind == "c" else 1


def part_offset(b: Builder, dtype: DType, offset: Value, part: int) -> Value:
    if part_count(dtype) == 1:
        return offset
    scaled = b.emit("mul", offset, const(I64, part_count(dtype)))
    return b.emit("add", scaled, const(I64, part))


def load_part(
    b: Builder, op: str, buffer: Param | Local, dtype: DType, offset: Value, ok: Value, part: int
) -> Value:
    """Load an element, or one part of a complex one. `op` says which kind of load."""
    if is_short_float(dtype):
        bits = b.emit(op, offset, ok, type=U16, attr=buffer)
        return b.emit(f"from_{dtype.name}", bits, type=F32)
    place = part_offset(b, dtype, offset, part)
    return b.emit(op, place, ok, type=register_type(dtype), attr=buffer)


def store_parts(
    b: Builder,
    op: str,
    buffer: Param | Local,
    dtype: DType,
    offset: Value,
    ok: Value,
    parts: Sequence[Value],
) -> None:
    """Convert a real or complex value to `dtype`, and write it with a store or `atomic_add`."""
    for part, value in enumerate(stored_parts(b, dtype, parts)):
        b.emit(op, part_offset(b, dtype, offset, part), ok, value, attr=buffer)


def stored_parts(b: Builder, dtype: DType, parts: Sequence[Value]) -> Iterator[Value]:
    """What an array of `dtype` holds of a real or complex value."""
    for part in range(part_count(dtype)):
        value = parts[part] if part < len(parts) else const(register_type(dtype), 0)
        yield _stored(b, value, dtype)


def rounded(b: Builder, value: Value, dtype: DType) -> Value:
    """`value` as it would be after a trip through an array of `dtype`."""
    stored = _stored(b, value, dtype)
    return b.emit(f"from_{dtype.name}", stored, type=F32) if is_short_float(dtype) else stored


def _stored(b: Builder, value: Value, dtype: DType) -> Value:
    if not is_short_float(dtype):
        return b.cast(value, register_type(dtype))
    single = _rounded_to_odd(b, value) if value.type is F64 else b.cast(value, F32)
    return b.emit(f"to_{dtype.name}", single, type=U16)


def _rounded_to_odd(b: Builder, value: Value) -> Value:
    # An inexact float32 with its last bit set cannot look like a tie to the second rounding.
    nearest = b.cast(value, F32)
    size, back = b.emit("abs", value), b.emit("abs", b.cast(nearest, F64))
    above, below = b.emit("lt", size, back), b.emit("lt", back, size)
    truncated = b.emit("sub", b.emit("bitcast", nearest, type=I32), b.cast(above, I32))
    sticky = b.cast(b.emit("or", above, below), I32)
    return b.emit("bitcast", b.emit("or", truncated, sticky), type=F32)
