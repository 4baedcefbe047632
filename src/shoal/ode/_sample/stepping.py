"""One sample of an initial value problem. All of this is compiled as a part of a kernel."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from shoal._frontend.derivatives.smoothness import ends_at_zero, integrand, is_smooth
from shoal._frontend.library.sparse import densified
from shoal._frontend.library.support import order, stopped, with_slope_of
from shoal.ode._methods.stepper import Counts, TimeStep
from shoal.ode._sample.calling import (
    called,
    check_sweeps,
    checked,
    compiles,
    expect_crowding,
    zeros_like_result,
)
from shoal.ode._sample.mass import Masses
from shoal.ode._sample.outputs import Outputs
from shoal.ode._sample.setup import Setup, Timetable
from shoal.ode._sample.starting import Start, motion_of, started
from shoal.ode._sample.system import System
from shoal.ode._sample.times import Stops
from shoal.ode._sample.whole import Outcome
from shoal.ode._solution import RUNNING, Status


class Problem(NamedTuple):
    """The equations and the method, which are fixed at compile time.

    `is_relative` says that an `atol` is 0, or nearly so. The rest is as in `System`.
    """

    method: Any
    f: Callable[..., Any]
    is_vectorized: bool
    jacobian: Any
    sparsity: Any
    masses: Masses
    is_relative: bool
    is_compensated: bool


def integrate(
    problem: Problem,
    setup: Setup,
    t: Any,
    end: Any,
    y: Any,
    table: Timetable,
    max_steps: int,
    rtol: Any,
    atol: Any,
    first_step: Any,
    max_step: Any,
    *args: Any,
) -> Outcome:
    expect_crowding(len(y) * (1 + np.iscomplexobj(y)) * problem.method.is_implicit)
    method, masses, stops = problem.method, problem.masses, Stops(setup, table.stops, args, t, end)
    system = _system(problem, setup, stops, t, y, stopped((rtol, atol, end - t)), args)
    start = started(system, masses, method, t, stops.limit, y, first_step)
    y, evaluations, must_restart = start.y, start.evaluations, stops.is_due(t)
    stepper = method(system, t, y, start.slope, start.rate)
    pace = _Pace(system, method.is_adaptive, max_step, t, stops.limit, start.size)
    outputs = Outputs(setup, method, table, stops, args, (t, end), start)
    events = outputs.events

    status: Any = np.int8(RUNNING) if must_restart else _status_at(setup, start)
    status = status if stopped(math.isfinite(t) & (end == end)) else np.int8(Status.NOT_FINITE)
    if order() and t == end:  # no step is taken, but a longer span would have one
        t, y = with_slope_of((t, y), (end, y + (end - t) * start.rate))
    del start
    steps = attempts = 0
    last_zero = np.full(len(y), math.inf)
    is_running = (status == RUNNING) & (t != end) & (max_steps > 0)
    is_stuck = is_small = False
    has_floor = method.is_adaptive and ends_at_zero(lambda y: system.f(t, y), y)

    def rate_at(t: Any, y: Any) -> Any:
        return masses.settled(system, t, end, y).rate

    while is_running:
        if must_restart:
            # Only a reset needs the events' rates on arrival.
            arrival = rate_at(t, y) if events.have_resets else 0 * y
            arrivals = events.rates(t, y, motion_of(t, end, arrival))
            t, y = stops.passed(t, events.reset(t, y), rate_at)
            start = started(system, masses, method, t, stops.limit, y, first_step)
            y, must_restart = start.y, False
            evaluations += start.evaluations + events.have_resets
            stepper.restart(system, y, start.slope, start.rate)
            pace.restart(t, stops.limit, start.size)
            chatters = events.resume(t, y, start.motion, arrivals)
            status = np.int8(Status.CHATTER) if chatters else _status_at(setup, start)
            del start
            if status != RUNNING:
                break

        step, least, is_least = pace.step_from(t, stops.limit)
        judge = system._replace(judges_slopes=not is_least) if order() else system
        if problem.is_relative:
            # A component that leaves 0 has a large relative error in even the smallest step.
            last_zero = np.where(y == 0, t, last_zero)
            judge = judge._replace(ignored=is_least & (np.abs(t - last_zero) <= 1000 * least))
        trial = stepper.attempt(judge, step, y)
        attempts += 1
        is_finite = setup.holds(trial.y) & (trial.error == trial.error)
        is_finite = stopped(is_finite & (trial.slope is None or np.all(np.isfinite(trial.slope))))
        error = trial.error if is_finite else math.inf

        target, following = step.target, trial.y
        if is_accepted := is_finite & (trial.error < 1) & (step.h != 0):
            is_used, must_hold = outputs.look_at(target, following)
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
                    findings = events.locate(step, following, state_at, stops.limit)
                    if findings.is_long and method.is_adaptive and not is_least:
                        error, is_accepted = math.inf, False
                    else:
                        outputs.record(step, state_at, findings)
                        target, following = findings.end.past, findings.end.y
                    del findings
        pace.scale(step, stepper.conclude(judge, step, y, trial, error, is_accepted))
        del trial  # or the loop is traced again, only to find that it cannot carry `trial`

        if is_accepted:
            t, y, steps = target, following, steps + 1
            status, must_reset = events.advance()
            must_restart = must_reset | stops.is_due(t)
        is_last = not method.is_adaptive or is_least | (not pace.size < math.inf) | (step.h == 0)
        is_stuck, is_small = is_last & (not is_accepted), is_finite | (step.h == 0)
        if has_floor and not is_finite:
            reach = math.copysign(least, stopped(end - t)) if is_stuck else 0.0
            y, is_grounded = _grounded(system, t, y, reach)
            if is_grounded:
                t = events.slip(t, y)
                status = events.advance()[0]
            must_restart, is_stuck = is_grounded, is_stuck & (not is_grounded)
        is_running = (status == RUNNING) & (not is_stuck) & (attempts != max_steps)
        is_running &= stopped(math.isfinite(t) & (t != end))
    if status == RUNNING:
        status = _status_after(stopped(t), stopped(end), is_stuck, is_small)
    nfev, njev, nlu = stepper.counts(attempts)
    return Outcome(t, y, status, steps, Counts(evaluations + nfev, njev, nlu), events.crossings())


class _Pace:
    """The chooser of a sample's steps, which follow `size` and never pass a limit."""

    def __init__(
        self, system: System, is_adaptive: bool, max_step: Any, t: Any, limit: Any, size: Any
    ) -> None:
        self._epsilon, self._tiny = system.epsilon, float(np.finfo(t.dtype).tiny)
        self._is_adaptive, self._max_step = is_adaptive, stopped(max_step)
        self.restart(t, limit, size)

    def restart(self, t: Any, limit: Any, size: Any) -> None:
        self.size, self._direction = size, 1.0 if stopped(limit >= t) else -1.0
        if not self._is_adaptive:
            size, length = min(size, self._max_step), abs(limit - t)
            self._count = np.ceil(length / size * (1 - 8 * self._epsilon))
            self.size = length / self._count if self._count < math.inf else size
            self._start, self._taken = t, 0

    def step_from(self, t: Any, limit: Any) -> tuple[TimeStep, Any, Any]:
        """The next step, the least size that one can have, and whether it has no more than that.

        The sizes of adaptive steps have no slopes, but for that of one which reaches the limit.
        """
        least, direction = stopped(10 * self._epsilon * abs(t) + self._tiny), self._direction
        if self._is_adaptive:
            target = t + direction * min(max(self.size, least), self._max_step)
        else:
            self._taken += 1
            target = self._start + direction * self.size * self._taken
            target = limit if self._taken == self._count else target
        target = limit if direction * (target - limit) >= 0 else target
        return TimeStep(t, target, target - t), least, self.size <= least

    def scale(self, step: TimeStep, factor: Any) -> None:
        if self._is_adaptive:
            self.size = stopped(abs(step.h) * factor)


