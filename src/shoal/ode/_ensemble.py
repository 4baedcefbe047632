"""What both solvers do on the host: bind the caller's arrays, make a kernel and run it."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from shoal._array import moving
from shoal._array.creation import asarray
from shoal._errors import ArgumentTypeError, ArgumentValueError
from shoal._ir import program
from shoal._ir.annotations import Annotation, Role, Vec
from shoal._ir.types import FLOAT32, FLOAT64, INT64, DType, category
from shoal._kernel import batch
from shoal._kernel.kernel import Kernel, kernel
from shoal._kernel.options import Options
from shoal._kernel.signature import Parameter, Signature
from shoal._kernel.specialization import PER_SAMPLE
from shoal._kernel.task import Task, given
from shoal._runtime.views import Shape, View
from shoal.ode._solution import Solution, Status

NUMBER, STATIC = Annotation(Role.NUMBER), Annotation(Role.STATIC)
_NO_LIMIT = 2**63 - 1

# A parameter of a solver's kernel: its name, its annotation and its value.
Input = tuple[str, Annotation, Any]


class Ensemble:
    def __init__(
        self, function: Any, t_span: Any, y0: Any, t_eval: Any, args: Any, options: dict[str, Any]
    ) -> None:
        self._options = Options().updated(options)
        if self._options.over is not None:
            raise ArgumentValueError("A solver makes new results, so it takes no over=.")
        if not hasattr(t_span, "__len__") or len(t_span) != 2:
            raise ArgumentValueError("t_span is a pair (t0, t1), each a number or one per sample.")
        state = given(y0, "y0").view
        if not state.shape or not state.shape[-1]:
            raise ArgumentValueError(
                "y0 needs a last axis with the state's components, as in [1.0]."
            )
        self.size, self._args = state.shape[-1], _arguments(function, args)
        self._ends: list[Input] = [("t0", NUMBER, t_span[0]), ("t1", NUMBER, t_span[1])]
        self._y0: Input = "y0", Vec[self.size], y0  # type: ignore[misc]
        self._bind([*self._ends, self._y0, *self._args])
        self.dtype = (
            np.result_type(self.real, np.complex64) if state.dtype.kind == "c" else self.real
        )
        self._times = None if t_eval is None else self._checked_times(t_eval)

    def solve(
        self, integrate: Callable[..., Any], problem: Any, settings: list[Input], events: int | None
    ) -> Solution:
        """Run `integrate(problem, t0, t1, y0, times, saved, max_steps, *settings, *args)`."""
        task, state, options = self._task, (self.size,), self._options
        forms: list[tuple[Shape, DType]] = [((), self.real), (state, self.dtype)]
        forms = [*forms, ((), np.dtype(np.int8)), ((), INT64), ((), INT64), *forms * (events or 0)]
        out = [task.new(self._shape + own, dtype) for own, dtype in forms]
        success = task.new(self._shape, np.dtype(bool))
        times = None if self._times is None or not len(self._times) else self._times
        columns = 1 if self._times is None else len(self._times)
        y = task.new((*self._shape, self.size, columns), self.dtype)
        stream = task.stream if y.device is task.device else None
        if times is not None:
            moving.assign(y, np.nan, stream)
        inputs: list[Input] = [
            ("problem", STATIC, problem),
            ("types", STATIC, (self.real.type, self.dtype.type)),
            *self._ends,
            self._y0,
            ("t_eval", Annotation(Role.TABLE), times),
            (
                "y",
                Annotation(Role.ROW),
                None if times is None else _reshaped(y, (*self._shape, self.size * columns)),
            ),
            ("max_steps", NUMBER, _NO_LIMIT if options.max_steps is None else options.max_steps),
            *settings,
            *self._args,
        ]
        solver = _kernel(integrate, tuple((name, annotation) for name, annotation, _ in inputs))
        configured = Kernel(solver._definition, options).options(
            max_steps=None, device=task.device, n=None
        )
        values = [
            self._narrowed(value) if a.role in PER_SAMPLE else value for _, a, value in inputs
        ]
        ended = configured.run(*values, out=tuple(out)).status
        _conclude.options(stream=stream)(ended, out[2], out=(out[2], success))
        if self._times is None:
            moving.assign(_reshaped(y, out[1].shape), out[1], stream)
        t_final, y_final, status, steps, evaluations, *found = map(task.finished, out)
        crossings = (None, None) if events is None else (found[::2], found[1::2])
        y, success = task.finished(y), task.finished(success)
        return Solution(
            self._times, y, t_final, y_final, status, success, steps, evaluations, *crossings
        )

    def _bind(self, inputs: Sequence[Input]) -> None:
        arrays, tables, layouts, floats = [], [], [], set()
        for name, annotation, value in inputs:
            if annotation.role in (Role.STATIC, Role.RNG) or value is None:
                continue
            array = given(value, name)
            if annotation.role not in PER_SAMPLE:
                tables.append(array)
                continue
            view = array.view
            own = batch.own_axes(Parameter(name, annotation, False), view)
            layouts.append(batch.Layout(name, view.shape, view.strides, own))
            arrays.append(array)
            if category(view.dtype) in "fc" and not isinstance(
                value, list | tuple | float | complex
            ):
                floats.add(view.dtype.itemsize // (1 + (view.dtype.kind == "c")))
        self.real = FLOAT32 if floats and max(floats) <= 4 else FLOAT64
        self._shape = batch.batch_shape(layouts, self._options.n)
        self._task = Task(arrays, tables, self._options.target, self._options.stream)

    def _narrowed(self, value: Any) -> Any:
        """A list of Python's floats takes the type of the arrays beside it."""
        if self.real == FLOAT32 and isinstance(value, list | tuple):
            array = np.asarray(value)
            return array.astype(
                {"f": np.float32, "c": np.complex64}.get(array.dtype.kind, array.dtype)
            )
        return value

    def _checked_times(self, t_eval: Any) -> np.ndarray[Any, Any]:
        times = asarray(t_eval).numpy()
        if times.ndim != 1 or category(times.dtype) not in "iuf" or not np.isfinite(times).all():
            raise ArgumentValueError("t_eval is one list of finite times, which all samples share.")
        gaps = np.diff(times.astype(float))
        if not ((gaps >= 0).all() or (gaps <= 0).all()):
            raise ArgumentValueError("t_eval must be sorted. Pass np.sort(t_eval).")
        ends = [value for _, _, value in self._ends]
        times = times.astype(self.real)
        if all(isinstance(end, int | float | np.number) for end in ends) and len(times):
            low, high = np.sort(np.array(ends, self.real))
            if times.min() < low or times.max() > high:
                raise ArgumentValueError(f"t_eval must lie within t_span, from {low} to {high}.")
        return times


