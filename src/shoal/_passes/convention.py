"""Binds a function to the launch convention: where inputs are read and results are written."""

import enum
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shoal._ir import program
from shoal._ir.builder import Builder
from shoal._ir.nodes import FALSE, TRUE, Block, Carried, Loop, LoopKind, Value, const, values
from shoal._ir.ops import OPERAND_OPS
from shoal._ir.program import Function, Output, Param, Span
from shoal._ir.storage import load_part, part_count, part_offset, store_parts, stored_parts
from shoal._ir.types import I64, DType, Type, register_type
from shoal._passes.failures import FailureLowering, Report
from shoal._passes.notes import lower_notes
from shoal._passes.rewriter import Rewriter
from shoal._passes.rotate import rotate_arrays
from shoal._passes.simplify import prune


class Access(enum.Enum):
    """The way in which a sample finds its part of an operand."""

    SCALAR = "scalar"  # a number in the launch itself
    SHARED = "shared"  # the same memory for every sample
    DENSE = "dense"  # C order over the whole batch
    STRIDED = "strided"  # any strides, given at run time


class Placement(NamedTuple):
    """An operand's layout in memory.

    `shape` is that of one sample's elements, with 0 for an extent that is given at run time.
    """

    access: Access
    dtype: DType
    shape: tuple[int, ...] = ()
    is_adjacent: bool = False  # whether the last axis of `shape` is known to have a stride of 1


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
    integer_bits: tuple[tuple[int, int], ...] = ()  # Python ints: each operand and its most bits


class Bound(NamedTuple):
    """A function's body with its loads and stores, and the number of samples to run."""

    body: Block
    length: Value


def bind(function: Function, convention: Convention) -> Bound:
    inputs = _BindInputs(convention)
    length, index = inputs.length(), inputs.index
    function = inputs.function(lower_notes(function, are_wanted=not convention.is_plugin))
    rotate_arrays(function.body)
    results = range(convention.first_output, len(convention.placements))
    streamed = {at: o for at, o in zip(results, function.outputs, strict=False) if o.is_streamed}
    places = [
        [inputs.offset(at, element) for element in np.ndindex(*convention.placements[at].shape)]
        if at not in streamed
        else []
        for at in results
    ]
    walks = {at: inputs.start_and_strides(at) for at in streamed}

    lowering = FailureLowering(function.body, convention.limits_steps)
    function = lowering.function(function)
    for at, output in streamed.items():
        with lowering.b.under(lowering.b.negation(lowering.alive())):
            start, *strides = lowering.all_new(walks[at])
            axes = list(zip(output.shape, strides, strict=True))
            _store_blanks(lowering.b, at, convention.placements[at].dtype, output, start, axes)
    outputs = [_blanked(lowering.b, output, lowering.alive()) for output in function.outputs]
    if convention.report is Report.PER_SAMPLE:
        outputs += lowering.status_and_steps()
    elif convention.is_plugin:
        _report_as_asked(lowering, lowering.new(index))
    elif convention.report is not Report.NOTHING:
        lowering.report_first_failure(lowering.new(index))
    if convention.report is Report.WITH_STEPS:
        outputs += lowering.status_and_steps()[1:]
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
    parts = [b.emit("select", alive, part, _blank(output, part.type)) for part in output.parts]
    return output._replace(parts=tuple(parts))


def _blank(output: Output, type: Type) -> Value:
    usual = math.nan if type.kind == "f" else 0
    return const(type, usual if output.if_failed is None else output.if_failed)


def _store_blanks(
    b: Builder, at: int, dtype: DType, output: Output, offset: Value, axes: list[tuple[int, Value]]
) -> None:
    """Fill a streamed result from an offset on, along some axes: each an extent and a stride."""
    if b.guard is FALSE:
        return
    if not axes:
        parts = [_blank(output, register_type(output.dtype))] * part_count(output.dtype)
        store_parts(b, "store", Param("pointer", at), dtype, offset, TRUE, parts)
        return
    (extent, stride), counter = axes[0], Carried.starting_at(const(I64, 0))
    loop = Loop(b.guard, LoopKind.INTERNAL, [counter], divergent=False, counts=True)
    with b.inside(loop):
        offset = b.emit("add", offset, b.emit("mul", counter.inside, stride))
        _store_blanks(b, at, dtype, output, offset, axes[1:])
        counter.next = b.emit("add", counter.inside, const(I64, 1))
        loop.again = b.emit("lt", counter.next, const(I64, extent))
    b.add(loop)


