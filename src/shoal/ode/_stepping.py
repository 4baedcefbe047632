"""One sample of an initial value problem. All of this is compiled as a part of a kernel."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from shoal._frontend.derivatives.smoothness import integrand
from shoal._frontend.library.support import order, stopped, with_slope_of
from shoal._frontend.swept_arguments import watching_reductions
from shoal.ode._methods.stepper import TimeStep
from shoal.ode._outputs import Event, Outputs, Setup, called, checked
from shoal.ode._solution import Status
from shoal.ode._system import System

_RUNNING = 2


class Problem(NamedTuple):
    """The parts of a solve that are fixed at compile time.

    `is_relative` says that an `atol` is 0, or nearly so.
    """

    method: Any
    f: Callable[..., Any]
    jacobian: Callable[..., Any] | None
    events: tuple[Event, ...]
    is_relative: bool
    mass: Any = None
    sparsity: Any = None


def integrate(
    problem: Problem,
    setup: Setup,
    t: Any,
    end: Any,
    y: Any,
    times: Any,
    saved: Any,
    max_steps: int,
    rtol: Any,
    atol: Any,
    first_step: Any,
    max_step: Any,
    *args: Any,
) -> Any:
    method, start, tiny = problem.method, t, float(np.finfo(setup.real).tiny)
    system = _system(problem, setup, t, y, stopped(rtol), stopped(atol), stopped(end - t), args)
    direction = 1.0 if stopped(end >= t) else -1.0
    slope, evaluations = watching_reductions(setup.swept, args, lambda: system.f(t, y)), 1
    size, max_step = stopped((first_step, max_step))
    if not method.is_adaptive:
        count = np.ceil(abs(end - t) / min(size, max_step) * (1 - 8 * system.epsilon))
        size = abs(end - t) / count if count < math.inf else min(size, max_step)
    elif first_step is None:
        size, evaluations = stopped(_first_step(system, method.error_order, t, end, y, slope)), 2

    stepper = method(system, t, y, slope, slope)
    outputs = Outputs(setup, problem.events, args, times, saved, t, end, y, slope)
    is_sound = stopped(setup.holds(y) & _is_finite(slope) & math.isfinite(t) & (end == end))
    status: Any = Status.NOT_FINITE if not is_sound else Status.FINISHED if t == end else _RUNNING
    status = np.int8(status if max_steps or status != _RUNNING else Status.MAX_STEPS)
    if order() and t == end:  # no step is taken, but a longer span would have one
        t, y = with_slope_of((t, y), (end, y + (end - t) * slope))
    steps = attempts = 0
    last_zero = np.full(len(y), math.inf)
    while status == _RUNNING:
        # The steps' sizes have no slopes, but for that of the one which reaches the end.
        least = stopped(10 * system.epsilon * abs(t) + tiny)
        is_least = size <= least
        if method.is_adaptive:
            target = t + direction * min(max(size, least), max_step)
        else:
            target = start + direction * size * (steps + 1)
            target = end if steps + 1 == count else target
        target = end if direction * (target - end) > 0 else target
        step = TimeStep(t, target, target - t)
        judge = system._replace(judges_slopes=not is_least) if order() else system
        if problem.is_relative:
            # A component that leaves 0 has a large relative error in even the smallest step.
            last_zero = np.where(y == 0, t, last_zero)
            judge = judge._replace(ignored=is_least & (np.abs(t - last_zero) <= 1000 * least))
        trial = stepper.attempt(judge, step, y)
        attempts += 1
        is_finite = setup.holds(trial.y) & (trial.error == trial.error)
        is_finite &= trial.slope is None or _is_finite(trial.slope)
        is_finite = stopped(is_finite)
        error = trial.error if is_finite else math.inf

        following, is_stopped = trial.y, False
        if is_accepted := is_finite & (trial.error < 1) & (step.h != 0):
            # Events are missed unless the steps follow the solution.
            is_used, must_hold = outputs.look_at(target, following, method.outruns_solution)
            if is_used:
                state_at, dense_error = stepper.interpolant(judge, step, y, trial)
                if dense_error is not None and must_hold:
                    is_finite = dense_error < math.inf
                    # Within the smallest step, any time is close enough for an event.
                    is_waived = is_least and not outputs.saves_before(target)
                    dense_error = 0.0 if is_waived else dense_error
                    error = max(error, dense_error) if is_finite else math.inf
                    is_accepted = error < 1
                if is_accepted:
                    is_stopped, target, following = outputs.record(step, following, state_at)
        size_factor = stepper.conclude(judge, step, y, trial, error, is_accepted)
        del trial  # or the loop is traced again, only to find that it cannot carry `trial`
        if is_accepted:
            t, y, steps = target, following, steps + 1
            status = np.int8(Status.FINISHED) if t == end else status
            status = np.int8(Status.EVENT) if is_stopped else status
            outputs.advance()
        if method.is_adaptive:
            size = stopped(abs(step.h) * size_factor)

        if not is_accepted and (
            not method.is_adaptive or is_least | (not size < math.inf) | (step.h == 0)
        ):
            is_small = is_finite | (step.h == 0)
            status = np.int8(Status.STEP_TOO_SMALL if is_small else Status.NOT_FINITE)
        if status == _RUNNING and not math.isfinite(t):
            status = np.int8(Status.NOT_FINITE)
        if status == _RUNNING and attempts == max_steps:
            status = np.int8(Status.MAX_STEPS)
    evaluations += stepper.counts(attempts).nfev
    return t, y, status, steps, evaluations, *outputs.crossings()


def _system(
    problem: Problem,
    setup: Setup,
    start: Any,
    like: Any,
    rtol: Any,
    atol: Any,
    span: Any,
    args: Any,
) -> System:
    def f(t: Any, y: Any) -> Any:
        return checked(integrand(called, problem.f, t, y.copy(), *args), like, "fun")

    def jacobian(t: Any, y: Any) -> Any:
        assert problem.jacobian is not None
        found = watching_reductions(
            setup.swept, args, lambda: called(problem.jacobian, t, y.copy(), *args)
        )
        return checked(found, np.outer(like, like), "jac")

    limits, floor = np.finfo(setup.real), None
    epsilon = float(limits.eps)
    if problem.is_relative:
        # A slope that underflows is off by the smallest float, and a step multiplies that.
        floor = 4 * float(limits.smallest_subnormal) * min(max(1.0, abs(span)), 1 / epsilon)
    given = jacobian if callable(problem.jacobian) else problem.jacobian
    return System(f, given, problem.mass, problem.sparsity, rtol, atol, epsilon, floor)


def _is_finite(v: Any) -> Any:
    return np.all(np.isfinite(v))


def _first_step(system: System, error_order: int, t: Any, end: Any, y: Any, slope: Any) -> Any:
    """Hairer, Nørsett and Wanner's estimate, from the slope and a difference of slopes."""

    def norm(v: Any) -> Any:
        return math.sqrt(system.norm(v, np.abs(y)))

    size, speed, span = norm(y), norm(slope), end - t
    guess = min(
        1e-6 if size < 1e-5 or not 1e-5 <= speed < math.inf else 0.01 * size / speed, abs(span)
    )
    h = math.copysign(guess, span)
    later = end if (t + h > end if span > 0 else t + h < end) else t + h
    bend = norm(system.f(later, y + h * slope) - slope) / guess
    larger = max(speed, bend)
    if not 1e-15 < larger < math.inf:
        return max(1e-6, 1e-3 * guess)
    return min(100 * guess, math.exp(math.log(0.01 / larger) / (error_order + 1)))