def checked_function(function: Any, name: str) -> Any:
    if not callable(function):
        raise ArgumentTypeError(f"{name} must be a function of (t, y, *args), not {function!r}.")
    return function


def _arguments(function: Any, args: Any) -> list[Input]:
    if not isinstance(args, tuple | list | None):
        raise ArgumentTypeError("args is a tuple with an entry for each parameter, as in (rho,).")
    args, plain = tuple(args or ()), inspect.unwrap(function)
    is_bound = inspect.ismethod(plain)
    if not inspect.isfunction(plain := plain.__func__ if is_bound else plain):
        return [(f"args_{at}", NUMBER, value) for at, value in enumerate(args)]
    leading = (None,) * (2 + is_bound)
    parameters = Signature(plain, {}).bind((*leading, *args), {})[0][len(leading) :]
    rows = enumerate(zip(parameters, args, strict=False))
    return [(f"args_{at}", parameter.annotation, value) for at, (parameter, value) in rows]


@functools.lru_cache(maxsize=256)
def _kernel(
    integrate: Callable[..., Any], parameters: tuple[tuple[str, Annotation], ...]
) -> Kernel:
    def solve(problem: Any, types: Any, t0: Any, t1: Any, y0: Any, *rest: Any) -> Any:
        real, state = types
        return integrate(problem, real(t0), real(t1), y0.astype(state), *rest)

    kind = inspect.Parameter.POSITIONAL_ONLY
    declared = [inspect.Parameter(name, kind, annotation=each) for name, each in parameters]
    solve.__signature__ = inspect.Signature(declared)  # type: ignore[attr-defined]
    return kernel(solve)


@kernel
def _conclude(ended: Any, status: Any) -> Any:
    status = status if ended == program.Status.DONE else np.int8(Status.FAILED)
    return status, status >= 0


def _reshaped(view: View, shape: Shape) -> View:
    return view.like(view.as_numpy().reshape(shape))
