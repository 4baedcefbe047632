"""Lengths that are not constants: fixes those that all samples share, and bounds the others."""

import math
import operator
from typing import Any

from shoal._frontend import buffers, kinds, overflow, scalars
from shoal._frontend.placing import CROWDED, MAX_UNROLLED
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Array, Number, Table
from shoal._ir import linear
from shoal._ir.annotations import MAX_ARRAY_SIZE
from shoal._ir.builder import Builder
from shoal._ir.nodes import Value, const
from shoal._ir.ops import is_pythons
from shoal._ir.types import I64

Shape = tuple[Any, ...]


def constant_length(t: Tracer, length: Any, fixes_numbers: bool = False) -> int | None:
    """A length that depends on nothing but the shapes of arguments, which it then fixes.

    With `fixes_numbers`, it may also depend on integers that all samples share.
    """
    if not isinstance(length, Number):
        return int(length)
    numbers: dict[int, int] = {}

    def pinned(value: Value, depth: int) -> Value:
        if value.op == "param" and value.attr.role == "extent":
            _, operand, axis = value.attr
            t.pinned_extents[operand, axis] = t.operand_shapes[operand][axis]
            return const(I64, t.operand_shapes[operand][axis])
        if value.op == "input" and value.type.is_integer:
            at = value.attr.operand
            if at in (t.scalar_operands if fixes_numbers else t.pinned_numbers):
                numbers[at] = int(t.scalar_operands[at])
                return const(value.type, numbers[at])
        is_arithmetic = value.attr is None or value.op == "cast" or is_pythons(value)
        if not value.args or not depth or not is_arithmetic:
            return value
        args = []
        for arg in value.args:
            args.append(pinned(arg, depth - 1))
            if args[-1].op != "const":
                return value
        if is_pythons(value) and not overflow.stays_in_range(value.op, *(x.attr for x in args)):
            return value
        return Builder().emit(value.op, *args, type=value.type)

    if (found := pinned(length.value, 32)).op != "const":
        return None
    t.pinned_numbers |= numbers
    return int(found.attr)


def shape_of(t: Tracer, array: Array | Table) -> Shape:
    """Its shape, with constants wherever the shapes of arguments give them."""
    known = (constant_length(t, extent) for extent in array.shape)
    return tuple(old if new is None else new for old, new in zip(array.shape, known, strict=True))


def constant_shape(t: Tracer, array: Array | Table) -> tuple[int, ...]:
    """Its shape, which the kernel is from now on compiled for."""
    shape = [constant_length(t, extent, fixes_numbers=True) for extent in array.shape]
    if None in shape:
        assert isinstance(array, Table)
        t.refuse(
            f"The length of this slice of {buffers.name_of(array)} differs between samples or "
            "passes, but it must be a constant here. Copy the slice into an array of fixed "
            "length, or loop over its elements."
        )
    return tuple(extent for extent in shape if extent is not None)


def is_constant(shape: Shape) -> bool:
    return not any(isinstance(extent, Number) for extent in shape)


def fits_registers(t: Tracer, shape: Shape) -> bool:
    if not is_constant(shape):
        return False
    most = t.placing.limits.whole
    # Products and factorisations use each element often, so a matrix is worth some spilling.
    if len(shape) == 2 and max(shape) ** 2 <= min(2 * most, MAX_UNROLLED):
        return True
    t.placing.may_crowd |= CROWDED.whole < math.prod(shape) <= most
    return math.prod(shape) <= most


def check_size(t: Tracer, shape: Shape) -> None:
    if is_constant(shape) and math.prod(shape) > MAX_ARRAY_SIZE:
        t.refuse(
            f"An array of shape {shape} has {math.prod(shape):,} elements, but one that belongs to "
            f"a sample has at most {MAX_ARRAY_SIZE:,}. Work on a part at a time, or index a "
            "shoal.Row or a shoal.Table one element at a time."
        )


def note_bound(t: Tracer, length: Any, *terms: Any) -> None:
    """Note that a length is at most the sum of some others."""
    if isinstance(length, Number) and all(
        getattr(x, "value", 0) is not length.value for x in terms
    ):
        t.placing.bounds.setdefault(length.value, terms)


def is_bounded(t: Tracer, length: Any) -> bool:
    return not isinstance(length, Number) or length.value in t.placing.bounds


def bound_of(t: Tracer, length: Any) -> int:
    """The most that a length can be."""
    if (found := constant_length(t, length)) is not None:
        return found
    if not is_bounded(t, length):
        t.refuse(
            "The length of this slice depends on the path that a sample takes, so nothing bounds "
            "the memory for a copy of it. Slice the whole array again, just before this."
        )
    return sum(bound_of(t, term) for term in t.placing.bounds[length.value])


def broadcast(t: Tracer, *shapes: Shape) -> Shape:
    """The shape that arrays have together. Lengths known only at run time must be equal."""
    rank = max(map(len, shapes))
    axes = zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True)
    result = []
    for axis in axes:
        extents = [extent for extent in axis if extent != 1] or [1]
        extents.sort(key=lambda extent: isinstance(extent, Number))
        if len({extent for extent in extents if not isinstance(extent, Number)}) > 1:
            t.refuse(f"Shapes {' and '.join(map(shown, shapes))} do not broadcast.")
        for other in extents[1:]:
            require_equal(t, extents[0], other)
        result.append(extents[0])
    check_size(t, tuple(result))
    return tuple(result)


def require_equal(t: Tracer, a: Any, b: Any) -> None:
    if linear_difference(t, a, b) != ({}, 0):
        message = "arrays whose lengths are known only at run time differ in length"
        are_equal = scalars.compare(t, operator.eq, a, b)
        if t.handlers:  # NumPy would broadcast a length of 1
            is_one = t.b.emit("or", *(scalars.compare(t, operator.eq, x, 1) for x in (a, b)))
            t.limit(t.b.emit("or", are_equal, t.b.emit("not", is_one)), "ValueError", message)
        t.check(are_equal, "ValueError", message)


def shown(shape: Shape) -> str:
    return str(tuple("n" if isinstance(x, Number) else x for x in shape)).replace("'", "")


def linear_difference(t: Tracer, a: Any, b: Any) -> linear.Form:
    """`a - b`, exactly, as multiples of some values and a constant."""
    ends = (x if isinstance(x, Value) else kinds.coerce(t, x, kinds.WEAK_INT).value for x in (a, b))
    return linear.difference(*ends)
