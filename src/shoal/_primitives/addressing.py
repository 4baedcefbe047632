"""Arrays as rows of elements: what is compiled into the code, and what a launch's words tell."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shoal._ir.builder import Builder
from shoal._ir.fold import KNOWN
from shoal._ir.nodes import TRUE, Value, const
from shoal._ir.program import Param
from shoal._ir.storage import load_part, part_count, store_parts
from shoal._ir.types import I64, DType
from shoal._kernel.binding.batch import merged_axes
from shoal._runtime.views import Shape

# The operands of every primitive's launches. Work space starts at `SCRATCH`.
SOURCE, TARGET, INIT, SET, SCRATCH = range(5)
LENGTH, ROWS = Param("length"), Param("rows")


class Strides(NamedTuple):
    """An array's strides across the rows, along a row (the line), and within an element."""

    dtype: DType
    row: Shape
    line: Shape
    element: Shape = ()


class Walk(NamedTuple):
    """What compiled code knows of an operand's layout, which is enough to address its elements.

    `ranks` and `is_unit` are each for the axes across the rows and for those along a row: how many
    there are, and whether the last has a stride of 1. `shape` is that of one element.
    """

    operand: int
    dtype: DType
    ranks: tuple[int, int]
    is_unit: tuple[bool, bool]
    shape: Shape

    def load(self, b: Builder, row: Value, position: Value) -> list[Value]:
        pointer = Param("pointer", self.operand)
        return [
            load_part(b, "load", pointer, self.dtype, offset, TRUE, part)
            for offset in self._offsets(b, row, position)
            for part in range(part_count(self.dtype))
        ]

    def store(self, b: Builder, row: Value, position: Value, parts: Sequence[Value]) -> None:
        offsets = self._offsets(b, row, position)
        width = len(parts) // len(offsets)
        for at, offset in enumerate(offsets):
            element = parts[at * width : (at + 1) * width]
            store_parts(
                b, "store", Param("pointer", self.operand), self.dtype, offset, TRUE, element
            )

    def _offsets(self, b: Builder, row: Value, position: Value) -> list[Value]:
        total = const(I64, 0)
        for name, rest, rank, is_unit in zip(_GROUPS, (row, position), *self[2:4], strict=True):
            for axis in reversed(range(rank)):
                at = rest
                if axis:
                    extent = word(b, Param(f"{name}_extent", axis=axis))
                    rest = b.emit("quot", at, extent)
                    at = b.emit("sub", at, b.emit("mul", rest, extent))
                if not (is_unit and axis == rank - 1):
                    at = b.emit("mul", at, word(b, Param(f"{name}_stride", self.operand, axis)))
                total = b.emit("add", total, at)
        offsets = []
        for element in np.ndindex(*self.shape):
            offsets.append(total)
            for axis, at in enumerate(element):
                step = b.emit("mul", const(I64, at), word(b, Param("stride", self.operand, axis)))
                offsets[-1] = b.emit("add", offsets[-1], step)
        return offsets


_GROUPS = ("row", "line")


def walks(
    rows: Shape, line: Shape, element: Shape, arrays: dict[int, Strides]
) -> tuple[list[Walk], dict[Param, int]]:
    """A walk for each array, with axes merged wherever all allow it, and the launch's words."""
    words = {ROWS: math.prod(rows), LENGTH: math.prod(line)}
    ranks, units = [], []
    for name, shape in zip(_GROUPS, (rows, line), strict=True):
        extents, strides = merged_axes(shape, [getattr(each, name) for each in arrays.values()])
        ranks.append(len(extents) if math.prod(shape) != 1 else 0)
        units.append([each[-1] == 1 for each in strides])
        words |= {Param(f"{name}_extent", axis=axis): n for axis, n in enumerate(extents)}
        for operand, steps in zip(arrays, strides, strict=True):
            words |= {Param(f"{name}_stride", operand, axis): n for axis, n in enumerate(steps)}
    found = []
    for (operand, each), *is_unit in zip(arrays.items(), *units, strict=True):
        words |= {Param("stride", operand, axis): n for axis, n in enumerate(each.element)}
        found.append(Walk(operand, each.dtype, (ranks[0], ranks[1]), tuple(is_unit), element))
    return found, words


def word(b: Builder, param: Param) -> Value:
    return b.emit("param", type=I64, attr=param)


def load_whole(b: Builder, operand: int, at: Value) -> Value:
    return b.emit("load", at, TRUE, type=I64, attr=Param("pointer", operand))


class KnowingCount(Builder):
    """A builder for the stages of a fold that find the active set's count in the word `KNOWN`."""


def set_count(b: Builder) -> Value:
    """The active set's count. A set lies in memory as its count, and then its indices."""
    return word(b, KNOWN) if isinstance(b, KnowingCount) else load_whole(b, SET, const(I64, 0))


def set_index(b: Builder, position: Value) -> Value:
    return load_whole(b, SET, b.emit("add", position, const(I64, 1)))
