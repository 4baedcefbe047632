"""`solve_ivp`."""

import contextlib
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from shoal._errors import ArgumentValueError, suggestion, warn_of_accuracy
from shoal._ir.types import FLOAT64, DType
from shoal._kernel import hooks
from shoal._kernel.binding.reading import Reading
from shoal._kernel.dispatch import Dispatcher
from shoal._runtime.bridges.meanings import warn_of_units
from shoal._runtime.threading_state import note_read_on_host, unrepeatable
from shoal._runtime.transcript import Origin
from shoal.ode._host.ensemble import Ensemble
from shoal.ode._host.job import Job
from shoal.ode._host.precision import Accuracy, least_rtol
from shoal.ode._host.requests import Input, callbacks_of, checked_function, positive, with_arguments
from shoal.ode._linear.matrices import ConstantMatrix, constant_matrix
from shoal.ode._methods import METHODS
from shoal.ode._sample.mass import Masses, masses_of
from shoal.ode._sample.stepping import Problem, integrate
from shoal.ode._solution import Results, Solution, solution_of

_SOLVES = Dispatcher()
_ENDS = {"t0": Origin((0, 0)), "t1": Origin((0, 1))}
# Below this, the roundings of plain sums come near to what the steps themselves get wrong.
_COMPENSATED_RTOL = 1e-12


class Request(NamedTuple):
    """The arguments of `solve_ivp`, but for a kernel's options."""

    t_span: Any
    args: Any
    fun: Any
    y0: Any
    method: Any
    t_eval: Any
    events: Any
    rtol: Any
    atol: Any
    first_step: Any
    max_step: Any
    jac: Any
    jac_sparsity: Any
    mass: Any
    max_events: Any
    tstops: Any
    jump: Any
    observe: Any
    dense_output: Any
    vectorized: Any
    dtype: Any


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
    jac: Any = None,
    jac_sparsity: Any = None,
    mass: Any = None,
    max_events: int | None = None,
    tstops: Any = None,
    jump: Callable[..., Any] | None = None,
    observe: Callable[..., Any] | None = None,
    dense_output: bool = False,
    vectorized: bool = False,
    dtype: Any = None,
    **options: Any,
) -> Solution:
    """Integrate `dy/dt = fun(t, y, *args)` for every sample, as SciPy's function does for one.

    `y0`, both ends of `t_span`, `t_eval`, `tstops` and each of `args` are shared or per sample. The
    methods are "RK45", "RK23", "Tsit5", "DOP853" and "Vern9"; "Rodas", "Radau", "BDF" and "LSODA"
    for stiff systems; and "RK4" with a fixed `max_step`. The state jumps by an event's `reset` and
    by `jump(i, t, y, *args)` at `tstops[i]`. `options` are those of a kernel; `max_steps` counts
    attempted steps.
    """
    request = (
        t_span, args, fun, y0, method, t_eval, events, rtol, atol, first_step, max_step, jac,
        jac_sparsity, mass, max_events, tstops, jump, observe, dense_output, vectorized, dtype,
    )  # fmt: skip
    if hooks.is_compiling():
        call = hooks.compiling().outside if dense_output else hooks.compiling().call
        return solution_of(*call(_solved, "__call__", request, options))
    return solution_of(*_solved(*request, **options))


def _solved(*request: Any, stream: Any = None, **options: Any) -> Any:
    return _SOLVES(functools.partial(_planned, stream), stream, *request, options)


