"""Plans and runs a reduction or a scan."""

import dataclasses
import functools
import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from shoal._errors import ArgumentTypeError, ArgumentValueError, AxisError, GraphError
from shoal._ir.fold import FoldKind
from shoal._ir.program import COUNT, Param
from shoal._kernel.live_samples import NOT_BATCHED, capacity_of, words_of
from shoal._kernel.recent import Recent
from shoal._kernel.submission import Submission, submission_for
from shoal._primitives.addressing import INIT, LENGTH, ROWS, SET, SOURCE, TARGET, Strides, walks
from shoal._primitives.algebra import Algebra
from shoal._primitives.reducing import COVERED, ROOM, ReduceOrScan
from shoal._primitives.sequences import LaunchSequence
from shoal._primitives.stages import SEGMENTS, SPAN
from shoal._runtime.bridges import VIEWS, Given, given
from shoal._runtime.devices import backend_of
from shoal._runtime.threading_state import this_thread
from shoal._runtime.views import Shape, View, form_of

_plans: Recent[LaunchSequence] = Recent(1024)


def fold(
    algebra: Algebra,
    kind: FoldKind,
    x: Given,
    init: View | list[Any] | None,
    axis: Any,
    out: Any,
    over: Any,
) -> Any:
    """Run a reduction or a scan. `init` is a view, the numbers of a state, or None for none."""
    source, name = x.view, algebra.name
    is_scan = kind is not FoldKind.REDUCE
    axis = tuple(axis) if isinstance(axis, list) else axis
    listed = axis if isinstance(axis, tuple) else () if axis is None else (axis,)
    if not all(isinstance(each, int | np.integer) for each in listed):
        raise ArgumentTypeError(f"axis must be an integer or None, not {axis!r}.")
    axes, length, shape = _shapes(name, source.shape, algebra.shape, axis, is_scan)
    if init is None and not length:
        raise ArgumentValueError(
            f"{name} has no value for no elements: x has shape {source.shape}."
        )

    target = None if out is None else given(out, "out")
    words = None if over is None else _set_for(words_of(over), length, is_scan, target)
    others = [Given(v, v, VIEWS) for v in (init, words) if isinstance(v, View)]
    call = submission_for([x, target] if target else [x], others, words.device if words else None)
    result = call.output(shape, algebra.result, target, is_partial=words is not None and is_scan)
    is_in_place = (
        is_scan and form_of(source) == form_of(result) and source.pointer == result.pointer
    )
    source = call.input(source, target is not None and not is_in_place and source.overlaps(result))
    if isinstance(init, View):
        init = call.input(init, init.overlaps(result))

    held = form_of(init) if isinstance(init, View) else init is not None
    key: tuple[Any, ...] = (
        algebra,
        kind,
        axes,
        call.device,
        form_of(source),
        form_of(result),
        held,
        words is None,
    )
    key += (this_thread.recorder is None,)
    if (plan := _plans.get(key)) is None:
        _plans.put(key, plan := _plan(algebra, kind, axes, call, source, result, init, bool(words)))
    return plan.run(call, [source, result, init, words], init if isinstance(init, list) else ())


@functools.lru_cache(maxsize=1024, typed=True)
def _shapes(
    name: str, shape: Shape, element: Shape, axis: Any, is_scan: bool
) -> tuple[Shape, int, Shape]:
    """The axes that are folded, how many elements lie along them, and the result's shape."""
    axes = _axes(axis, len(shape) - len(element), name)
    length = math.prod(shape[at] for at in axes)
    if is_scan:
        return axes, length, (length, *element) if axis is None else shape
    return axes, length, tuple(n for at, n in enumerate(shape) if at not in axes)


def _axes(axis: Any, rank: int, name: str) -> Shape:
    if axis is None:
        return tuple(range(rank))
    if isinstance(axis, tuple) and name not in ("sum", "mean", "min", "max", "any", "all"):
        raise ArgumentTypeError(f"{name} takes one axis, or None for all, not {axis}.")
    try:
        return tuple(sorted(normalize_axis_tuple(axis, rank)))
    except (ValueError, OverflowError) as error:
        raise AxisError(f"{name} cannot use axis={axis}: {error}.") from None


