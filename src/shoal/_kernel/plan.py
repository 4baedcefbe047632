"""Everything about a call that does not depend on its numbers or on where its arrays start."""

import dataclasses
import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from shoal._errors import ArgumentTypeError, ArgumentValueError, GraphError
from shoal._ir.annotations import PER_SAMPLE, Role
from shoal._ir.program import COUNT, COUNT_AT, HEADER, INDICES, SCRATCH, TOTAL, Param
from shoal._ir.types import INT64, DType, can_cast_same_kind, category
from shoal._kernel import batch
from shoal._kernel.arguments import Arguments
from shoal._kernel.batch import Layout
from shoal._kernel.live_samples import NOT_BATCHED
from shoal._kernel.options import NO_STEP_LIMIT, Options
from shoal._kernel.partition import Partition
from shoal._kernel.placement import Resident, place
from shoal._kernel.scratch import Scratch, scratch_for
from shoal._passes.convention import Access, Convention, Placement
from shoal._passes.failures import Report
from shoal._runtime.libraries import Library
from shoal._runtime.operations import Resizing
from shoal._runtime.views import Shape, View, dense_strides

_STATUS = np.dtype(np.int8)
_MOST_DIRECT_SCRATCH = 2**24  # words


class Given(NamedTuple):
    """An array that the caller gave for a result."""

    array: Any
    view: View
    library: Library


class Result(NamedTuple):
    """`given` is its place among the caller's targets, if it is not to be allocated."""

    shape: Shape
    strides: Shape
    dtype: DType
    given: int | None


