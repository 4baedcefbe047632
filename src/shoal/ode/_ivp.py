"""`solve_ivp`."""

import contextlib
import functools
import math
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from shoal._errors import ArgumentValueError, suggestion, warn_of_accuracy
from shoal._frontend.tracer import Dependency
from shoal._kernel import hooks
from shoal._kernel.dispatch import Dispatcher
from shoal._runtime.bridges.meanings import warn_of_units
from shoal._runtime.threading_state import note_read_on_host, this_thread
from shoal._runtime.transcript import Origin
from shoal.ode._ensemble import Ensemble, Input, checked_function
from shoal.ode._linear.matrices import constant_matrix
from shoal.ode._methods import METHODS
from shoal.ode._outputs import Event
from shoal.ode._precision import Accuracy, least_rtol
from shoal.ode._solution import Solution
from shoal.ode._stepping import Problem, integrate

NO_FIXED_STEP = "RK4 takes fixed steps. Give their size as max_step."
_SOLVES = Dispatcher()
_ENDS = {"t0": Origin((0, 0)), "t1": Origin((0, 1))}


def solve_ivp(
    fun: Callable[..., Any],
    t_span: Any,
    y0: Any,
    method: str = "RK45",
    t_eval: Any = None,
    *,
    events: Any = None,
    args: Any = None,
    rtol: Any = 1e-3,
    atol: Any = 1e-6,
    first_step: float | None = None,
    max_step: float = math.inf,
    jac: Callable[..., Any] | np.ndarray[Any, Any] | None = None,
    **options: Any,
) -> Solution:
    """Integrate `dy/dt = fun(t, y, *args)` for every sample, as SciPy's function does for one.

    `y0`, both ends of `t_span` and each of `args` are shared or per sample. The methods are "RK45",
    "Tsit5", "DOP853", "Rodas" for stiff systems, and "RK4" with a fixed `max_step`. `options` are
    those of a kernel; `max_steps` counts attempted steps.
    """
    if hooks.is_compiling():
        named = {"events": events, "args": args, "rtol": rtol, "atol": atol, "jac": jac, **options}
        named |= {"first_step": first_step, "max_step": max_step}
        given = fun, t_span, y0, method, t_eval
        return hooks.compiling().call(solve_ivp, "__call__", given, named)  # type: ignore[no-any-return]
    settings = rtol, atol, first_step, max_step
    stream = options.pop("stream", None)
    solution: Solution = _SOLVES(
        functools.partial(_planned, stream),
        stream,
        t_span,
        args,
        fun,
        y0,
        method,
        t_eval,
        events,
        jac,
        *settings,
        options,
    )
    return solution


def _planned(
    stream: Any,
    t_span: Any,
    args: Any,
    fun: Any,
    y0: Any,
    method: Any,
    t_eval: Any,
    events: Any,
    jac: Any,
    rtol: Any,
    atol: Any,
    first_step: Any,
    max_step: Any,
    options: dict[str, Any],
    is_noted: bool,
) -> Solution:
    note_read_on_host(rtol, atol, None if callable(jac) else jac)
    options = dict(options)
    matrices = {name: options.pop(name, None) for name in ("mass", "jac_sparsity")}
    require_method(method, jac, options)
    max_step = positive(max_step, "max_step")
    first_step = None if first_step is None else positive(first_step, "first_step")
    if method == "RK4" and (first_step := min(first_step or math.inf, max_step)) == math.inf:
        raise ArgumentValueError(NO_FIXED_STEP)
    listed = None if events is None else _events(events)
    jac = checked_function(jac, "jac") if callable(jac) else jac
    f, rtol, atol = checked_function(fun, "fun"), tolerance(rtol, "rtol"), tolerance(atol, "atol")

    functions = [f, *(event.function for event in listed or ()), *([jac] if callable(jac) else [])]
    longest = first_step if method == "RK4" and first_step else max_step
    accuracy = Accuracy(float(rtol.min()), float(atol.min()), longest, METHODS[method].is_implicit)
    ensemble = Ensemble(
        functions, t_span, y0, t_eval, args, accuracy, {**options, "stream": stream}, is_noted
    )
    is_relative = accuracy.atol < math.sqrt(np.finfo(ensemble.real).tiny)
    jac, mass, sparsity = (
        x if x is None or callable(x) else constant_matrix(x, name, ensemble.size)
        for name, x in {"jac": jac, **matrices}.items()
    )
    problem = Problem(METHODS[method], f, jac, listed or (), is_relative, mass, sparsity)
    settings: list[Input] = [
        ensemble.setting("rtol", np.maximum(rtol, rtol_floor(accuracy.rtol, ensemble.real))),
        ensemble.setting("atol", atol),
        ensemble.setting("first_step", first_step),
        ensemble.setting("max_step", max_step),
    ]
    return ensemble.solve(
        integrate, problem, settings, None if listed is None else len(listed), _ENDS
    )