def _set_for(words: View, length: int, is_scan: bool, target: Given | None) -> View:
    if capacity_of(words) != length:
        raise ArgumentValueError(
            f"The ActiveSet is of {capacity_of(words):,} samples, but there are {length:,} "
            "along the axis. Name the samples' axis with axis=."
        )
    if is_scan and target is None:
        raise ArgumentValueError("A scan with over= writes only some entries, so it needs out=.")
    return words


def _plan(
    algebra: Algebra,
    kind: FoldKind,
    axes: Shape,
    call: Submission,
    source: View,
    result: View,
    init: View | list[Any] | None,
    is_over_set: bool,
) -> LaunchSequence:
    rank, is_scan = len(source.shape) - len(algebra.shape), kind is not FoldKind.REDUCE
    kept = tuple(at for at in range(rank) if at not in axes)

    def parted(sizes: Shape) -> tuple[Shape, Shape, Shape]:
        return tuple(sizes[at] for at in kept), tuple(sizes[at] for at in axes), sizes[rank:]

    if is_scan:
        written = parted(result.reshaped(source.shape).strides)
    else:
        written = result.strides[: len(kept)], (0,) * len(axes), result.strides[len(kept) :]
    arrays = {
        SOURCE: Strides(source.dtype, *parted(source.strides)),
        TARGET: Strides(result.dtype, *written),
    }
    if isinstance(init, View):
        steps = init.like(np.broadcast_to(init.as_numpy(), algebra.shape)).strides
        arrays[INIT] = Strides(init.dtype, (0,) * len(kept), (0,) * len(axes), steps)
    (reading, writing, *held), words = walks(*parted(source.shape), arrays)
    rows, length = words[ROWS], words[LENGTH]
    is_recorded = this_thread.recorder is not None  # and so may be resized to nothing
    start, may_be_empty = held[0] if held else bool(init), is_over_set or is_recorded
    code = ReduceOrScan(algebra, reading, writing, start, is_over_set, kind, may_be_empty)

    cut = _Cut(source.shape, axes, is_scan, is_over_set)
    plan = LaunchSequence(algebra.name, call.device, cut)
    if is_scan and not length:
        return plan  # empty rows need no launch
    if backend_of(call.device).compiler.prefers_rows(rows, length, reading.is_unit[0]):
        plan.add(dataclasses.replace(code, by_rows=True), rows, words)
    elif is_scan:
        plan.add_scan(code, rows, length, words)
    else:
        add_levels(plan, code, rows, length, words)
    return plan


def add_levels(
    plan: LaunchSequence, code: ReduceOrScan, rows: int, length: int, words: dict[Param, int]
) -> None:
    covered = 1
    while True:
        span = plan.tiling(code, rows, length).span
        segments = max(1, -(-length // span))
        sizes = {SPAN: span, SEGMENTS: segments, COVERED: covered, ROOM: length}
        plan.add(dataclasses.replace(code, is_last=segments == 1), rows * segments, words | sizes)
        if segments == 1:
            return
        plan.reserve(rows * segments * len(code.types))
        code = dataclasses.replace(code, level=code.level + 1)
        length, covered = segments, covered * span


@dataclasses.dataclass
class _Cut:
    """The rule by which a fold's words change when a graph cuts the first axis of its input."""

    shape: Shape
    axes: Shape
    is_scan: bool
    is_over_set: bool

    def __call__(
        self, batched: Collection[int], words: Mapping[Param, int]
    ) -> tuple[dict[Param, int], list[int]]:
        if SET in batched or LENGTH not in words:
            return {}, []
        if self.is_over_set and 0 in self.axes:
            raise GraphError(NOT_BATCHED)
        if SOURCE not in batched:
            raise GraphError("its result is batched, but its input is not")
        if 0 not in self.axes:
            return {COUNT: words[COUNT] // self.shape[0]}, [TARGET]
        if self.is_scan and len(self.axes) > 1:
            raise GraphError("it flattens a batched array. Give it an axis")
        return {LENGTH: words[LENGTH] // self.shape[0]}, [TARGET] if self.is_scan else []