class Plan:
    """The operands are the arguments', the global arrays, the results, an active set's two, and
    scratch.

    Those in `staged` are on another device, and stand in the launch as contiguous copies. Those in
    `slices` hold only a partition's samples: the code is that of the whole run, and is given the
    address at which the whole array would start.
    """

    alignment = 1
    scratch: Scratch | None = None

    def __init__(
        self,
        specializations: Any,
        arguments: Arguments,
        targets: Sequence[Given | None],
        target_keys: Sequence[Any] | None,
        options: Options,
        report: Report,
    ) -> None:
        self._options, self._report = options, report
        self.names = [parameter.name for parameter, _, _ in arguments.sources]
        self.roles = [parameter.annotation.role for parameter, _, _ in arguments.sources]
        views = {at: x for at, x in enumerate(arguments.operands) if isinstance(x, View)}
        own = {at: batch.own_axes(arguments.sources[at][0], view) for at, view in views.items()}
        self.specialization: Any = specializations.find(arguments)
        self.function = specializations.function
        self.name, self.trace = self.specialization.name, self.specialization.contract
        self.first_output = len(self.roles) + len(self.trace.captured)
        self._place(arguments, views, targets)
        truncated = _truncated(arguments)
        self.truncated_arrays = [at for at in truncated if at in views]
        self.truncated_numbers = [at for at in truncated if at not in views]

        self._layouts = {at: self._layout(self.names[at], v, own[at]) for at, v in views.items()}
        given = self._match_targets(targets, target_keys)
        self._find_batch(options)
        self._check_live_samples(given)
        self.written = sorted(self.specialization.written)
        for at in self.written:
            self._check_written(at, views[at])
        self.results = self._results(targets, given)
        self.set_operand = self.first_output + len(self.results)
        self.staged = [at for at, view in views.items() if view.device is not self.device]
        self.is_partial = options.live is not None or self.count < self.partition.total
        self.reads = [*views, *arguments.states, *range(len(self.roles), self.first_output)]
        self.writes = [*range(self.first_output, self.set_operand), *self.written]
        if self.is_partial:  # what is skipped keeps its value
            self.reads += [self.set_operand] * (options.live is not None) + self.writes
        self._widen_slices()
        self.convention = self._convention(arguments)
        self._options = dataclasses.replace(options, over=None, stream=None)  # not to be kept alive

    def compile(self) -> None:
        """Get the code, and lay out the words of its launch."""
        math, schedule = self._options.math, self._options.schedule
        compiled = self.specialization.compiled(self.device, self.convention, math, schedule)
        self.executable, self.can_fail = compiled.executable, compiled.can_fail
        self.words: list[Any] = [*dataclasses.astuple(self.partition), 0, 0, NO_STEP_LIMIT, 0, 0]
        self.pointers: list[tuple[int, int]] = []
        self.numbers: list[tuple[int, int, int]] = []
        for at, param in enumerate(compiled.params, len(self.words)):
            if param.role == "pointer":
                self.pointers.append((at, param.operand))
            elif param.role == "scalar":
                self.numbers.append((at, param.operand, param.axis))
            self.words.append(self._constant_word(param))
        self._params = compiled.params
        placements = self.convention.placements
        self.shifts = [
            (at, self.slices[operand] * placements[operand].dtype.itemsize)
            for at, operand in self.pointers
            if self.slices.get(operand)
        ]
        if self.convention.indexed:
            self.pointers.append((HEADER.index(COUNT_AT), self.set_operand))
            self.pointers.append((HEADER.index(INDICES), self.set_operand + 1))
        self.scratch = scratch_for(self.name, self.executable, self.count, self.device)
        if self.scratch:
            operand = self.set_operand + 2 * self.convention.indexed
            self.pointers.append((len(HEADER) + self._params.index(SCRATCH), operand))
            self.writes = [*self.writes, operand]

    @property
    def is_direct(self) -> bool:
        """Whether a call is one launch on the arguments as they are, which it only reads."""
        needs_more = self.staged or self.written or self.trace.captured or self.trace.narrowings
        # A shortcut cannot make do with less scratch.
        is_dear = self.scratch is not None and self.scratch.words > _MOST_DIRECT_SCRATCH
        if is_dear or self.trace.pinned_numbers or self.truncated_arrays:
            return False
        return bool(self.count and self.home is self.device and not (needs_more or self.is_partial))

    def resizing(self, batched: Collection[int], length: int) -> Resizing:
        if self.count < self.partition.total:
            raise GraphError("it runs over a partition, whose range is fixed")
        factors, cuts_batch = [], False
        for at in set(batched) & self._layouts.keys():
            layout = self._layouts[at]
            if layout.batch and len(layout.batch) == len(self.shape) and self.shape[0] == length:
                cuts_batch = True
            elif at < len(self.roles) and self.roles[at] in (Role.TABLE, Role.ACCUMULATOR):
                if (at, 0) in self.trace.pinned_extents:
                    raise GraphError(f"it was compiled for the length of {self.names[at]!r}")
                if (extent := Param("extent", at, 0)) in self._params:
                    factors.append((len(HEADER) + self._params.index(extent), 1))
            else:
                raise GraphError("a batched array's first axis is not the first of its batch")
        if self.convention.indexed and cuts_batch and self.set_operand not in batched:
            raise GraphError(NOT_BATCHED)
        if not cuts_batch:
            return Resizing(factors, [])
        factors += [(HEADER.index(word), self.count // length) for word in (COUNT, TOTAL)]
        rows = [at for at in self.written if self.roles[at] is Role.ROW]
        return Resizing(factors, [*rows, *range(self.first_output, self.set_operand)])

    def is_elementwise(self, read: int, written: int) -> bool:
        """Whether two operands that start together give each sample the same elements."""
        a, b = self._layouts[read], self._layouts[written]
        sizes = {self.convention.placements[at].dtype.itemsize for at in (read, written)}
        is_whole = self.roles[read] in (Role.NUMBER, Role.ARRAY) and read not in self.trace.streamed
        is_loaded_first = is_whole and written >= self.first_output
        start_alike = self.slices.get(read, 0) == self.slices.get(written, 0)
        return is_loaded_first and len(sizes) == 1 and a[1:] == b[1:] and start_alike

    def _place(
        self, arguments: Arguments, views: dict[int, View], targets: Sequence[Given | None]
    ) -> None:
        residents = [Resident(t.view.device, t.library, True) for t in targets if t]
        for at, view in views.items():
            library = arguments.sources[at][1]
            assert library is not None
            residents.append(Resident(view.device, library, self.roles[at] in PER_SAMPLE))
        self.device, self.home, self.library = place(tuple(residents), self._options.target)

    def _find_batch(self, options: Options) -> None:
        layouts, part, n = self._layouts, options.partition, options.n
        self.slices: dict[int, int] = {}  # how many elements of the whole array come before each
        if part and part.count < part.total:
            is_flat = all(len(layout.batch) <= 1 for layout in layouts.values())
            for at, layout in layouts.items():
                if layout.batch == (part.count,) and (is_flat or at >= self.first_output):
                    self.slices[at] = part.offset * layout.strides[0]
        whole = [layout for at, layout in layouts.items() if at not in self.slices]
        if n is None and not any(layout.batch for layout in whole):
            n = options.live._size if options.live else part.total if part else None
        self.shape = batch.batch_shape(whole, n)
        if part and self.shape == (1,) and n is None:
            self.shape = (part.total,)
        self.partition = part or Partition.whole(math.prod(self.shape))
        self.count = self.partition.count
        if math.prod(self.shape) != self.partition.total:
            raise ArgumentValueError(
                f"The batch has shape {self.shape}, which does not fit {part}. Pass whole arrays, "
                f"or flat ones of just its {self.count:,} samples."
            )

    def _widen_slices(self) -> None:
        for at in self.slices:
            self._layouts[at] = self._layouts[at].widened(self.shape)

    def _check_live_samples(self, given: list[int | None]) -> None:
        if (over := self._options.live) is None:
            return
        if over._size != self.count:
            raise ArgumentValueError(
                f"The ActiveSet is of {over._size:,} samples, but the batch has shape {self.shape}."
            )
        if None in given:
            raise ArgumentValueError(
                f"With over=, {self.name} writes only the live samples' results, so it needs out= "
                "for each of them."
            )

    def _layout(self, name: str, view: View, own: int) -> Layout:
        strides = view.strides if view.device is self.device else dense_strides(view.shape)
        return Layout(name, view.shape, strides, own)

    def _match_targets(
        self, targets: Sequence[Given | None], keys: Sequence[Any] | None
    ) -> list[int | None]:
        outputs, names = self.trace.outputs, self.trace.output_names
        if not targets:
            return [None] * len(outputs)
        if keys is not None and (len(names) != len(outputs) or not set(keys) <= set(names)):
            raise ArgumentValueError(
                f"out has the keys {list(keys)}, but the kernel does not return a dict of those. "
                "Pass a tuple with one array for each result."
            )
        if keys is None and len(targets) != len(outputs):
            raise ArgumentValueError(
                f"out has {len(targets)} arrays, but {self.specialization.name} returns "
                f"{len(outputs)}. Pass a tuple with one for each, or None where it may be new."
            )
        places = dict(zip(keys, range(len(targets)), strict=True)) if keys is not None else {}
        order = range(len(outputs)) if keys is None else map(places.get, names)
        given = [None if at is None or targets[at] is None else at for at in order]
        for operand, (output, at) in enumerate(zip(outputs, given, strict=True), self.first_output):
            if at is not None and (target := targets[at]):
                self._layouts[operand] = self._layout("out", target.view, len(output.shape))
        return given

    def _check_written(self, at: int, view: View) -> None:
        name = self.names[at]
        batch.require_writable(name, view)
        rows = self.count if at in self.slices else self.partition.total
        if self.roles[at] is Role.ROW and math.prod(view.shape[:-1]) != rows:
            raise ArgumentValueError(
                f"The kernel writes to the shoal.Row {name!r}, so each sample needs a row of its "
                f"own: the shape must be {self.shape + view.shape[-1:]}, not {view.shape}."
            )
        is_atomic = category(view.dtype) != "b" and view.dtype.itemsize >= 4
        if self.roles[at] is Role.ACCUMULATOR and not is_atomic:
            raise ArgumentTypeError(
                f"The shoal.Accumulator {name!r} holds {view.dtype}. It needs a type of 32 bits or "
                "more, such as int64 or float64."
            )

    def _results(self, targets: Sequence[Given | None], given: list[int | None]) -> list[Result]:
        forms = [(output.shape, output.dtype) for output in self.trace.outputs]
        if self._report is Report.PER_SAMPLE:
            forms, given = [*forms, ((), _STATUS), ((), INT64)], [*given, None, None]
        results = []
        for operand, ((own, dtype), at) in enumerate(
            zip(forms, given, strict=True), self.first_output
        ):
            if at is None and self.count < self.partition.total:
                self.slices[operand] = self.partition.offset * math.prod(own)
            shape = ((self.count,) if operand in self.slices else self.shape) + own
            if at is not None and (target := targets[at]):
                check_target(target.view, shape, dtype)
                dtype = target.view.dtype
            else:
                self._layouts[operand] = Layout("", shape, dense_strides(shape), len(own))
            results.append(Result(shape, dense_strides(shape), dtype, at))
        return results

    def _convention(self, arguments: Arguments) -> Convention:
        dtypes: list[Any] = [
            getattr(x, "dtype", source[2])
            for x, source in zip(arguments.operands, arguments.sources, strict=True)
        ]
        dtypes += [INT64] * len(self.trace.captured) + [result.dtype for result in self.results]
        placements = []
        for at, dtype in enumerate(dtypes):
            layout, role = self._layouts.get(at), self.roles[at] if at < len(self.roles) else None
            if layout is None:
                is_number = role is not None and at not in arguments.states
                placements.append(Placement(Access.SCALAR if is_number else Access.SHARED, dtype))
            elif role in (Role.TABLE, Role.ACCUMULATOR, Role.ROW):
                is_shared = math.prod(self.shape) > 1 and not any(layout.strides_along(self.shape))
                access = Access.STRIDED if role is Role.ROW and not is_shared else Access.SHARED
                placements.append(Placement(access, dtype, (0,) * layout.own, layout.is_adjacent))
            else:
                placements.append(Placement(layout.access(self.shape), dtype, layout.own_shape))
        strided = [at for at, each in enumerate(placements) if each.access is Access.STRIDED]
        along = [self._layouts[at].strides_along(self.shape) for at in strided]
        self._extents, strides = batch.merged_axes(self.shape, along)
        self._batch_strides = dict(zip(strided, strides, strict=True))
        return Convention(
            tuple(placements),
            self.first_output,
            batch_rank=len(self._extents),
            report=self._report,
            limits_steps=self._options.max_steps is not None,
            shows_progress=self._options.progress,
            indexed=self._options.live is not None,
            counted=self._options.live is not None,
            integer_bits=self.specialization.integer_bits(arguments),
        )

    def _constant_word(self, param: Param) -> int:
        match param:
            case ("batch_extent", _, axis):
                return self._extents[axis]
            case ("batch_stride", operand, axis):
                return self._batch_strides[operand][axis]
            case ("extent", operand, axis):
                return self._layouts[operand].own_shape[axis]
            case ("stride", operand, axis):
                return self._layouts[operand].own_strides[axis]
        return 0


def _truncated(arguments: Arguments) -> list[int]:
    """The operands of floats that an `int` hint converts."""
    return [
        at
        for at, x in enumerate(arguments.operands)
        if arguments.sources[at][0].annotation.converts_to is int
        and (category(x.dtype) == "f" if isinstance(x, View) else isinstance(x, float))
    ]


def check_target(view: View, shape: Shape, dtype: DType) -> None:
    if view.shape != shape:
        raise ArgumentValueError(f"out has shape {view.shape}, but the result has shape {shape}.")
    if not can_cast_same_kind(dtype, view.dtype):
        raise ArgumentTypeError(
            f"out holds {view.dtype}, but the result is {dtype}, which would lose more than "
            f"precision in it. Pass an array of {dtype}, or convert in the kernel."
        )
    batch.require_writable("out", view)
