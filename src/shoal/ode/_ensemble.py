"""What both solvers do on the host: bind the caller's arrays, make a kernel and run it."""

import dataclasses
import functools
import inspect
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from shoal._array.creation import asarray
from shoal._errors import ArgumentTypeError, ArgumentValueError, warn_of_accuracy
from shoal._frontend.results import OrIfFailed
from shoal._gradients import batches
from shoal._gradients.namespaces import Namespace
from shoal._ir.annotations import MAX_ARRAY_SIZE, PER_SAMPLE, Annotation, Role, Vec
from shoal._ir.types import FLOAT32, FLOAT64, DType, category
from shoal._kernel.binding import batch
from shoal._kernel.binding.signature import FunctionSignature, Parameter, Signature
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
from shoal.ode._outputs import Setup
from shoal.ode._sample import solved, solved_with_states
from shoal.ode._solution import Solution, Status

NUMBER, STATIC = Annotation(Role.NUMBER), Annotation(Role.STATIC)
_TIMES = "t_eval is one list of finite times, which all samples share."
_FAILED = int(Status.FAILED)
# Where the states go: the end's alone to a result, or all to a row or to a result.
_END, _IN_ROW, _AS_RESULT = "end", "in a row", "as a result"
_PLAIN = (int, float, np.generic, list, tuple, range, np.ndarray)

# A parameter of a solver's kernel: its name, its annotation and its value.
Input = tuple[str, Annotation, Any]


