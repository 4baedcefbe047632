"""Binds a function to the launch convention: where inputs are read and results are written."""

import enum
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shoal._ir import program
from shoal._ir.builder import Builder
from shoal._ir.nodes import FALSE, TRUE, Block, Value, const, values
from shoal._ir.ops import MEMORY_OPS
from shoal._ir.program import Function, Output, Param, Span
from shoal._ir.storage import load_part, part_count, part_offset, store_parts
from shoal._ir.types import I64, DType
from shoal._passes.failures import FailureLowering, Report
from shoal._passes.rewriter import Rewriter
from shoal._passes.simplify import prune


class Access(enum.Enum):
    SCALAR = "scalar"  # a number in the launch itself
    SHARED = "shared"  # the same memory for every sample
    DENSE = "dense"  # C order over the whole batch
    STRIDED = "strided"  # any strides, given at run time


class Placement(NamedTuple):
    """How an operand lies in memory. `shape` is that of one sample's elements, with 0 for an
    extent that is given at run time."""

    access: Access
    dtype: DType
    shape: tuple[int, ...] = ()
    is_adjacent: bool = False  # whether the last of such axes has a stride of 1


@dataclass(frozen=True)
class Convention:
    """Everything about a launch that is fixed in its code.

    `placements` has one entry for each operand: the inputs, then from `first_output` on the
    outputs, then the status and the step count if `report` is `PER_SAMPLE`.
    """

    placements: tuple[Placement, ...]
    first_output: int
    batch_rank: int = 1  # axes that a strided operand needs
    report: Report = Report.FIRST_FAILURE
    limits_steps: bool = False
    shows_progress: bool = False
    indexed: bool = False  # samples come from the launch's index list
    counted: bool = False  # the count is capped by a word on the device
    is_plugin: bool = False  # all arrays are in C order, and the launch says what to report


class Bound(NamedTuple):
    body: Block
    length: Value


def bind(function: Function, convention: Convention) -> Bound:
    inputs = _BindInputs(convention)
    length, index = inputs.length(), inputs.index
    function = inputs.function(function)
    places = [
        [inputs.offset(operand, element) for element in np.ndindex(*placement.shape)]
        for operand, placement in enumerate(convention.placements)
        if operand >= convention.first_output
    ]

    lowering = FailureLowering(function.body, convention.limits_steps)
    function = lowering.function(function)
    outputs = [_blanked(lowering.b, output, lowering.alive()) for output in function.outputs]
    if convention.report is Report.PER_SAMPLE:
        outputs += lowering.status_and_steps()
    elif convention.is_plugin:
        _report_as_asked(lowering, lowering.new(index))
    else:
        lowering.report_first_failure(lowering.new(index))
    for operand, (output, offsets) in enumerate(
        zip(outputs, places, strict=True), convention.first_output
    ):
        buffer, width = Param("pointer", operand), part_count(output.dtype)
        dtype = convention.placements[operand].dtype
        for element, offset in enumerate(lowering.all_new(offsets)):
            parts = output.parts[element * width : (element + 1) * width]
            store_parts(lowering.b, "store", buffer, dtype, offset, TRUE, parts)
    if convention.shows_progress:
        word, one = const(I64, program.Control.FINISHED), const(I64, 1)
        is_wanted = _is_set(lowering.b, program.PROGRESS) if convention.is_plugin else TRUE
        lowering.b.emit("atomic_add", word, is_wanted, one, attr=program.CONTROL)
    return Bound(lowering.b.block, lowering.new(length))


def accumulator_spans(body: Block, convention: Convention) -> tuple[Block, dict[Param, Span]]:
    """The span of each accumulator that a program adds to, and the block that computes them."""
    inputs = _BindInputs(convention)
    buffers = dict.fromkeys(value.attr for value in values(body) if value.op == "atomic_add")
    spans = {buffer: inputs.span(buffer.operand) for buffer in buffers if buffer.role == "pointer"}
    return prune(inputs.b.block, [value for span in spans.values() for value in span]), spans


def _is_set(b: Builder, word: Param) -> Value:
    return b.emit("ne", b.emit("param", type=I64, attr=word), const(I64, 0))


def _report_as_asked(lowering: FailureLowering, index: Value) -> None:
    b = lowering.b
    is_asked, reports = _is_set(b, program.STATUS), lowering.status_and_steps()
    for buffer, report in zip((program.STATUS, program.STEPS), reports, strict=True):
        store_parts(b, "store", buffer, report.dtype, index, is_asked, report.parts)
    with b.under(b.negation(is_asked)):
        lowering.report_first_failure(index)


def _blanked(b: Builder, output: Output, alive: Value) -> Output:
    parts = [
        b.emit("select", alive, part, const(part.type, math.nan if part.type.kind == "f" else 0))
        for part in output.parts
    ]
    return output._replace(parts=tuple(parts))


