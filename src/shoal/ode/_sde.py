"""`solve_sde`."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from shoal._errors import ArgumentValueError
from shoal._ir.annotations import Annotation, Role
from shoal._kernel import hooks
from shoal._kernel.binding.reading import Reading
from shoal._kernel.dispatch import Dispatcher
from shoal._kernel.rng import RandomState, checked_seed
from shoal._runtime.bridges import is_transformed
from shoal._runtime.transcript import Origin
from shoal.ode._host.ensemble import Ensemble
from shoal.ode._host.job import Job
from shoal.ode._host.precision import Accuracy
from shoal.ode._host.requests import Input, callbacks_of, checked_function, positive, with_arguments
from shoal.ode._sample.noisy import NoisyProblem, integrate_noisy
from shoal.ode._solution import Results, Solution, solution_of

# There are no tolerances, but float32 must resolve the times as it would for solve_ivp's.
ACCURACY = Accuracy(rtol=1e-3, atol=math.inf, max_step=math.inf)
# The roundings of so many steps in float32 come to 0.01% at worst.
_MOST_PLAIN_STEPS = 2000
REAL_ONLY = "solve_sde needs a real y0. Split it into its two parts."
_SOLVES = Dispatcher()


class Request(NamedTuple):
    """The arguments of `solve_sde`, but for a kernel's options."""

    t_span: Any
    args: Any
    seed: Any
    drift: Any
    diffusion: Any
    y0: Any
    method: Any
    t_eval: Any
    dt: Any
    events: Any
    max_events: Any
    tstops: Any
    jump: Any
    observe: Any
    dtype: Any


def solve_sde(
    drift: Callable[..., Any],
    diffusion: Callable[..., Any],
    t_span: Any,
    y0: Any,
    method: str = "Euler",
    t_eval: Any = None,
    *,
    dt: float,
    seed: Any,
    args: Any = None,
    events: Any = None,
    max_events: int | None = None,
    tstops: Any = None,
    jump: Callable[..., Any] | None = None,
    observe: Callable[..., Any] | None = None,
    dtype: Any = None,
    **options: Any,
) -> Solution:
    """Integrate `dy = drift(t, y, *args) dt + diffusion(t, y, *args) dW` for every sample.

    A diffusion that is a number or a vector gives each component its own Wiener process, and a
    matrix has a column for each process. "Euler" and "Milstein" read the equation as Itô does, and
    "Heun" as Stratonovich does. `seed` is an integer, a `shoal.rng` or a NumPy `Generator`, and the
    rest is as for `solve_ivp`.
    """
    request = (
        t_span, args, seed, drift, diffusion, y0, method, t_eval, dt, events, max_events, tstops,
        jump, observe, dtype,
    )  # fmt: skip
    if hooks.is_compiling():
        return solution_of(hooks.compiling().call(_solved, "__call__", request, options))
    return solution_of(_solved(*request, **options))


def _solved(*request: Any, stream: Any = None, **options: Any) -> Any:
    return _SOLVES(functools.partial(_planned, stream), stream, *request, options)


def _planned(stream: Any, *values: Any) -> Results:
    *given, options, is_noted = values
    request, options = Request(*given), {**options, "stream": stream}
    require_method(request.method)
    seed, t_span, dt = request.seed, request.t_span, positive(request.dt, "dt")
    if not (isinstance(seed, RandomState) or is_transformed(seed)):
        seed = checked_seed(seed, "The seed")
    functions = [checked_function(getattr(request, name), name) for name in ("drift", "diffusion")]
    callbacks = callbacks_of(request)

    def solve(args: Reading) -> Results:
        ensemble = Ensemble(request, callbacks, args, ACCURACY, options, is_noted, seed)
        if ensemble.is_complex:
            raise ArgumentValueError(REAL_ONLY)
        is_shared = all(isinstance(t, int | float) for t in t_span)
        if is_shared and not t_span[0] <= t_span[1] < math.inf:
            raise ArgumentValueError(f"An SDE runs forwards for a finite time, not over {t_span}.")
        settings: list[Input] = [ensemble.setting("dt", dt), ("seed", Annotation(Role.RNG), seed)]
        problem = noisy_problem(functions, request.method, ensemble.real, ensemble.length / dt)
        return Job(ensemble, integrate_noisy, problem, settings, 1, {"seed": Origin((2,))}).solve()

    return with_arguments(functions, callbacks, request.args, solve)


def require_method(method: Any) -> None:
    if method not in ("Euler", "Milstein", "Heun"):
        raise ArgumentValueError(f'method must be "Euler", "Milstein" or "Heun", not {method!r}.')


def noisy_problem(functions: Any, method: str, real: Any, steps: float) -> NoisyProblem:
    """`steps` is 0 if their number is not known."""
    is_compensated = real == np.float32 and not 0 < steps <= _MOST_PLAIN_STEPS
    drift, diffusion = functions
    return NoisyProblem(drift, diffusion, method, bool(is_compensated))