def _planned(stream: Any, *values: Any) -> tuple[Results, Any]:
    *given, options, is_noted = values
    request, options = Request(*given), {**options, "stream": stream}
    matrices = request.mass, request.jac_sparsity, None if callable(request.jac) else request.jac
    note_read_on_host(request.rtol, request.atol, *matrices)
    if not all(isinstance(each, list | tuple | np.ndarray | None) for each in matrices):
        unrepeatable()  # since nothing would tell a warm call of a change to it
    method = method_of(request)
    if request.method == "LSODA" and request.jac is None:  # the band is found anyway
        options = {name: x for name, x in options.items() if name not in ("lband", "uband")}
    first_step, longest = step_sizes(method, request.first_step, request.max_step)
    jac = checked_function(request.jac, "jac") if callable(request.jac) else request.jac
    request = request._replace(fun=checked_function(request.fun, "fun"), jac=jac)
    rtol, atol = tolerance(request.rtol, "rtol"), tolerance(request.atol, "atol")

    accuracy = Accuracy(float(rtol.min()), float(atol.min()), longest, method.is_implicit)
    callbacks = callbacks_of(request)

    def solve(args: Reading) -> tuple[Results, Any]:
        ensemble = Ensemble(request, callbacks, args, accuracy, options, is_noted)
        problem = problem_of(
            request, callable(jac), accuracy, ensemble.size, np.dtype(ensemble.setup.state)
        )
        settings: list[Input] = [
            ensemble.setting("rtol", np.maximum(rtol, rtol_floor(accuracy, ensemble.real))),
            ensemble.setting("atol", atol),
            ensemble.setting("first_step", first_step),
            ensemble.setting("max_step", request.max_step),
        ]
        job = Job(ensemble, integrate, problem, settings, 3 if method.is_implicit else 1, _ENDS)
        return job.solve_densely(method.degree) if request.dense_output else (job.solve(), None)

    return with_arguments((request.fun, jac), callbacks, request.args, solve)


def method_of(request: Request) -> Any:
    name = request.method
    if not isinstance(name, str) or name not in METHODS:
        raise ArgumentValueError(
            f"There is no method {name!r}.{suggestion(str(name), METHODS)} The methods are "
            f"{', '.join(METHODS)}."
        )
    for each in ("jac", "jac_sparsity"):
        if getattr(request, each) is not None and not METHODS[name].is_implicit:
            raise ArgumentValueError(
                f'{name} uses no {each}. Leave it out, or use a method such as "Rodas".'
            )
    return METHODS[name]


def step_sizes(method: Any, first_step: Any, max_step: Any) -> tuple[float | None, float]:
    """Those of the first step, if it is given, and of the longest."""
    longest = positive(max_step, "max_step")
    first = None if first_step is None else positive(first_step, "first_step")
    if method.is_adaptive:
        return first, longest
    if (size := min(first or math.inf, longest)) == math.inf:
        raise ArgumentValueError("RK4 takes fixed steps. Give their size as max_step.")
    return size, size


def problem_of(
    request: Request, is_jac_called: bool, accuracy: Accuracy, size: int, state: DType
) -> Problem:
    def matrix(name: str) -> ConstantMatrix | None:
        value = getattr(request, name)
        return None if value is None else constant_matrix(value, name, size)

    method, mass, real = METHODS[request.method], matrix("mass"), np.finfo(state).dtype
    if state.kind == "c" and not method.takes_complex:
        raise ArgumentValueError(f'{request.method} needs a real y0. Use "BDF" or "Rodas" instead.')
    return Problem(
        method,
        request.fun,
        bool(request.vectorized),
        request.jac if is_jac_called else matrix("jac"),
        matrix("jac_sparsity"),
        Masses() if mass is None else masses_of(mass, method.is_implicit),
        is_relative=accuracy.atol < math.sqrt(np.finfo(real).tiny),
        is_compensated=accuracy.rtol < _COMPENSATED_RTOL and real == FLOAT64,
    )


def rtol_floor(accuracy: Accuracy, real: DType) -> float:
    """The least `rtol` that can be met. It warns if that is more than was asked for."""
    is_compensated = real == FLOAT64 and not accuracy.is_stiff
    least = float(np.finfo(real).eps) if is_compensated else least_rtol(real)
    if accuracy.rtol < least:
        warn_of_accuracy(
            f"At least one element of rtol is below what {real} can meet, so {least:.2g} is used."
        )
    return least


def tolerance(value: Any, name: str) -> np.ndarray[Any, Any]:
    warn_of_units(value)
    with contextlib.suppress(ValueError, TypeError, RuntimeError):  # ragged, or being traced
        array = np.asarray(value)
        if array.size and array.dtype.kind in "iuf" and array.min() >= 0:
            return array.astype(float)
    raise ArgumentValueError(
        f"{name} must be a number of at least 0, or one for each component, not {value!r}."
    )
