"""Everything about a call that does not depend on its numbers or on where its arrays start."""

import dataclasses
import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from shoal._errors import ArgumentTypeError, ArgumentValueError, GraphError
from shoal._ir.annotations import Role
from shoal._ir.program import COUNT, COUNT_AT, HEADER, INDICES, TOTAL, Param
from shoal._ir.types import INT64, DType, can_cast_same_kind, category
from shoal._kernel import batch
from shoal._kernel.arguments import Arguments
from shoal._kernel.batch import Layout
from shoal._kernel.options import Options
from shoal._kernel.placement import Resident, place
from shoal._kernel.specialization import PER_SAMPLE, Specialization, Specializations
from shoal._passes.convention import Access, Convention, Placement
from shoal._passes.failures import Report
from shoal._runtime.libraries import Library
from shoal._runtime.operations import Resizing
from shoal._runtime.views import Shape, View, dense_strides

_STATUS = np.dtype(np.int8)


class Target(NamedTuple):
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
    """The operands are the arguments', the global arrays, the results, and an active set's two.

    Those in `staged` are on another device, and stand in the launch as contiguous copies.
    """

    alignment = 1

    def __init__(
        self,
        specializations: Specializations,
        arguments: Arguments,
        targets: Sequence[Target | None],
        target_keys: Sequence[Any] | None,
        options: Options,
        report: Report,
    ) -> None:
        self._options, self._report = options, report
        self.names = [parameter.name for parameter, _, _ in arguments.sources]
        self.roles = [parameter.annotation.role for parameter, _, _ in arguments.sources]
        views = {at: x for at, x in enumerate(arguments.operands) if isinstance(x, View)}
        own = {at: batch.own_axes(arguments.sources[at][0], view) for at, view in views.items()}
        self.specialization: Specialization = specializations.find(arguments)
        self.name, self.trace = self.specialization.name, self.specialization.trace
        self.first_output = len(self.roles) + len(self.trace.captured)
        self._place(arguments, views, targets)

        self._layouts = {at: self._layout(self.names[at], v, own[at]) for at, v in views.items()}
        given = self._match_targets(targets, target_keys)
        self.shape = batch.batch_shape(list(self._layouts.values()), self._asked_size(options))
        self.count = math.prod(self.shape)
        self._check_selection(given)
        self.written = sorted(self.specialization.written)
        for at in self.written:
            self._check_written(at, views[at])
        self.results = self._results(targets, given)
        self.set_operand = self.first_output + len(self.results)
        self.staged = [at for at, view in views.items() if view.device is not self.device]
        self.convention = self._convention(arguments)
        self._options = dataclasses.replace(options, over=None, stream=None)  # not to be kept alive

    def compile(self) -> None:
        """Get the code, and lay out the words of its launch."""
        math, schedule = self._options.math, self._options.schedule
        compiled = self.specialization.compiled(self.device, self.convention, math, schedule)
        self.executable, self.can_fail = compiled.executable, compiled.can_fail
        self.words: list[Any] = [0, self.count, self.count, 0, 0, 0, 0, 0]
        self.pointers: list[tuple[int, int]] = []
        self.numbers: list[tuple[int, int, int]] = []
        for at, param in enumerate(compiled.params, len(self.words)):
            if param.role == "pointer":
                self.pointers.append((at, param.operand))
            elif param.role == "scalar":
                self.numbers.append((at, param.operand, param.axis))
            self.words.append(self._constant_word(param))
        self._params = compiled.params
        if self.convention.indexed:
            self.pointers.append((HEADER.index(COUNT_AT), self.set_operand))
            self.pointers.append((HEADER.index(INDICES), self.set_operand + 1))

    def resizing(self, batched: Collection[int], length: int) -> Resizing:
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
            raise GraphError("its ActiveSet is not in batched=. Make it first, and list it there")
        if not cuts_batch:
            return Resizing(factors, [])
        factors += [(HEADER.index(word), self.count // length) for word in (COUNT, TOTAL)]
        rows = [at for at in self.written if self.roles[at] is Role.ROW]
        return Resizing(factors, [*rows, *range(self.first_output, self.set_operand)])

    def is_elementwise(self, read: int, written: int) -> bool:
        """Whether two operands that start together give each sample the same elements."""
        a, b = self._layouts[read], self._layouts[written]
        sizes = {self.convention.placements[at].dtype.itemsize for at in (read, written)}
        is_loaded_first = (
            self.roles[read] in (Role.NUMBER, Role.ARRAY) and written >= self.first_output
        )
        return is_loaded_first and len(sizes) == 1 and a[1:] == b[1:]

    def _place(
        self, arguments: Arguments, views: dict[int, View], targets: Sequence[Target | None]
    ) -> None:
        residents = [Resident(t.view.device, t.library, True) for t in targets if t]
        for at, view in views.items():
            library = arguments.sources[at][1]
            assert library is not None
            residents.append(Resident(view.device, library, self.roles[at] in PER_SAMPLE))
        self.device, self.home, self.library = place(tuple(residents), self._options.target)

    def _asked_size(self, options: Options) -> int | None:
        is_implied = options.over is not None and not any(x.batch for x in self._layouts.values())
        return options.over._size if options.over and is_implied else options.n

    def _check_selection(self, given: list[int | None]) -> None:
        if (over := self._options.over) is None:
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
        self, targets: Sequence[Target | None], keys: Sequence[Any] | None
    ) -> list[int | None]:
        outputs, names = self.trace.function.outputs, self.trace.output_names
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
        if self.roles[at] is Role.ROW and math.prod(view.shape[:-1]) != self.count:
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

    def _results(self, targets: Sequence[Target | None], given: list[int | None]) -> list[Result]:
        forms = [(output.shape, output.dtype) for output in self.trace.function.outputs]
        if self._report is Report.PER_SAMPLE:
            forms, given = [*forms, ((), _STATUS), ((), INT64)], [*given, None, None]
        results = []
        for operand, ((own, dtype), at) in enumerate(
            zip(forms, given, strict=True), self.first_output
        ):
            shape = self.shape + own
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
            if layout is None or role in (Role.TABLE, Role.ACCUMULATOR):
                is_number = layout is None and role is not None and at not in arguments.states
                placements.append(Placement(Access.SCALAR if is_number else Access.SHARED, dtype))
            elif role is Role.ROW:
                placements.append(Placement(Access.STRIDED, dtype))  # its length is not compiled in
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
            indexed=self._options.over is not None,
            counted=self._options.over is not None,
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


def check_target(view: View, shape: Shape, dtype: DType) -> None:
    if view.shape != shape:
        raise ArgumentValueError(f"out has shape {view.shape}, but the result has shape {shape}.")
    if not can_cast_same_kind(dtype, view.dtype):
        raise ArgumentTypeError(
            f"out holds {view.dtype}, but the result is {dtype}, which would lose more than "
            f"precision in it. Pass an array of {dtype}, or convert in the kernel."
        )
    batch.require_writable("out", view)
