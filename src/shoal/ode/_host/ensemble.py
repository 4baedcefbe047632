"""Binds the caller's arrays to the samples of a solve, and chooses its precision."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from shoal._array.creation import asarray
from shoal._errors import ArgumentValueError, warn_of_accuracy
from shoal._gradients import batches
from shoal._ir.annotations import MAX_ARRAY_SIZE, PER_SAMPLE, Annotation, Role, Vec
from shoal._ir.types import FLOAT32, FLOAT64, category
from shoal._kernel.binding import batch
from shoal._kernel.binding.hints import NUMBER, STATIC
from shoal._kernel.binding.reading import Reading
from shoal._kernel.binding.signature import Parameter
from shoal._kernel.options import NO_STEP_LIMIT, Options
from shoal._kernel.submission import submission_for
from shoal._runtime.allocation import uploaded
from shoal._runtime.bridges import Given, given, is_transformed
from shoal._runtime.threading_state import note_read_on_host, this_thread, unobserved
from shoal._runtime.transcript import Origin
from shoal._runtime.views import View
from shoal.ode._host import precision
from shoal.ode._host.requests import (
    Input,
    checked_dtype,
    padded,
    require_within,
)
from shoal.ode._host.solver import Kept, Layout
from shoal.ode._sample.setup import Callbacks, Setup, in_width

ROW, TABLE = Annotation(Role.ROW), Annotation(Role.TABLE)
_PLAIN = (int, float, np.generic, list, tuple, range, np.ndarray)


class Ensemble:
    """The samples of one solve. It computes in `real`, which may be wider than its `result`.

    `count` is the number of times in `t_eval`, or None. `xp` is the namespace of a framework that
    must see the solve, or else None, and then there is a `submission`.
    """

    def __init__(
        self,
        request: Any,
        callbacks: Callbacks,
        args: Reading,
        accuracy: precision.Accuracy,
        options: dict[str, Any],
        is_noted: bool,
        seed: Any = None,
    ) -> None:
        """`is_noted` is as in `Dispatcher.run`, for values that start with `t_span` and `args`."""
        t_span, y0, self._reading = request.t_span, request.y0, args
        self.options, self._is_noted = Options().updated(options), is_noted
        self._has_own_ends, self._callbacks = type(t_span) in (tuple, list), callbacks
        note_read_on_host(None if self._has_own_ends else t_span)
        if self.options.over is not None:
            raise ArgumentValueError("A solver makes new results, so it takes no over=.")
        try:
            t0, t1 = t_span
        except (TypeError, ValueError):
            t0 = t1 = None
        if t0 is None or t1 is None:
            raise ArgumentValueError("t_span is a pair (t0, t1), each a number or one per sample.")
        if type(y0) in (tuple, list) and any(map(is_transformed, y0)):
            y0 = batches.namespace(y0).stacked(y0)
        values = [t0, t1, y0, request.t_eval, request.tstops, seed, *args.values]
        # Where a framework must see the solve, its arrays may have no memory to look at.
        self.xp = batches.namespace(values) if any(map(is_transformed, values)) else None
        state = self._given(y0, "y0").view
        if not state.shape or not state.shape[-1]:
            raise ArgumentValueError(
                "y0 needs a last axis with the state's components, as in [1.0]."
            )
        if state.shape[-1] > MAX_ARRAY_SIZE:
            raise ArgumentValueError(
                f"y0 has shape {state.shape}, and its last axis is one sample's state, of at most "
                f"{MAX_ARRAY_SIZE:,} components. Put the samples first: y0[:, None] or y0.T."
            )
        self.size, pairs = state.shape[-1], zip(args.parameters, args.values, strict=True)
        self._args: list[Input] = [(p.name, p.annotation, value) for p, value in pairs]
        self._ends: list[Input] = [("t0", NUMBER, t0), ("t1", NUMBER, t1)]
        self._y0: Input = "y0", Vec[self.size], y0  # type: ignore[misc]
        self._t_eval = self._times(request.t_eval, "t_eval")
        self._tstops = self._times(request.tstops, "tstops")
        own = [each for each in (self._t_eval, self._tstops) if each[1] == ROW]
        self._bind([*self._ends, self._y0, *own, *self._args])
        self.is_complex = state.dtype.kind == "c"
        is_seen = self._t_eval[1] == TABLE and not is_transformed(request.t_eval)
        times = None if request.t_eval is None or not is_seen else _sorted_times(request.t_eval)
        forced = checked_dtype(request.dtype)
        # Times that are equal in the type `grain` are meant to be the same.
        usual = FLOAT32 if 0 < max(self._widths.values(), default=0) <= 4 else FLOAT64
        self.real = self.grain = self.result = usual if forced is None else forced
        self.length = 0.0  # of the longest span, if that is known and the results are float32
        if self.result == FLOAT32:
            self._choose_precision(accuracy, times, forced is not None)
        if times is not None:
            require_within([t0, t1], times, self.grain)
        self._shared_times = None if times is None else times.astype(self.real)
        self.setup, self.count = self._made_setup(), self._count(self._t_eval)

    def setting(self, name: str, value: Any) -> Input:
        """None, one number, or one for each component, which all samples share."""
        if value is None:
            return name, NUMBER, None
        with np.errstate(over="ignore"):
            array = np.asarray(value, self.real)
        if not array.shape:
            return name, NUMBER, array[()]
        if array.shape != (self.size,):
            raise ArgumentValueError(
                f"{name} must be one number, or one for each of the {self.size} components, but it "
                f"has shape {array.shape}. All samples share it."
            )
        return name, Annotation(Role.ARRAY, array.shape), self._constant(array)

    def t(self) -> Any:
        """The result's `t`. Times that only the kernel has seen are the caller's own array."""
        t = self._t_eval[2] if self._shared_times is None else self._shared_times
        if self._shared_times is not None or isinstance(t, list):
            t = np.array(t, self.result)
            if (transcript := this_thread.transcript) is not None:
                transcript.constants.append(t)
        return t

    def layout(self, kept: Kept, counts: int) -> Layout:
        structures = tuple(p.structure for p in self._reading.parameters)
        return Layout(kept, counts, tuple(map(self._conversion, self._args)), structures)

    def begin_submission(self) -> None:
        # The workers' device need not exist here.
        device = self.options.target if self.options.executor is None else None
        self.submission = submission_for(self._arrays, self._tables, device, self.options.stream)

    def inputs(
        self, problem: Any, settings: list[Input], layout: Layout, rows: Sequence[Any] = (None,) * 3
    ) -> list[Input]:
        """The arguments of a solver's kernel. `rows` are those of a `Timetable`."""
        is_wider = 0 < max(self._widths.values(), default=0) < self.real.itemsize
        t_eval, max_steps = self._t_eval, self.options.max_steps
        if self._shared_times is not None:
            t_eval = "t_eval", TABLE, self._constant(self._shared_times)
        if rows[0] is None and layout.kept is not Kept.AS_RESULT:
            t_eval = "t_eval", TABLE, None
        name, annotation, stops = self._tstops
        inputs: list[Input] = [
            ("problem", STATIC, problem),
            ("setup", STATIC, self.setup),
            ("layout", STATIC, layout),
            # The widest array sets the type of a kernel's Python floats.
            ("width", NUMBER, self._constant(np.zeros((), self.real)) if is_wider else None),
            *self._ends,
            self._y0,
            t_eval,
            (name, annotation, self._converted(stops) if self._count(self._tstops) else None),
            *((name, ROW, row) for name, row in zip(("y", "ends", "pieces"), rows, strict=True)),
            ("max_steps", NUMBER, NO_STEP_LIMIT if max_steps is None else max_steps),
            *settings,
            *self._args,
        ]
        return [
            (name, a, self._converted(x) if a.role in PER_SAMPLE else x) for name, a, x in inputs
        ]

    def origins(self, given: Mapping[str, Origin]) -> dict[str, Origin]:
        """Of the numbers that may change with no change to the precision or to a check."""
        if not self._is_noted:
            return {}
        is_single, origins = self.result == FLOAT32, dict(given)
        if is_single or self._shared_times is not None or not self._has_own_ends:
            origins = {name: each for name, each in given.items() if name not in ("t0", "t1")}
        for (name, _, value), path in zip(self._args, self._reading.paths, strict=True):
            origin = Origin((1, *path))
            if is_single and isinstance(value, float | complex):
                origin = origin.within(*precision.single_range(value.real))
            origins[name] = origin
        return origins

    def _given(self, value: Any, name: str) -> Given:
        return given(value if self.xp is None else self.xp.stand_in(value), name)

    def _bind(self, inputs: Sequence[Input]) -> None:
        arrays, tables, layouts = [], [], []
        self._views: dict[str, View] = {}
        self._widths: dict[str, int] = {}  # in bytes, of the float arrays
        for name, annotation, value in inputs:
            if annotation.role in (Role.STATIC, Role.RNG) or value is None:
                continue
            array = self._given(value, name)
            if annotation.role not in PER_SAMPLE:
                tables.append(array)
                continue
            self._views[name] = view = array.view
            own = batch.own_axes(Parameter(name, annotation, False), view)
            layouts.append(batch.Layout(name, view.shape, view.strides, own))
            arrays.append(array)
            if category(view.dtype) in "fc" and not isinstance(
                value, list | tuple | float | complex | np.generic
            ):
                self._widths[name] = view.dtype.itemsize // (1 + (view.dtype.kind == "c"))
        self.shape = batch.batch_shape(layouts, self.options.n)
        self._arrays, self._tables = arrays, tables
        if self.xp is None:
            self.begin_submission()

    def _times(self, value: Any, name: str) -> Input:
        """Times that all samples share are a table, and each sample's own a row."""
        if value is None:
            return name, TABLE, None
        value = padded(value)
        view = self._given(value, name).view
        if not view.shape or category(view.dtype) not in "iuf":
            raise ArgumentValueError(
                f"{name} is one list of times that all samples share, or has a last axis for each "
                "sample's own."
            )
        return name, ROW if len(view.shape) > 1 else TABLE, value

    def _count(self, times: Input) -> int | None:
        name, _, value = times
        return None if value is None else self._given(value, name).view.shape[-1]

    def _constant(self, array: np.ndarray[Any, Any]) -> Any:
        """An array of the solver's own. A graph or a warm call needs it on the device."""
        if self.xp is not None:
            return array
        submission, transcript = self.submission, this_thread.transcript
        is_kept = transcript and submission.home is submission.device and not self.options.executor
        if not (is_kept or this_thread.recorder):
            return array
        view = unobserved(uploaded, array.copy(), submission.device)
        if transcript is not None:
            transcript.kept.append(view)
        return view

    def _converted(self, value: Any) -> Any:
        """A list of floats takes the type of the arrays beside it."""
        if not isinstance(value, list | tuple | range):
            return value
        note_read_on_host(value)
        array = np.asarray(value)
        types = {"f": self.real, "c": in_width(self.real, is_complex=True)}
        return self._constant(array.astype(types.get(array.dtype.kind, array.dtype)))

    def _choose_precision(self, accuracy: precision.Accuracy, times: Any, is_forced: bool) -> None:
        """Compute in float64 what float32 would get wrong, unless the caller has chosen."""
        ends = [(value, self._views[name]) for name, _, value in self._ends]
        known = [
            view.as_numpy() if isinstance(value, _PLAIN) and view.dtype.kind in "biuf" else None
            for value, view in ends
        ]
        note_read_on_host(*(value for value, _ in ends if isinstance(value, _PLAIN)))
        has_unseen_integers = any(
            not isinstance(value, _PLAIN) and view.dtype.kind in "iu" for value, view in ends
        )
        extent = precision.extent_of(known[0], known[1], times)
        self.length = extent.longest
        if is_forced:
            if problem := precision.lost_span(*extent.narrowest):
                warn_of_accuracy(f"{problem} Count time from a nearer origin, or leave dtype out.")
            return
        inputs = (*self._ends, self._y0, *self._args)
        numbers = [value for _, a, value in inputs if a.role in PER_SAMPLE]
        if has_unseen_integers or not (
            precision.float32_meets(accuracy, extent, self.options.math == "approximate")
            and precision.float32_holds(numbers)
        ):
            self.real = FLOAT64
        if problem := precision.lost_span(*extent.narrowest):
            remedy = "Count time from a nearer origin, or pass y0 as float64."
            warn_of_accuracy(f"{problem} The states are right, but the times are rounded. {remedy}")
            self.real = self.grain = FLOAT64

    def _made_setup(self) -> Setup:
        swept = (
            (path, name)
            for path, (name, annotation, _) in zip(self._reading.paths, self._args, strict=True)
            if replace(annotation, fields=None) == NUMBER
            and name in self._views
            and self._views[name].size > 1
        )
        state = in_width(self.real, self.is_complex)
        types = self.real.type, state.type, self.result.type, self.grain.type
        listed = (self._tstops, self._t_eval)
        dtypes = (None if x is None else self._given(x, name).view.dtype for name, _, x in listed)
        slacks = precision.slacks(self.real, *dtypes)
        return Setup(*types, tuple(swept), self._callbacks, self._shared_times is not None, *slacks)

    def _conversion(self, argument: Input) -> type | None:
        """The type that an argument needs, so that arithmetic on it alone is like the solve's."""
        name, annotation, _ = argument
        if name not in self._views or annotation.role is Role.ROW or annotation.converts_to is int:
            return None
        dtype = self._views[name].dtype
        own = in_width(self.real, dtype.kind == "c")
        is_narrowed = max(self._widths.values(), default=8) > self.real.itemsize  # by `dtype`
        differs = dtype.itemsize < own.itemsize or is_narrowed
        return own.type if category(dtype) in "fc" and differs else None


def _sorted_times(t_eval: Any) -> np.ndarray[Any, Any]:
    note_read_on_host(t_eval)
    view = given(t_eval, "t_eval").view
    seen = view.as_numpy() if isinstance(t_eval, _PLAIN) else asarray(t_eval).numpy()
    times = seen.astype(float)
    if not np.isfinite(times).all():
        raise ArgumentValueError("A t_eval that all samples share must have finite times.")
    gaps = np.diff(times)
    if not ((gaps >= 0).all() or (gaps <= 0).all()):
        raise ArgumentValueError("t_eval must be sorted. Pass np.sort(t_eval).")
    return times