class Ensemble:
    """The samples of one solve. It computes in `real`, which may be wider than its results."""

    def __init__(
        self,
        functions: Any,
        t_span: Any,
        y0: Any,
        t_eval: Any,
        args: Any,
        accuracy: precision.Accuracy,
        options: dict[str, Any],
        is_noted: bool,
        seed: Any = None,
    ) -> None:
        """`is_noted` is as in `Dispatcher.run`, for values that start with `t_span` and `args`."""
        self._options, self._is_noted = Options().updated(options), is_noted
        self._has_own_ends = type(t_span) in (tuple, list)
        note_read_on_host(None if self._has_own_ends else t_span, t_eval)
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
        values = [t0, t1, y0, t_eval, seed, *(args if isinstance(args, tuple | list) else ())]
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
        self.size, self._args = state.shape[-1], _arguments(functions, args)
        self._ends: list[Input] = [("t0", NUMBER, t0), ("t1", NUMBER, t1)]
        self._y0: Input = "y0", Vec[self.size], y0  # type: ignore[misc]
        self._bind([*self._ends, self._y0, *self._args])
        self.is_complex = state.dtype.kind == "c"
        self._unseen_times = t_eval if is_transformed(t_eval) else None
        if self._unseen_times is not None and len(t_eval.shape) != 1:
            raise ArgumentValueError(_TIMES)
        times = None if t_eval is self._unseen_times or t_eval is None else _checked_times(t_eval)
        # Times that are equal in the type `_grain` are meant to be the same.
        self.real = self._grain = self._result
        self.length = 0.0  # of the longest span, if that is known and the results are float32
        if self._result == FLOAT32:
            self._choose_precision(accuracy, times)
        self._times = None if times is None else self._within_span(times)

    def solve(
        self,
        integrate: Callable[..., Any],
        problem: Any,
        settings: list[Input],
        events: int | None,
        origins: Mapping[str, Origin],
    ) -> Solution:
        """Run `integrate(problem, setup, t0, t1, y0, times, y, max_steps, *settings, *args)`.

        `origins` are those of the ends and settings that the solver itself has not looked at.
        """
        if self._xp is not None:
            return self._solve_transformed(self._xp, integrate, problem, settings, events)
        submission, state, options = self._submission, (self.size,), self._options
        dtype = _in_width(self._result, self.is_complex)
        point: list[tuple[Shape, DType]] = [((), self._result), (state, dtype)]
        counts = [((), np.dtype(each)) for each in (np.int8, bool, np.int64, np.int64)]
        forms = [*point, *counts, *point * (events or 0)]
        out = [submission.result(self._shape + own, dtype) for own, dtype in forms]
        times = None if self._times is None or not len(self._times) else self._times
        columns = 1 if self._times is None else len(self._times)
        y = submission.result((*self._shape, self.size, columns), dtype)
        if times is not None:
            _not_a_number.options(
                stream=submission.channel if y.device is submission.device else None
            )(out=y)
        if self._times is None:
            out.append(y.reshaped(out[1].shape))
        row = None if times is None else y.reshaped((*self._shape, self.size * columns))
        kept = _END if self._times is None else _IN_ROW
        inputs = self._inputs(
            problem, settings, kept, None if times is None else self._constant(times), row
        )
        definition, values = self._kernel_for(integrate, inputs)
        # A call that must wait does so on the stream that has the work.
        stream = (
            stream_for(submission.channel)
            if submission.waits and not options.executor
            else options.stream
        )
        options = dataclasses.replace(
            options,
            device=options.target or submission.device,
            stream=stream,
            max_steps=None,
            n=None,
        )
        known = self._origins(origins) if self._is_noted else {}
        places = {at: known[name] for at, (name, _, _) in enumerate(inputs) if name in known}
        call(
            definition,
            options,
            definition.signature.parameters,
            values,
            tuple(out),
            Report.NOTHING,
            places,
        )
        if submission.waits:
            submission.run()
        t_final, y_final, status, success, steps, evaluations, *found, y = submission.results()
        crossings = (None, None) if events is None else (found[::2], found[1::2])
        t = None if self._times is None else self._times.astype(self._result)
        if (transcript := this_thread.transcript) is not None and t is not None:
            transcript.constants.append(t)
        return Solution(t, y, t_final, y_final, status, success, steps, evaluations, *crossings)

    def _solve_transformed(
        self, xp: Namespace, integrate: Any, problem: Any, settings: list[Input], events: int | None
    ) -> Solution:
        unrepeatable()
        times = self._times if self._unseen_times is None else self._unseen_times
        inputs = self._inputs(problem, settings, _AS_RESULT, times, None)
        definition, values = self._kernel_for(integrate, inputs)
        options, parameters = (
            dataclasses.replace(self._options, max_steps=None),
            definition.signature.parameters,
        )
        t_final, y_final, status, success, steps, evaluations, *found = batches.transformed(
            definition, options, parameters, values, None, Report.NOTHING
        )
        # A sample that has failed adds nothing to a gradient.
        t_final, y_final, *found, y = (
            xp.sloped_where(success[(..., *[None] * (x.ndim - success.ndim))], x)
            for x in (t_final, y_final, *found)
        )
        crossings = (None, None) if events is None else (found[::2], found[1::2])
        t = times if self._times is None else self._times.astype(self._result)
        return Solution(t, y, t_final, y_final, status, success, steps, evaluations, *crossings)

    def _kernel_for(self, integrate: Any, inputs: list[Input]) -> tuple[Definition, list[Any]]:
        """The solver's definition, and its arguments."""
        definition = _solver(integrate, tuple((name, annotation) for name, annotation, _ in inputs))
        return definition, [self._converted(x) if a.role in PER_SAMPLE else x for _, a, x in inputs]

    def _inputs(
        self, problem: Any, settings: list[Input], kept: str, times: Any, row: Any
    ) -> list[Input]:
        is_wider = 0 < max(self._widths.values(), default=0) < self.real.itemsize
        max_steps = self._options.max_steps
        return [
            ("problem", STATIC, problem),
            ("setup", STATIC, self._setup()),
            ("kept", STATIC, kept),
            ("widened", STATIC, tuple(map(self._widened, self._args))),
            # The widest array sets the type of a kernel's Python floats.
            ("width", NUMBER, self._constant(np.zeros((), self.real)) if is_wider else None),
            *self._ends,
            self._y0,
            ("t_eval", Annotation(Role.TABLE), times),
            ("y", Annotation(Role.ROW), row),
            ("max_steps", NUMBER, NO_STEP_LIMIT if max_steps is None else max_steps),
            *settings,
            *self._args,
        ]

    def _origins(self, given: Mapping[str, Origin]) -> dict[str, Origin]:
        """Of the numbers that may change with no change to the precision or to a check."""
        is_single, origins = self._result == FLOAT32, dict(given)
        if is_single or self._times is not None or not self._has_own_ends:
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
        if self._xp is not None:
            return
        # The workers' device need not exist here.
        device = self._options.target if self._options.executor is None else None
        self._submission = submission_for(arrays, tables, device, self._options.stream)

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

    def _choose_precision(self, accuracy: precision.Accuracy, times: Any) -> None:
        """Compute in float64 what float32 would get wrong."""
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

    def _within_span(self, times: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
        require_within([value for _, _, value in self._ends], times, self._grain)
        return times.astype(self.real)

    def _setup(self) -> Setup:
        swept = (
            at
            for at, (name, annotation, _) in enumerate(self._args)
            if annotation == NUMBER and name in self._views and self._views[name].size > 1
        )
        state = _in_width(self.real, self.is_complex)
        return Setup(self.real.type, state.type, self._result.type, self._grain.type, tuple(swept))

    def _widened(self, argument: Input) -> type | None:
        """The type that an argument needs, so that no arithmetic on it alone is less exact."""
        name, annotation, _ = argument
        if name not in self._views or annotation.role is Role.ROW or annotation.converts_to is int:
            return None
        dtype = self._views[name].dtype
        wide = _in_width(self.real, dtype.kind == "c")
        is_narrower = category(dtype) in "fc" and dtype.itemsize < wide.itemsize
        return wide.type if is_narrower else None


def _in_width(real: DType, is_complex: bool) -> DType:
    return np.result_type(real, np.complex64) if is_complex else real


def require_within(ends: Sequence[Any], times: np.ndarray[Any, Any], grain: DType) -> None:
    """Where each sample has its own span, a time outside it has NaN for a state instead."""
    if all(isinstance(end, int | float | np.number) for end in ends) and len(times):
        low, high = np.sort(np.array(ends, grain))
        first, last = np.sort(times[[0, -1]].astype(grain))
        if first < low or last > high:
            raise ArgumentValueError(f"t_eval must lie within t_span, from {low} to {high}.")


def _checked_times(t_eval: Any) -> np.ndarray[Any, Any]:
    view = given(t_eval, "t_eval").view
    times = view.as_numpy() if isinstance(t_eval, _PLAIN) else asarray(t_eval).numpy()
    if times.ndim != 1 or category(times.dtype) not in "iuf" or not np.isfinite(times).all():
        raise ArgumentValueError(_TIMES)
    times = times.astype(float)
    gaps = np.diff(times)
    if not ((gaps >= 0).all() or (gaps <= 0).all()):
        raise ArgumentValueError("t_eval must be sorted. Pass np.sort(t_eval).")
    return times


def checked_function(function: Any, name: str) -> Any:
    if not callable(function):
        raise ArgumentTypeError(f"{name} must be a function of (t, y, *args), not {function!r}.")
    # A bound method can be hashed even if its object, such as a dataclass, cannot.
    return function if isinstance(function, Hashable) else function.__call__


def _arguments(functions: Sequence[Any], args: Any) -> list[Input]:
    """All the functions get the same `args`, so the first to annotate one speaks for the rest."""
    if not isinstance(args, tuple | list | None):
        raise ArgumentTypeError("args is a tuple with an entry for each parameter, as in (rho,).")
    args = tuple(args or ())
    columns = zip(args, *(_annotations(function, args) for function in functions), strict=False)
    return [
        (f"args_{at}", next((each for each in marks if each != NUMBER), NUMBER), value)
        for at, (value, *marks) in enumerate(columns)
    ]


def _annotations(function: Any, args: tuple[Any, ...]) -> list[Annotation]:
    leading, keywords = 2, dict[str, Any]()
    while not inspect.isfunction(function) or hasattr(function, "__wrapped__"):
        if inspect.ismethod(function):
            function, leading = function.__func__, leading + 1
        elif isinstance(function, functools.partial):
            leading, keywords = leading + len(function.args), function.keywords | keywords
            function = function.func
        elif hasattr(function, "__wrapped__"):
            function = function.__wrapped__
        elif inspect.ismethod(function.__call__):
            function = function.__call__
        else:
            return [NUMBER] * len(args)
    parameters = _signature(function, function.__code__).bind((*[None] * leading, *args), keywords)[
        0
    ]
    return [parameter.annotation for parameter in parameters[leading:]]


@functools.lru_cache(maxsize=256)
def _signature(function: FunctionType, code: object) -> Signature:
    """A notebook that reloads a module gives the same function other `code`."""
    return FunctionSignature(function, {})


@functools.lru_cache(maxsize=256)
def _solver(
    integrate: Callable[..., Any], parameters: tuple[tuple[str, Annotation], ...]
) -> Definition:
    def solve(
        problem: Any,
        setup: Setup,
        kept: str,
        widened: Any,
        width: Any,
        t0: Any,
        t1: Any,
        y0: Any,
        times: Any,
        row: Any,
        *rest: Any,
    ) -> Any:
        own = len(rest) - len(widened)
        args = [
            x if wide is None else x.astype(wide)
            for x, wide in zip(rest[own:], widened, strict=True)
        ]
        start = integrate, problem, setup, t0, t1, y0, times
        if kept == _AS_RESULT:
            t, y, status, *others = solved_with_states(*start, *rest[:own], *args)
        else:
            t, y, status, *others = solved(*start, row, *rest[:own], *args)
        results = t, y, OrIfFailed(status, _FAILED), status >= 0, *others
        return (*results, y) if kept == _END else results

    kind = inspect.Parameter.POSITIONAL_ONLY
    declared = [inspect.Parameter(name, kind, annotation=each) for name, each in parameters]
    solve.__signature__ = inspect.Signature(declared)  # type: ignore[attr-defined]
    return Definition(solve)  # type: ignore[arg-type]


@kernel
def _not_a_number() -> float:
    return math.nan