class _BindInputs(Rewriter):
    """A rewriter that turns inputs, the sample's index and streamed results into accesses."""

    def __init__(self, convention: Convention) -> None:
        super().__init__()
        self._convention = convention
        self._rows: dict[Param, tuple[Value, Value]] = {}  # the start and the length of each
        self._complex_results: set[int] = set()
        b = self.b
        self.index = b.emit("add", b.emit("position", type=I64), self._word(program.OFFSET))
        if convention.indexed:
            self.index = b.emit("load", self.index, TRUE, type=I64, attr=program.INDICES)

    def function(self, function: Function) -> Function:
        outputs = enumerate(function.outputs)
        self._complex_results = {at for at, output in outputs if output.dtype.kind == "c"}
        return super().function(function)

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
            return self._row_start(self._operand(old.attr))
        if old.op == "store_result":
            self._store_result(old.attr, *args)
            return old
        if old.op in OPERAND_OPS:
            args[0] = self._in_row(old.attr, args[0])
        if old.op == "param" and old.attr.role == "stride":
            return self._word(old.attr._replace(operand=self._operand(old.attr.operand)))
        if old.op != "input":
            return super().value(old, args)
        operand, element, part = old.attr
        access, dtype, *_ = self._convention.placements[operand]
        if access is Access.SCALAR:
            return self.b.emit("param", type=old.type, attr=Param("scalar", operand, part))
        offset = self.offset(operand, element)
        return load_part(self.b, "load", Param("pointer", operand), dtype, offset, TRUE, part)

    def start_and_strides(self, operand: int) -> list[Value]:
        axes = range(len(self._convention.placements[operand].shape))
        return [self.offset(operand, ()), *(self._word(Param("stride", operand, a)) for a in axes)]

    def _operand(self, number: int) -> int:
        return number if number >= 0 else self._convention.first_output + ~number

    def _row_start(self, operand: int) -> Value:
        start, placement = self.offset(operand, ()), self._convention.placements[operand]
        if placement.access is Access.DENSE:
            length = const(I64, math.prod(placement.shape))
        elif placement.is_adjacent:
            length = self._word(Param("extent", operand))
        else:
            return start
        row = self._in_parts(operand, start), self._in_parts(operand, length)
        self._rows[Param("pointer", operand)] = row
        return const(I64, 0)

    def _in_row(self, buffer: Param, offset: Value) -> Value:
        if buffer not in self._rows:
            return offset
        start, length = self._rows[buffer]
        return self.b.emit("in_row", start, offset, length)

    def _store_result(self, number: int, offset: Value, ok: Value, *parts: Value) -> None:
        buffer = Param("pointer", self._operand(~number))
        dtype = self._convention.placements[buffer.operand].dtype
        given = parts[: 1 + (number in self._complex_results)]
        for part, value in enumerate(stored_parts(self.b, dtype, given)):
            place = self._in_row(buffer, part_offset(self.b, dtype, offset, part))
            self.b.emit("store", place, ok, value, attr=buffer)

    def offset(self, operand: int, element: tuple[int, ...]) -> Value:
        """Where one of the sample's elements lies, counted in elements from the pointer."""
        b = self.b
        access, _, shape, _ = self._convention.placements[operand]
        terms = []
        if access is Access.DENSE:
            terms = [(self.index, const(I64, math.prod(shape)))]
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
            if placement.access is Access.DENSE:
                return const(I64, math.prod(placement.shape[param.axis + 1 :]))
            is_last = param.axis == len(placement.shape) - 1
            if self._convention.is_plugin or (placement.is_adjacent and is_last):
                return self._packed_stride(param.operand, param.axis)
        return self.b.emit("param", type=I64, attr=param)
