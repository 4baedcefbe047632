"""What both solvers do on the host: bind the caller's arrays, make a kernel and run it."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from shoal._array.creation import asarray
from shoal._errors import ArgumentValueError, warn_of_accuracy
from shoal._gradients import batches
from shoal._gradients.namespaces import Namespace
from shoal._ir.annotations import MAX_ARRAY_SIZE, PER_SAMPLE, Annotation, Role, Vec
from shoal._ir.types import FLOAT32, FLOAT64, DType, category
from shoal._kernel.binding import batch
from shoal._kernel.binding.arguments import Arguments
from shoal._kernel.binding.signature import Parameter
from shoal._kernel.code import Specialization
from shoal._kernel.definition import Definition
from shoal._kernel.kernel import call, kernel
from shoal._kernel.options import NO_STEP_LIMIT, Options
from shoal._kernel.submission import submission_for
from shoal._passes.failures import Report
from shoal._runtime.allocation import uploaded
from shoal._runtime.bridges import Given, given, is_transformed
from shoal._runtime.streams import stream_for
from shoal._runtime.threading_state import note_read_on_host, this_thread, unobserved, unrepeatable
from shoal._runtime.transcript import Origin
from shoal._runtime.views import Shape, View
from shoal.ode import _precision as precision
from shoal.ode._dense import DenseOutput
from shoal.ode._requests import (
    NUMBER,
    STATIC,
    Input,
    arguments,
    callbacks_of,
    checked_dtype,
    require_within,
)
from shoal.ode._setup import Setup
from shoal.ode._solution import Results
from shoal.ode._solver import Kept, Layout, results_of, solver

ROW, TABLE = Annotation(Role.ROW), Annotation(Role.TABLE)
_PLAIN = (int, float, np.generic, list, tuple, range, np.ndarray)
# Dense output first tries so many pieces for each sample, within so many numbers for all.
_FIRST_PIECES, _FIRST_NUMBERS = 256, 2**20


class Job(NamedTuple):
    """A solver's own part of a solve.

    It runs `integrate(problem, setup, t0, t1, y0, timetable, max_steps, *settings, *args)`, and
    gives so many `counts`. `origins` are those of the ends and settings that it has not looked at.
    """

    integrate: Callable[..., Any]
    problem: Any
    settings: list[Input]
    counts: int
    origins: Mapping[str, Origin]


class Ensemble:
    """The samples of one solve. It computes in `real`, which may be wider than its results."""

    def __init__(
        self,
        request: Any,
        functions: Sequence[Any],
        accuracy: precision.Accuracy,
        options: dict[str, Any],
        is_noted: bool,
        seed: Any = None,
    ) -> None:
        """`is_noted` is as in `Dispatcher.run`, for values that start with `t_span` and `args`."""
        t_span, y0, args = request.t_span, request.y0, request.args
        self._options, self._is_noted = Options().updated(options), is_noted
        self._has_own_ends, self._callbacks = type(t_span) in (tuple, list), callbacks_of(request)
        note_read_on_host(None if self._has_own_ends else t_span)
        if self._options.over is not None:
            raise ArgumentValueError("A solver makes new results, so it takes no over=.")
        try:
            t0, t1 = t_span
        except (TypeError, ValueError):
            t0 = t1 = None
        if t0 is None or t1 is None:
            raise ArgumentValueError("t_span is a pair (t0, t1), each a number or one per sample.")
        if type(y0) in (tuple, list) and any(map(is_transformed, y0)):
            y0 = batches.namespace(y0).stacked(y0)
        values = [t0, t1, y0, request.t_eval, request.tstops, seed]
        values += args if isinstance(args, tuple | list) else ()
        # Where a framework must see the solve, its arrays may have no memory to look at.
        self._xp = batches.namespace(values) if any(map(is_transformed, values)) else None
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
        self.size, self._args = state.shape[-1], arguments(functions, self._callbacks, args)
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
        # Times that are equal in the type `_grain` are meant to be the same.
        self.real = self._grain = self._result = self._result if forced is None else forced
        self.length = 0.0  # of the longest span, if that is known and the results are float32
        if self._result == FLOAT32:
            self._choose_precision(accuracy, times, forced is not None)
        if times is not None:
            require_within([t0, t1], times, self._grain)
        self._shared_times = None if times is None else times.astype(self.real)
        self._setup = self._made_setup()

    def solve(self, job: Job) -> Results:
        if self._xp is not None:
            return self._solve_transformed(self._xp, job)
        return self._solve_plain(job)[0]

    def solve_densely(self, job: Job, degree: int) -> tuple[Results, DenseOutput]:
        """A solve whose steps turn out to need more room is repeated."""
        if self._xp is not None or this_thread.recorder is not None:
            raise ArgumentValueError(
                "dense_output has no gradients, and cannot be recorded or traced. Give the times "
                "that you need as t_eval, which may differ between samples."
            )
        unrepeatable()
        if self._traced(job, Kept.END).written:
            raise ArgumentValueError(
                "dense_output may solve twice, so the functions must not write to their args."
            )
        numbers = math.prod(self._shape) * self.size * (degree + 1)
        room = min(_FIRST_PIECES, _FIRST_NUMBERS // max(numbers, 1) + 2)
        while True:
            results, (ends, pieces) = self._solve_plain(job, (room, degree + 1))
            if (needed := asarray(results.n_steps).numpy().max(initial=0) + 1) <= room:
                types = self._grain.type, _in_width(self._result, self.is_complex).type
                return results, DenseOutput(ends[..., :needed], pieces, degree, types)
            room, self._submission = int(needed), self._new_submission()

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

    def _solve_plain(self, job: Job, dense: tuple[int, int] | None = None) -> tuple[Results, Any]:
        """With `dense`, which is the numbers of pieces and of nodes, it gives their arrays too."""
        submission, shape, count = self._submission, self._shape, self._count(self._t_eval)
        out = [submission.result(shape + own, dtype) for own, dtype in self._forms(job)]
        size, is_complex = self.size, self.is_complex
        if self._callbacks.observe is not None:
            (size,), dtype = self._traced(job, Kept.FORM).contract.outputs[0]
            is_complex = dtype.kind == "c"
        columns = 1 if count is None else count
        y = submission.result((*shape, size, columns), _in_width(self._result, is_complex))
        rows = [self._blanked(y).reshaped((*shape, size * count)) if count else None, None, None]
        if dense is not None:
            (room, nodes), state = dense, _in_width(self.real, self.is_complex)
            ends = self._blanked(submission.result((*shape, 1, 1, room), self.real))
            pieces = submission.result((*shape, self.size, 1, room * nodes), state)
            rows[1:] = (
                ends.reshaped((*shape, room)),
                pieces.reshaped((*shape, self.size * room * nodes)),
            )
        layout = self._layout(job, Kept.END if count is None else Kept.IN_ROW)
        at_end = [y.reshaped((*shape, size))] if count is None else []
        self._run(job, self._inputs(job, layout, rows), (*out, *at_end))
        found = submission.results()
        values, *others = found[len(out) :]
        return results_of(layout, self._setup, self._t(), values, found[: len(out)]), others

    def _forms(self, job: Job) -> list[tuple[Shape, DType]]:
        """Of one sample's results, but for `y`."""
        state, (events, most, *_) = _in_width(self._result, self.is_complex), self._callbacks
        count: tuple[Shape, DType] = (), np.dtype(np.int64)
        kept = () if most is None else (most,)
        ending: list[tuple[Shape, DType]] = [((), np.dtype(np.int8)), ((), np.dtype(bool))]
        crossings = [(kept, self._result), ((*kept, self.size), state), count] * len(events or ())
        end = ((), self._result), ((self.size,), state)
        return [*end, *ending, *[count] * (1 + job.counts), *crossings]

    def _blanked(self, view: View) -> View:
        submission = self._submission
        stream = submission.channel if view.device is submission.device else None
        _not_a_number.options(stream=stream)(out=view)
        return view

    def _run(self, job: Job, inputs: list[Input], out: tuple[View, ...]) -> None:
        submission, options = self._submission, self._options
        definition, values = self._kernel_for(job, inputs)
        # A call that must wait does so on the stream that has the work.
        is_waiting = submission.waits and not options.executor
        stream = stream_for(submission.channel) if is_waiting else options.stream
        device = options.target or submission.device
        options = dataclasses.replace(options, device=device, stream=stream, max_steps=None, n=None)
        known = self._origins(job.origins) if self._is_noted else {}
        places = {at: known[name] for at, (name, _, _) in enumerate(inputs) if name in known}
        call(
            definition,
            options,
            definition.signature.parameters,
            values,
            out,
            Report.NOTHING,
            places,
        )
        if submission.waits:
            submission.run()

    def _solve_transformed(self, xp: Namespace, job: Job) -> Results:
        unrepeatable()
        layout = self._layout(job, Kept.AS_RESULT)
        definition, values = self._kernel_for(job, self._inputs(job, layout))
        options = dataclasses.replace(self._options, max_steps=None)
        found = batches.transformed(
            definition, options, definition.signature.parameters, values, None, Report.NOTHING
        )
        results = results_of(layout, self._setup, self._t(), found[-1], found[:-1])

        def sloped(x: Any) -> Any:
            """A sample that has failed adds nothing to a gradient."""
            if x is None or isinstance(x, list):
                return x and [*map(sloped, x)]
            success = results.success
            return xp.sloped_where(success[(..., *[None] * (x.ndim - success.ndim))], x)

        names = "y", "t_final", "y_final", "t_events", "y_events"
        return results._replace(**{name: sloped(getattr(results, name)) for name in names})

    def _t(self) -> Any:
        """The result's `t`. Times that only the kernel has seen are the caller's own array."""
        t = self._t_eval[2] if self._shared_times is None else self._shared_times
        if self._shared_times is not None or isinstance(t, list):
            t = np.array(t, self._result)
            if (transcript := this_thread.transcript) is not None:
                transcript.constants.append(t)
        return t

    def _kernel_for(self, job: Job, inputs: list[Input]) -> tuple[Definition, list[Any]]:
        """The solver's definition, and its arguments."""
        definition = solver(job.integrate, tuple((name, mark) for name, mark, _ in inputs))
        return definition, [self._converted(x) if a.role in PER_SAMPLE else x for _, a, x in inputs]

    def _traced(self, job: Job, kept: Kept) -> Specialization:
        definition, values = self._kernel_for(job, self._inputs(job, self._layout(job, kept)))
        values, _ = definition.signature.converted(values, {})
        return definition.source.find(Arguments(definition.signature.parameters, values))

    def _layout(self, job: Job, kept: Kept) -> Layout:
        return Layout(kept, job.counts, tuple(map(self._conversion, self._args)))

    def _inputs(self, job: Job, layout: Layout, rows: Sequence[Any] = (None,) * 3) -> list[Input]:
        is_wider = 0 < max(self._widths.values(), default=0) < self.real.itemsize
        t_eval, max_steps = self._t_eval, self._options.max_steps
        if self._shared_times is not None:
            t_eval = "t_eval", TABLE, self._constant(self._shared_times)
        if rows[0] is None and layout.kept is not Kept.AS_RESULT:
            t_eval = "t_eval", TABLE, None
        name, annotation, stops = self._tstops
        return [
            ("problem", STATIC, job.problem),
            ("setup", STATIC, self._setup),
            ("layout", STATIC, layout),
            # The widest array sets the type of a kernel's Python floats.
            ("width", NUMBER, self._constant(np.zeros((), self.real)) if is_wider else None),
            *self._ends,
            self._y0,
            t_eval,
            (name, annotation, self._converted(stops) if self._count(self._tstops) else None),
            *((name, ROW, row) for name, row in zip(("y", "ends", "pieces"), rows, strict=True)),
            ("max_steps", NUMBER, NO_STEP_LIMIT if max_steps is None else max_steps),
            *job.settings,
            *self._args,
        ]

    def _origins(self, given: Mapping[str, Origin]) -> dict[str, Origin]:
        """Of the numbers that may change with no change to the precision or to a check."""
        is_single, origins = self._result == FLOAT32, dict(given)
        if is_single or self._shared_times is not None or not self._has_own_ends:
            origins = {name: each for name, each in given.items() if name not in ("t0", "t1")}
        for at, (name, _, value) in enumerate(self._args):
            origin = Origin((1, at))
            if is_single and isinstance(value, float | complex):
                origin = origin.within(*precision.single_range(value.real))
            origins[name] = origin
        return origins

    def _given(self, value: Any, name: str) -> Given:
        return given(value if self._xp is None else self._xp.stand_in(value), name)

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
        self._result = FLOAT32 if 0 < max(self._widths.values(), default=0) <= 4 else FLOAT64
        self._shape = batch.batch_shape(layouts, self._options.n)
        # The workers' device need not exist here.
        device = self._options.target if self._options.executor is None else None
        self._new_submission = lambda: submission_for(arrays, tables, device, self._options.stream)
        if self._xp is None:
            self._submission = self._new_submission()

    def _times(self, value: Any, name: str) -> Input:
        """Times that all samples share are a table, and each sample's own a row."""
        if value is None:
            return name, TABLE, None
        if isinstance(value, list | tuple) and value and all(map(_is_listed, value)):
            note_read_on_host(value)
            padded = itertools.zip_longest(*value, fillvalue=math.nan)
            value = [*map(list, zip(*padded, strict=True))] or [[] for _ in value]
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
        if self._xp is not None:
            return array
        submission, transcript = self._submission, this_thread.transcript
        is_kept = transcript and submission.home is submission.device and not self._options.executor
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
        types = {"f": self.real, "c": _in_width(self.real, is_complex=True)}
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
            precision.float32_meets(accuracy, extent, self._options.math == "approximate")
            and precision.float32_holds(numbers)
        ):
            self.real = FLOAT64
        if problem := precision.lost_span(*extent.narrowest):
            remedy = "Count time from a nearer origin, or pass y0 as float64."
            warn_of_accuracy(f"{problem} The states are right, but the times are rounded. {remedy}")
            self.real = self._grain = FLOAT64

    def _made_setup(self) -> Setup:
        swept = (
            at
            for at, (name, annotation, _) in enumerate(self._args)
            if annotation == NUMBER and name in self._views and self._views[name].size > 1
        )
        state = _in_width(self.real, self.is_complex)
        types = self.real.type, state.type, self._result.type, self._grain.type
        return Setup(*types, tuple(swept), self._callbacks, self._shared_times is not None)

    def _conversion(self, argument: Input) -> type | None:
        """The type that an argument needs, so that arithmetic on it alone is like the solve's."""
        name, annotation, _ = argument
        if name not in self._views or annotation.role is Role.ROW or annotation.converts_to is int:
            return None
        dtype = self._views[name].dtype
        own = _in_width(self.real, dtype.kind == "c")
        is_narrower = category(dtype) in "fc" and dtype.itemsize < own.itemsize
        is_wider = (
            category(dtype) in "fc" and max(self._widths.values(), default=8) > self.real.itemsize
        )
        return own.type if is_narrower or is_wider else None


def _in_width(real: DType, is_complex: bool) -> DType:
    return np.result_type(real, np.complex64) if is_complex else real


def _is_listed(times: Any) -> bool:
    return isinstance(times, list | tuple) or (isinstance(times, np.ndarray) and times.ndim == 1)


def _sorted_times(t_eval: Any) -> np.ndarray[Any, Any]:
    note_read_on_host(t_eval)
    view = given(t_eval, "t_eval").view
    times = (view.as_numpy() if isinstance(t_eval, _PLAIN) else asarray(t_eval).numpy()).astype(
        float
    )
    if not np.isfinite(times).all():
        raise ArgumentValueError("A t_eval that all samples share must have finite times.")
    gaps = np.diff(times)
    if not ((gaps >= 0).all() or (gaps <= 0).all()):
        raise ArgumentValueError("t_eval must be sorted. Pass np.sort(t_eval).")
    return times


@kernel
def _not_a_number() -> float:
    return math.nan