class _BindInputs(Rewriter):
    def __init__(self, convention: Convention) -> None:
        super().__init__()
        self._convention = convention
        self._rows: dict[Param, tuple[Value, Value]] = {}  # the start and the length of each
        b = self.b
        self.index = b.emit("add", b.emit("position", type=I64), self._word(program.OFFSET))
        if convention.indexed:
            self.index = b.emit("load", self.index, TRUE, type=I64, attr=program.INDICES)

    def length(self) -> Value:
        b, count = self.b, self._word(program.COUNT)
        if not self._convention.counted:
            return count
        stored = b.emit("load", const(I64, 0), TRUE, type=I64, attr=program.COUNT_AT)
        cap = b.emit("sub", stored, self._word(program.OFFSET))
        return b.emit("select", b.emit("lt", cap, count), cap, count)

    def value(self, old: Value, args: list[Value]) -> Value:
        if old.op == "sample_index":
            return self.index
        if old.op == "row_start":
            start, placement = self.offset(old.attr, ()), self._convention.placements[old.attr]
            if not placement.is_adjacent:
                return start
            length = self._in_parts(old.attr, self._word(Param("extent", old.attr)))
            self._rows[Param("pointer", old.attr)] = self._in_parts(old.attr, start), length
            return const(I64, 0)
        if old.op in MEMORY_OPS and old.attr in self._rows:
            start, length = self._rows[old.attr]
            args[0] = self.b.emit("in_row", start, args[0], length)
        if old.op == "param" and old.attr.role == "stride":
            return self._word(old.attr)
        if old.op != "input":
            return super().value(old, args)
        operand, element, part = old.attr
        access, dtype, *_ = self._convention.placements[operand]
        if access is Access.SCALAR:
            return self.b.emit("param", type=old.type, attr=Param("scalar", operand, part))
        offset = self.offset(operand, element)
        return load_part(self.b, "load", Param("pointer", operand), dtype, offset, TRUE, part)

    def offset(self, operand: int, element: tuple[int, ...]) -> Value:
        """Where one of the sample's elements lies, counted in elements from the pointer."""
        b = self.b
        access, _, shape, _ = self._convention.placements[operand]
        terms = []
        if access is Access.DENSE:
            terms = [(self.index, const(I64, math.prod(shape)))]
            steps = [const(I64, math.prod(shape[axis + 1 :])) for axis in range(len(element))]
        else:
            steps = [self._word(Param("stride", operand, axis)) for axis in range(len(element))]
        if access is Access.STRIDED:
            for axis, coordinate in enumerate(self._coordinates()):
                terms.append((coordinate, self._word(Param("batch_stride", operand, axis))))
        terms += [(const(I64, at), step) for at, step in zip(element, steps, strict=True)]
        total = const(I64, 0)
        for at, step in terms:
            total = b.emit("add", total, b.emit("mul", at, step))
        return total

    def span(self, operand: int) -> Span:
        b, zero, one = self.b, const(I64, 0), const(I64, 1)
        lowest, length, is_empty = zero, one, FALSE
        for axis in range(len(self._convention.placements[operand].shape)):
            extent, stride = (self._word(Param(r, operand, axis)) for r in ("extent", "stride"))
            last = b.emit("mul", b.emit("sub", extent, one), stride)
            lowest = b.emit("add", lowest, b.emit("select", b.emit("lt", last, zero), last, zero))
            length = b.emit("add", length, b.emit("abs", last))
            is_empty = b.emit("or", is_empty, b.emit("eq", extent, zero))
        length = b.emit("select", is_empty, zero, length)
        return Span(self._in_parts(operand, lowest), self._in_parts(operand, length))

    def _in_parts(self, operand: int, elements: Value) -> Value:
        return part_offset(self.b, self._convention.placements[operand].dtype, elements, 0)

    def _coordinates(self) -> list[Value]:
        b, rest, reversed_coordinates = self.b, self.index, []
        for axis in range(self._convention.batch_rank - 1, 0, -1):
            extent = self._word(Param("batch_extent", axis=axis))
            outer = b.emit("quot", rest, extent)
            reversed_coordinates.append(b.emit("sub", rest, b.emit("mul", outer, extent)))
            rest = outer
        return [rest, *reversed(reversed_coordinates)]

    def _packed_stride(self, operand: int, axis: int) -> Value:
        stride = const(I64, 1)
        for later in range(axis + 1, len(self._convention.placements[operand].shape)):
            stride = self.b.emit("mul", stride, self._word(Param("extent", operand, later)))
        return stride

    def _word(self, param: Param) -> Value:
        if self._convention.is_plugin and param.role == "batch_stride":
            return self._packed_stride(param.operand, -1)
        if param.role == "stride":
            placement = self._convention.placements[param.operand]
            is_last = param.axis == len(placement.shape) - 1
            if self._convention.is_plugin or (placement.is_adjacent and is_last):
                return self._packed_stride(param.operand, param.axis)
        return self.b.emit("param", type=I64, attr=param)
