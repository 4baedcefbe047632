"""One sample of an initial value problem. All of this is compiled as a part of a kernel."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from shoal.ode._methods import System, mean_square
from shoal.ode._outputs import Event, Saver, Watcher, called, checked
from shoal.ode._solution import Status

_RUNNING = 2
_SAFETY, _LEAST_FACTOR, _MOST_FACTOR = 0.9, 0.2, 10.0


class Problem(NamedTuple):
    """What is fixed at compile time."""

    method: Any
    f: Callable[..., Any]
    jacobian: Callable[..., Any] | None
    events: tuple[Event, ...]


def integrate(
    problem: Problem,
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
    method, start, limits = problem.method, t, np.finfo(y.real.dtype)
    system = _system(problem, y, rtol, atol, float(limits.eps), args)
    direction = 1.0 if end >= t else -1.0
    slope, evaluations = system.f(t, y), 1
    size = first_step
    if not method.errors:
        count = np.ceil(abs(end - t) / min(size, max_step) * (1 - 8 * system.epsilon))
        size = abs(end - t) / count if count < math.inf else min(size, max_step)
    elif first_step is None:
        size, evaluations = _first_step(system, method.error_order, t, y, slope, end - t), 2

    saver = None if times is None else Saver(times, saved, t, direction)
    watchers = [Watcher(event, args, t, y) for event in problem.events]
    while saver is not None and saver.is_due(t):
        saver.save(y)
    is_sound = _is_finite(y) & _is_finite(slope) & math.isfinite(t) & (end == end)
    status: Any = Status.NOT_FINITE if not is_sound else Status.FINISHED if t == end else _RUNNING
    status = np.int8(status if max_steps or status != _RUNNING else Status.MAX_STEPS)
    steps = attempts = 0
    was_rejected = False
    while status == _RUNNING:
        least = 10 * system.epsilon * abs(t) + float(limits.tiny)
        if method.errors:
            target = t + direction * min(max(size, least), max_step)
        else:
            target = start + direction * size * (steps + 1)
            target = end if steps + 1 == count else target
        target = end if direction * (target - end) > 0 else target
        h = target - t
        trial = method.attempt(system, t, y, slope, h)
        attempts += 1
        is_finite = _is_finite(trial.y) & _is_finite(trial.slope) & (trial.error == trial.error)
        is_accepted = is_finite & (trial.error < 1) & (h != 0)
        if method.errors:
            factor = _factor(trial.error if is_finite else math.inf, method.error_order)
            size = abs(h) * (min(factor, 1.0) if was_rejected else factor)
        was_rejected = not is_accepted

        if is_accepted:
            following, steps = trial.y, steps + 1
            status = np.int8(Status.FINISHED) if target == end else status
            is_needed = [watcher.step_to(target, following) for watcher in watchers]
            if any(is_needed) or (saver is not None and saver.is_due(target)):
                state_at = method.interpolant(system, t, y, h, trial)
                evaluations += method.dense_evaluations
                reached = _locate_events(watchers, t, h, state_at, system.epsilon)
                if reached <= 1:
                    target, following = t + reached * h, state_at(reached)
                    status = np.int8(Status.EVENT)
                while saver is not None and saver.is_due(target):
                    between = state_at((saver.next - t) / h)
                    saver.save(following if saver.next == target else between)
            t, y, slope = target, following, trial.slope
        elif not method.errors or not least <= size < math.inf or h == 0:
            status = np.int8(Status.STEP_TOO_SMALL if is_finite or h == 0 else Status.NOT_FINITE)
        if status == _RUNNING and not math.isfinite(t):
            status = np.int8(Status.NOT_FINITE)
        if status == _RUNNING and attempts == max_steps:
            status = np.int8(Status.MAX_STEPS)
    evaluations += attempts * method.evaluations(system, len(y))
    found = [each for watcher in watchers for each in (watcher.t, watcher.y)]
    return t, y, status, steps, evaluations, *found


def _system(
    problem: Problem, like: Any, rtol: Any, atol: Any, epsilon: float, args: tuple[Any, ...]
) -> System:
    def f(t: Any, y: Any) -> Any:
        return checked(called(problem.f, t, y.copy(), *args), like, "fun")

    def jacobian(t: Any, y: Any) -> Any:
        assert problem.jacobian is not None
        return checked(called(problem.jacobian, t, y.copy(), *args), np.outer(like, like), "jac")

    # With atol=0, a component that is 0 would have its error divided by 0.
    least = math.sqrt(float(np.finfo(like.real.dtype).tiny))
    return System(f, problem.jacobian and jacobian, rtol, np.maximum(atol, least), epsilon)


def _is_finite(v: Any) -> Any:
    return np.all(np.isfinite(v))


def _first_step(system: System, order: int, t: Any, y: Any, slope: Any, span: Any) -> Any:
    """Hairer, Nørsett and Wanner's estimate, from the slope and a difference of slopes."""
    scale = system.atol + system.rtol * np.abs(y)
    size, speed = math.sqrt(mean_square(y / scale)), math.sqrt(mean_square(slope / scale))
    guess = min(
        1e-6 if size < 1e-5 or not 1e-5 <= speed < math.inf else 0.01 * size / speed, abs(span)
    )
    h = math.copysign(guess, span)
    bend = math.sqrt(mean_square((system.f(t + h, y + h * slope) - slope) / scale)) / guess
    larger = max(speed, bend)
    if not 1e-15 < larger < math.inf:
        return max(1e-6, 1e-3 * guess)
    return min(100 * guess, math.exp(math.log(0.01 / larger) / (order + 1)))


def _factor(squared_error: Any, order: int) -> Any:
    # It needs no more digits than float32 has, in which a power is several times cheaper.
    bounded = np.float32(min(max(squared_error, 1e-30), 1e30))
    power = float(np.exp(np.log(bounded) * (-0.5 / (order + 1))))
    return min(_MOST_FACTOR, max(_LEAST_FACTOR, _SAFETY * power))


def _locate_events(watchers: list[Watcher], t: Any, h: Any, state_at: Any, epsilon: float) -> Any:
    """The fraction of the step at which a terminal event ends it, or 2 if none does."""
    reached = 2.0
    fractions = [watcher.locate(t, h, state_at, epsilon) for watcher in watchers]
    for watcher, theta in zip(watchers, fractions, strict=True):
        reached = min(reached, theta) if watcher.is_terminal else reached
    for watcher, theta in zip(watchers, fractions, strict=True):
        watcher.keep(theta, reached, t, h, state_at)
    return reached