def rtol_floor(rtol: float, real: Any) -> float:
    """The least `rtol` that a type can meet. It warns if that is more than was asked for."""
    if rtol < (least := least_rtol(real)):
        warn_of_accuracy(f"rtol is below what {real} can meet, so {least:.2g} is used.")
    return least


def require_method(method: Any, jac: Any, options: dict[str, Any]) -> None:
    """It takes those of SciPy's keywords out of `options` that have no use here."""
    if not isinstance(method, str) or method not in METHODS:
        advice = ' For a stiff system, use "Rodas".' * (method in ("Radau", "BDF", "LSODA"))
        raise ArgumentValueError(
            f"There is no method {method!r}.{advice or suggestion(str(method), METHODS)} The "
            f"methods are {', '.join(METHODS)}."
        )
    if options.pop("dense_output", False):
        raise ArgumentValueError("There is no dense_output. Give the times you need as t_eval.")
    options.pop("vectorized", None)  # a function that takes columns of states also takes one
    if jac is not None and not METHODS[method].is_implicit:
        raise ArgumentValueError(f'{method} uses no jac. Leave it out, or use method="Rodas".')


def positive(value: Any, name: str) -> float:
    if not isinstance(value, int | float | np.integer | np.floating) or not value > 0:
        raise ArgumentValueError(f"{name} must be one positive number, not {value!r}.")
    return float(value)


def tolerance(value: Any, name: str) -> np.ndarray[Any, Any]:
    warn_of_units(value)
    with contextlib.suppress(ValueError, TypeError, RuntimeError):  # ragged, or being traced
        array = np.asarray(value)
        if array.size and array.dtype.kind in "iuf" and array.min() >= 0:
            return array.astype(float)
    raise ArgumentValueError(
        f"{name} must be a number of at least 0, or one for each component, not {value!r}."
    )


def _attribute(event: Any, name: str) -> Any:
    """It may be set anew between two calls."""
    value = (read := functools.partial(getattr, event, name, 0))()
    if (transcript := this_thread.transcript) is not None:
        transcript.dependencies.append(Dependency(read, value))
    return value


def _events(events: Any) -> tuple[Event, ...]:
    return tuple(
        event_of(
            checked_function(x, "An event"), _attribute(x, "terminal"), _attribute(x, "direction")
        )
        for x in (events if isinstance(events, list | tuple) else [events])
    )


def event_of(function: Any, terminal: Any, direction: Any) -> Event:
    limit = terminal or 0
    if not isinstance(direction, numbers.Real) or direction != direction:
        raise ArgumentValueError(f"An event's direction is -1, 0 or 1, not {direction!r}.")
    if not isinstance(limit, numbers.Real | np.bool_) or limit < 0 or limit % 1:
        raise ArgumentValueError(f"An event's terminal is True, False or a count, not {limit!r}.")
    return Event(function, int(np.sign(float(direction))), int(float(limit)))