def _grounded(system: System, t: Any, y: Any, least: Any) -> tuple[Any, Any]:
    """Set to 0 what is as good as there, so that a root of it stays defined. Says if any was.

    That is what has all but underflowed, or would get there in a few of the `least` steps,
    which are negative if they go backwards.
    """
    fall, size = stopped((-np.sign(y) * system.f(t, y), np.abs(y)))
    tiny = float(np.finfo(size.dtype).tiny) / system.epsilon
    is_there = (size > 0) & (
        size <= np.maximum(tiny, np.minimum(system.atol, 100 * least * fall.real))
    )
    return np.where(is_there, 0, y), np.any(is_there)


def _status_at(setup: Setup, start: Start) -> Any:
    is_finite = stopped(setup.holds(start.y) & np.all(np.isfinite(start.slope)))
    status = RUNNING if is_finite else Status.NOT_FINITE
    return np.int8(status if start.is_consistent else Status.INCONSISTENT)


def _status_after(t: Any, end: Any, is_stuck: Any, is_small: Any) -> Any:
    """Why the steps have ended. One that `is_stuck` could not shrink, and `is_small` if finite."""
    if is_stuck:
        return np.int8(Status.STEP_TOO_SMALL if is_small else Status.NOT_FINITE)
    if t == end:
        return np.int8(Status.FINISHED)
    return np.int8(Status.MAX_STEPS if math.isfinite(t) else Status.NOT_FINITE)


def _system(
    problem: Problem, setup: Setup, stops: Stops, start: Any, like: Any, numbers: Any, args: Any
) -> System:
    def slope_at(t: Any, y: Any) -> Any:
        return checked(integrand(called, problem.f, t, y, args, stops.are_given), like, "fun")

    # Many functions that take columns of states take one state too, and some only that.
    is_column = problem.is_vectorized and compiles(lambda: slope_at(start, like[:, None].copy()))

    def f(t: Any, y: Any) -> Any:
        return slope_at(stops.inside(t), (y[:, None] if is_column else y).copy())

    def jacobian(t: Any, y: Any) -> Any:
        found = densified(called(problem.jacobian, stops.inside(t), y.copy(), *args))
        return checked(found, np.outer(like, like), "jac")

    for function in (f, jacobian) if callable(problem.jacobian) else (f,):
        check_sweeps(setup.swept, args, lambda function=function: function(start, like))  # type: ignore[misc]

    (rtol, atol, span), limits, floor = numbers, np.finfo(setup.real), None
    epsilon, masses = float(limits.eps), problem.masses
    if problem.is_relative:
        # A slope that underflows is off by the smallest float, and a step multiplies that.
        floor = 4 * float(limits.smallest_subnormal) * min(max(1.0, abs(span)), 1 / epsilon)
    given = jacobian if callable(problem.jacobian) else problem.jacobian
    # The caller's may be a rough one, which such a method could not tell.
    may_replace = given is not None and problem.method.needs_exact_jacobian
    if may_replace and not np.iscomplexobj(like) and is_smooth(lambda y: f(start, y), like):
        if callable(given):
            zeros_like_result(lambda: jacobian(start, like))  # for its mistakes
        given = None
    system = System(
        f,
        given,
        masses.matrix,
        problem.sparsity,
        rtol,
        np.minimum(atol, setup.real(limits.max / 16)),  # far enough from overflow to divide by
        epsilon,
        floor,
        problem.is_compensated,
    )
    return system if problem.method.is_implicit else masses.divided(system, start, like)
