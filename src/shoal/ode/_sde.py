"""`solve_sde`."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from shoal._errors import ArgumentValueError
from shoal._frontend.derivatives.smoothness import integrand
from shoal._frontend.library.support import stopped
from shoal._frontend.swept_arguments import watching_reductions
from shoal._ir.annotations import Annotation, Role
from shoal._kernel import hooks
from shoal._kernel.dispatch import Dispatcher
from shoal._kernel.rng import RandomState, checked_seed
from shoal._runtime.bridges import is_transformed
from shoal._runtime.transcript import Origin
from shoal.ode._ensemble import Ensemble, Input, checked_function
from shoal.ode._ivp import positive
from shoal.ode._outputs import Saver, Setup, called, checked
from shoal.ode._precision import Accuracy
from shoal.ode._solution import Solution, Status

# There are no tolerances, but float32 must resolve the times as it would for solve_ivp's.
ACCURACY = Accuracy(rtol=1e-3, atol=math.inf, max_step=math.inf)
# The roundings of so many steps in float32 come to 0.01% at worst.
_MOST_PLAIN_STEPS = 2000
_SOLVES = Dispatcher()


class NoisyProblem(NamedTuple):
    """What is fixed at compile time."""

    drift: Callable[..., Any]
    diffusion: Callable[..., Any]
    is_milstein: bool
    is_compensated: bool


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
    **options: Any,
) -> Solution:
    """Integrate Itô's `dy = drift(t, y, *args) dt + diffusion(t, y, *args) dW` for every sample.

    Each component has its own Wiener process. The method is "Euler" or "Milstein". `seed` is an
    integer or a `shoal.rng`, and the rest is as for `solve_ivp`.
    """
    if hooks.is_compiling():
        named = {"dt": dt, "seed": seed, "args": args, **options}
        given = drift, diffusion, t_span, y0, method, t_eval
        return hooks.compiling().call(solve_sde, "__call__", given, named)  # type: ignore[no-any-return]
    stream = options.pop("stream", None)
    solution: Solution = _SOLVES(
        functools.partial(_planned, stream),
        stream,
        t_span,
        args,
        seed,
        drift,
        diffusion,
        y0,
        method,
        t_eval,
        dt,
        options,
    )
    return solution


def _planned(
    stream: Any,
    t_span: Any,
    args: Any,
    seed: Any,
    drift: Any,
    diffusion: Any,
    y0: Any,
    method: Any,
    t_eval: Any,
    dt: Any,
    options: dict[str, Any],
    is_noted: bool,
) -> Solution:
    require_method(method)
    if not (isinstance(seed, RandomState) or is_transformed(seed)):
        seed = checked_seed(seed, "The seed")
    functions = checked_function(drift, "drift"), checked_function(diffusion, "diffusion")
    ensemble = Ensemble(
        functions, t_span, y0, t_eval, args, ACCURACY, {**options, "stream": stream}, is_noted, seed
    )
    if ensemble.is_complex:
        raise ArgumentValueError("solve_sde needs a real y0. Split it into its two parts.")
    if all(isinstance(t, int | float) for t in t_span) and not t_span[0] <= t_span[1] < math.inf:
        raise ArgumentValueError(f"An SDE runs forwards for a finite time, not over {t_span}.")
    settings: list[Input] = [
        ensemble.setting("dt", positive(dt, "dt")),
        ("seed", Annotation(Role.RNG), seed),
    ]
    problem = noisy_problem(*functions, method, ensemble.real, ensemble.length / dt)
    return ensemble.solve(integrate_noisy, problem, settings, None, {"seed": Origin((2,))})


def require_method(method: Any) -> None:
    if method not in ("Euler", "Milstein"):
        raise ArgumentValueError(f'method must be "Euler" or "Milstein", not {method!r}.')


def noisy_problem(drift: Any, diffusion: Any, method: str, real: Any, steps: float) -> NoisyProblem:
    """`steps` is 0 if their number is not known."""
    is_compensated = real == np.float32 and not 0 < steps <= _MOST_PLAIN_STEPS
    return NoisyProblem(drift, diffusion, method == "Milstein", bool(is_compensated))


def integrate_noisy(
    problem: NoisyProblem,
    setup: Setup,
    t: Any,
    end: Any,
    y: Any,
    times: Any,
    saved: Any,
    max_steps: int,
    dt: Any,
    rng: Any,
    *args: Any,
) -> Any:
    """One sample. Equal steps of at most `dt` lead from each time of `t_eval` to the next."""
    if not t <= end < math.inf:
        raise ValueError("an SDE runs forwards for a finite time")
    saver = None if times is None else Saver(setup, times, saved, t, end)
    # The rounding of the times must not add a step.
    steps, slack = 0, 4 * float(np.finfo(y.dtype).eps) * max(abs(t), abs(end))
    is_finite, lost = stopped(setup.holds(y)), np.zeros_like(y)
    while True:
        while saver is not None and saver.is_due(t):
            saver.save(y)
        if not is_finite or t == end or steps == max_steps:
            break
        start, stop = t, saver.next if saver is not None and saver.is_before(end) else end
        count = max(1, math.ceil(stopped((stop - start - min(slack, (stop - start) / 16)) / dt)))
        h, taken = (stop - start) / count, 0
        while is_finite and taken < count and steps + taken < max_steps:
            rise = _rise(problem, setup, start + taken * h, y, h, rng, args)
            if problem.is_compensated:
                # Kahan's sum, or else the drift of a short step would be rounded away.
                rise += lost
                lost = stopped(rise - ((y + rise) - y))
            following = y + rise
            if is_finite := stopped(setup.holds(following)):
                y, taken = following, taken + 1
        t, steps = stop if taken == count else start + taken * h, steps + taken
    status = (
        Status.NOT_FINITE if not is_finite else Status.FINISHED if t == end else Status.MAX_STEPS
    )
    return t, y, np.int8(status), steps, steps


def _rise(problem: NoisyProblem, setup: Setup, t: Any, y: Any, h: Any, rng: Any, args: Any) -> Any:
    """What one step adds to the state."""

    def spread_at(point: Any) -> Any:
        value = integrand(called, problem.diffusion, t, point.copy(), *args)
        return checked(value + 0 * y if np.isscalar(value) else value, y, "diffusion")

    root, normal = math.sqrt(h), rng.standard_normal(len(y))
    slope = watching_reductions(
        setup.swept, args, lambda: integrand(called, problem.drift, t, y.copy(), *args)
    )
    drift = h * checked(slope, y, "drift")
    spread = watching_reductions(setup.swept, args, lambda: spread_at(y))
    rise = drift + spread * (root * normal)
    if problem.is_milstein:
        # Platen's form, with a difference in place of the derivative.
        change = spread_at(y + drift + spread * root) - spread
        rise += change * (0.5 * root) * (normal * normal - 1)
    return rise
