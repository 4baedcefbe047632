"""Everything about a call that does not depend on its numbers or on where its arrays start."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from shoal._errors import ArgumentTypeError, ArgumentValueError
from shoal._ir.annotations import PER_SAMPLE, Role
from shoal._ir.program import Param
from shoal._ir.types import INT64, DType, category
from shoal._kernel.binding import batch
from shoal._kernel.binding.arguments import Arguments
from shoal._kernel.binding.batch import Layout, check_target
from shoal._kernel.code import CodeSource
from shoal._kernel.live_samples import capacity_of
from shoal._kernel.options import Options
from shoal._kernel.partition import Partition
from shoal._kernel.placement import Destination, Resident, place
from shoal._passes.convention import Access, Convention, Placement
from shoal._passes.failures import Report
from shoal._runtime.bridges import Given
from shoal._runtime.views import Shape, View, dense_strides

_STATUS = np.dtype(np.int8)


class Result(NamedTuple):
    """The form of a result. `given` is its place in `out=`, if it is not to be allocated."""

    shape: Shape
    dtype: DType
    given: int | None


class Plan:
    """What a call's arguments decide: where it runs, its batch, its results and its convention.

    The operands are the arguments', the global arrays, the results, an active set's two, and
    scratch. Those in `staged` are on another device, and stand in the launch as contiguous copies.
    Those in `slices` hold only a partition's samples: the code is that of the whole run, and is
    given the address at which the whole array would start. `forms` has the shape and the type of
    each operand for which the code has fixed them.
    """

    def __init__(
        self,
        source: CodeSource,
        arguments: Arguments,
        targets: Sequence[Given | None],
        target_keys: Sequence[Any] | None,
        options: Options,
        report: Report,
    ) -> None:
        self.report = report
        self.capacity = capacity_of(options.live) if options.live else None  # of an active set
        self.names = [parameter.name for parameter, _, _ in arguments.sources]
        self.roles = [parameter.annotation.role for parameter, _, _ in arguments.sources]
        views = {at: x for at, x in enumerate(arguments.operands) if isinstance(x, View)}
        own = {at: batch.own_axes(arguments.sources[at][0], view) for at, view in views.items()}
        self.specialization = source.find(arguments)
        self.name, self.contract = self.specialization.name, self.specialization.contract
        self.first_output = len(self.roles) + len(self.contract.captured)
        self.destination = self._destination(arguments, views, targets, options)
        self.device, self.home, self.library = self.destination
        truncated = _truncated(arguments)
        self.truncated_arrays = [at for at in truncated if at in views]
        self.truncated_numbers = [at for at in truncated if at not in views]

        self.layouts = {at: self._layout(self.names[at], v, own[at]) for at, v in views.items()}
        given = self._match_targets(targets, target_keys)
        self._find_batch(options)
        self.specialization.require_runnable(self.device, self.partition)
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
        for at in self.slices:
            self.layouts[at] = self.layouts[at].widened(self.shape)
        self.forms = {at: self._form(at, t) for at, t in self.specialization.fixed_types.items()}
        self.convention = self._convention(arguments, options)

    def word_for(self, param: Param) -> int:
        """The value of a word that is neither an address nor a number among the operands."""
        match param:
            case ("batch_extent", _, axis):
                return self._extents[axis]
            case ("batch_stride", operand, axis):
                return self._batch_strides[operand][axis]
            case ("extent", operand, axis):
                return self.layouts[operand].own_shape[axis]
            case ("stride", operand, axis):
                return self.layouts[operand].own_strides[axis]
        return 0

    def is_per_sample(self, at: int) -> bool:
        return at >= self.first_output or (at < len(self.roles) and self.roles[at] in PER_SAMPLE)

    def written_views(
        self, operands: list[Any], targets: Sequence[Given | None]
    ) -> dict[int, View]:
        """The caller's arrays that a call writes, by operand. They may not overlap."""
        written = {at: operands[at] for at in self.written}
        for at, result in enumerate(self.results, self.first_output):
            if result.given is not None and (target := targets[result.given]):
                written[at] = target.view
        for (a, first), (b, second) in itertools.combinations(written.items(), 2):
            if first.overlaps(second):
                names = [self.names[at] if at < self.first_output else "out" for at in (a, b)]
                raise ArgumentValueError(
                    f"The kernel writes to both {names[0]!r} and {names[1]!r}, which share memory. "
                    "Give each its own."
                )
        return written

    def is_elementwise(self, read: int, written: int) -> bool:
        """Whether two operands that start together give each sample the same elements."""
        a, b = self.layouts[read], self.layouts[written]
        sizes = {self.convention.placements[at].dtype.itemsize for at in (read, written)}
        is_whole = (
            self.roles[read] in (Role.NUMBER, Role.ARRAY) and read not in self.contract.streamed
        )
        is_loaded_first = is_whole and written >= self.first_output
        start_alike = self.slices.get(read, 0) == self.slices.get(written, 0)
        return is_loaded_first and len(sizes) == 1 and a[1:] == b[1:] and start_alike

    def _destination(
        self,
        arguments: Arguments,
        views: dict[int, View],
        targets: Sequence[Given | None],
        options: Options,
    ) -> Destination:
        residents = [Resident(t.view.device, t.library, True) for t in targets if t]
        for at, view in views.items():
            library = arguments.sources[at][1]
            assert library is not None
            residents.append(Resident(view.device, library, self.roles[at] in PER_SAMPLE))
        return place(tuple(residents), options.target)

    def _find_batch(self, options: Options) -> None:
        layouts, part, n = self.layouts, options.partition, options.n
        self.slices: dict[int, int] = {}  # how many elements of the whole array come before each
        if part and part.count < part.total:
            is_flat = all(len(layout.batch) <= 1 for layout in layouts.values())
            for at, layout in layouts.items():
                if layout.batch == (part.count,) and (is_flat or at >= self.first_output):
                    self.slices[at] = part.offset * layout.strides[0]
        whole = [layout for at, layout in layouts.items() if at not in self.slices]
        if n is None and not any(layout.batch for layout in whole):
            n = self.capacity if options.live else part.total if part else None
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

    def _check_live_samples(self, given: list[int | None]) -> None:
        if self.capacity is None:
            return
        if self.capacity != self.count:
            raise ArgumentValueError(
                f"The ActiveSet is of {self.capacity:,} samples, but the batch has shape "
                f"{self.shape}."
            )
        if None in given:
            raise ArgumentValueError(
                f"With over=, {self.name} writes only the live samples' results, so it needs out= "
                "for each of them."
            )

    def _layout(self, name: str, view: View, own: int) -> Layout:
        is_as_given = view.device is self.device and not self.specialization.fixed_types
        return Layout(
            name, view.shape, view.strides if is_as_given else dense_strides(view.shape), own
        )

    def _form(self, at: int, dtype: DType) -> tuple[Shape, DType]:
        """An array that all samples share is spread over them, or over a partition's alone."""
        layout = self.layouts.get(at)
        own = layout.own_shape if layout else ()
        if not self.is_per_sample(at):
            return own, dtype
        if self.count < self.partition.total and (not layout or math.prod(layout.batch) == 1):
            self.slices[at] = self.partition.offset * math.prod(own)
        return ((self.count,) if at in self.slices else self.shape) + own, dtype

    def _match_targets(
        self, targets: Sequence[Given | None], keys: Sequence[Any] | None
    ) -> list[int | None]:
        outputs, names = self.contract.outputs, self.contract.output_names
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
                self.layouts[operand] = self._layout("out", target.view, len(output.shape))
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
        forms = [(output.shape, output.dtype) for output in self.contract.outputs]
        if self.report is Report.PER_SAMPLE:
            forms, given = [*forms, ((), _STATUS), ((), INT64)], [*given, None, None]
        elif self.report is Report.WITH_STEPS:
            forms, given = [*forms, ((), np.dtype(np.int32))], [*given, None]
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
                self.layouts[operand] = Layout("", shape, dense_strides(shape), len(own))
            results.append(Result(shape, dtype, at))
        return results

    def _convention(self, arguments: Arguments, options: Options) -> Convention:
        dtypes: list[Any] = [
            getattr(x, "dtype", source[2])
            for x, source in zip(arguments.operands, arguments.sources, strict=True)
        ]
        dtypes += [INT64] * len(self.contract.captured) + [result.dtype for result in self.results]
        placements = []
        for at, dtype in enumerate(dtypes):
            layout, role = self.layouts.get(at), self.roles[at] if at < len(self.roles) else None
            if at in self.forms:
                placements.append(Placement(Access.DENSE, self.forms[at][1]))
            elif layout is None:
                is_number = role is not None and at not in arguments.states
                placements.append(Placement(Access.SCALAR if is_number else Access.SHARED, dtype))
            elif role in (Role.TABLE, Role.ACCUMULATOR, Role.ROW):
                is_shared = math.prod(self.shape) > 1 and not any(layout.strides_along(self.shape))
                access = Access.STRIDED if role is Role.ROW and not is_shared else Access.SHARED
                placements.append(Placement(access, dtype, (0,) * layout.own, layout.is_adjacent))
            else:
                placements.append(Placement(layout.access(self.shape), dtype, layout.own_shape))
        strided = [at for at, each in enumerate(placements) if each.access is Access.STRIDED]
        along = [self.layouts[at].strides_along(self.shape) for at in strided]
        self._extents, strides = batch.merged_axes(self.shape, along)
        self._batch_strides = dict(zip(strided, strides, strict=True))
        return Convention(
            tuple(placements),
            self.first_output,
            batch_rank=len(self._extents),
            report=self.report,
            limits_steps=options.max_steps is not None,
            shows_progress=options.progress,
            indexed=options.live is not None,
            counted=options.live is not None,
            integer_bits=self.specialization.integer_bits(arguments),
        )


def _truncated(arguments: Arguments) -> list[int]:
    """The operands of floats that an `int` hint converts."""
    return [
        at
        for at, x in enumerate(arguments.operands)
        if arguments.sources[at][0].annotation.converts_to is int
        and (category(x.dtype) == "f" if isinstance(x, View) else isinstance(x, float))
    ]
