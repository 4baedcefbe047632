"""The batch: how arguments broadcast to it, and how each lies along it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from shoal._errors import ArgumentTypeError, ArgumentValueError
from shoal._ir.annotations import Role
from shoal._ir.program import MAX_SAMPLES
from shoal._ir.types import DType, can_cast_same_kind
from shoal._kernel.binding.signature import Parameter
from shoal._passes.convention import Access
from shoal._runtime.views import (
    Shape,
    View,
    broadcast_shapes,
    dense_strides,
    is_contiguous,
    repeats_elements,
)


class Layout(NamedTuple):
    """An array whose last `own` axes are one sample's. The others are axes of the batch."""

    name: str
    shape: Shape
    strides: Shape
    own: int

    @property
    def batch(self) -> Shape:
        return self.shape[: len(self.shape) - self.own]

    @property
    def own_shape(self) -> Shape:
        return self.shape[len(self.shape) - self.own :]

    @property
    def own_strides(self) -> Shape:
        return self.strides[len(self.shape) - self.own :]

    @property
    def is_adjacent(self) -> bool:
        """Whether the elements along a sample's last axis follow one another."""
        return self.own > 0 and (self.strides[-1] == 1 or self.shape[-1] <= 1)

    def strides_along(self, batch: Shape) -> Shape:
        given = [
            0 if n == 1 else stride for n, stride in zip(self.batch, self.strides, strict=False)
        ]
        return (0,) * (len(batch) - len(given)) + tuple(given)

    def widened(self, batch: Shape) -> "Layout":
        """That of a whole array which this one, with one batch axis, could be a flat slice of."""
        strides = tuple(self.strides[0] * each for each in dense_strides(batch))
        return self._replace(shape=batch + self.own_shape, strides=strides + self.own_strides)

    def access(self, batch: Shape) -> Access:
        if math.prod(self.batch) == math.prod(batch) and is_contiguous(self.shape, self.strides):
            return Access.DENSE
        return Access.STRIDED if any(self.strides_along(batch)) else Access.SHARED


def own_axes(parameter: Parameter, view: View) -> int:
    """How many of an argument's axes are not the batch's."""
    name, annotation, shape = parameter.name, parameter.annotation, view.shape
    if annotation.role in (Role.TABLE, Role.ACCUMULATOR):
        return len(shape)
    if annotation.role is Role.ROW:
        if not shape:
            raise ArgumentValueError(
                f"The shoal.Row {name!r} needs an array with at least one axis."
            )
        return 1
    wanted = annotation.shape
    if shape[len(shape) - len(wanted) :] != wanted:
        hint = "Give each sample its own row."
        if shape[: len(wanted)] == wanted:
            moved = f"{name}.T" if len(shape) == 2 else f"np.moveaxis({name}, -1, 0)"
            hint = f"If the samples lie along its last axis, pass the transpose, {moved}."
        raise ArgumentValueError(
            f"The argument {name!r} is a {annotation}, so its shape must end in {wanted}, but it "
            f"is {shape}. {hint}"
        )
    return len(wanted)


def batch_shape(layouts: Sequence[Layout], n: int | Shape | None) -> Shape:
    if isinstance(n, tuple):
        layouts, n = [*layouts, Layout("n", n, (), 0)], None
    try:
        shape = broadcast_shapes(*(layout.batch for layout in layouts))
    except ValueError:
        shapes = ", ".join(f"{each.name} has {each.batch}" for each in layouts if each.batch)
        raise ArgumentValueError(
            f"The arguments' batch shapes do not broadcast: {shapes}. Make them agree, or annotate "
            "an array that is not one number per sample as shoal.Vec[n] or shoal.Table."
        ) from None
    if n is not None and (not shape or (shape == (1,) and n != 1)):
        shape = (n,)
    if n is not None and math.prod(shape) != n:
        raise ArgumentValueError(
            f"n is {n}, but the arguments give a batch of shape {shape}. Leave n out."
        )
    if math.prod(shape) > MAX_SAMPLES:
        raise ArgumentValueError(f"A batch of shape {shape} has more than {MAX_SAMPLES:,} samples.")
    return shape


def merged_axes(batch: Shape, strides: Sequence[Shape]) -> tuple[Shape, list[Shape]]:
    """The fewest axes that address the same elements, and each array's strides along them."""
    extents: list[int] = []
    columns: list[Shape] = []
    for extent, column in zip(batch, zip(*strides, strict=True), strict=False):
        if extent == 1:
            continue
        if columns and columns[-1] == tuple(stride * extent for stride in column):
            extents[-1], columns[-1] = extents[-1] * extent, column
        else:
            extents.append(extent)
            columns.append(column)
    return tuple(extents) or (1,), list(zip(*columns, strict=True)) or [(0,)] * len(strides)


def require_writable(name: str, view: View) -> None:
    if not view.is_writable:
        raise ArgumentValueError(
            f"The kernel writes to {name!r}, which cannot be written in place: it is read-only, a "
            "list, a pandas, xarray or JAX array, or can be had only as a copy, as when it is "
            "byte-swapped, unaligned or lazily conjugated. Pass an ordinary writable array."
        )
    if repeats_elements(view.shape, view.strides):
        raise ArgumentValueError(
            f"The kernel writes to {name!r}, which is broadcast, so its elements share memory. "
            "Pass a copy."
        )


def check_target(view: View, shape: Shape, dtype: DType) -> None:
    if view.shape != shape:
        raise ArgumentValueError(f"out has shape {view.shape}, but the result has shape {shape}.")
    if not can_cast_same_kind(dtype, view.dtype):
        raise ArgumentTypeError(
            f"out holds {view.dtype}, but the result is {dtype}, which would lose more than "
            f"precision in it. Pass an array of {dtype}, or convert in the kernel."
        )
    require_writable("out", view)
