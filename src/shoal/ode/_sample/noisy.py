"""One sample of a stochastic equation. All of this is compiled as a part of a kernel."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from shoal._frontend.derivatives.smoothness import integrand
from shoal._frontend.library.support import stopped
from shoal.ode._events.events import Events
from shoal.ode._methods.stepper import Counts, TimeStep
from shoal.ode._sample.calling import called, check_sweeps, checked, returned
from shoal.ode._sample.setup import Setup, Timetable
from shoal.ode._sample.times import Saver, Stops
from shoal.ode._sample.whole import Outcome
from shoal.ode._solution import RUNNING, Status


class NoisyProblem(NamedTuple):
    """The equations and the method, which are fixed at compile time."""

    drift: Callable[..., Any]
    diffusion: Callable[..., Any]
    method: str
    is_compensated: bool


def integrate_noisy(
    problem: NoisyProblem,
    setup: Setup,
    t: Any,
    end: Any,
    y: Any,
    table: Timetable,
    max_steps: int,
    dt: Any,
    rng: Any,
    *args: Any,
) -> Outcome:
    """Equal steps of at most `dt` lead from each time of `t_eval` or stop to the next."""
    if not t <= end < math.inf:
        raise ValueError("an SDE runs forwards for a finite time")
    saver = None if table.times is None else Saver(setup, table.times, table.saved, args, t, end)
    stops, events = Stops(setup, table.stops, args, t, end), Events(setup, args, t, y, None, dt)
    equation = _Equation(problem, stops, args)
    check_sweeps(setup.swept, args, lambda: (equation.drift(t, y), equation.spread(t, y)))
    # The rounding of the times must not add a step.
    steps, slack = 0, 4 * float(np.finfo(y.dtype).eps) * max(abs(t), abs(end))
    status, lost = _status_of(setup, y), np.zeros_like(y)
    while True:
        while saver is not None and saver.cursor.is_due(stops.reach(t)):
            saver.save(y)
        if status != RUNNING or t == end or steps == max_steps:
            break
        if stops.is_due(t):
            y = stops.passed(t, y)[1]
            events.resume_roughly(t, y)
            status, lost = _status_of(setup, y), np.zeros_like(y)
        start, stop = t, stops.limit
        stop = saver.cursor.next if saver is not None and saver.cursor.is_before(stop) else stop
        count = max(1, math.ceil(stopped((stop - start - min(slack, (stop - start) / 16)) / dt)))
        h, taken = (stop - start) / count, 0
        while status == RUNNING and taken < count and steps + taken < max_steps:
            step = TimeStep(t, stop if taken + 1 == count else start + (taken + 1) * h, h)
            rise = equation.rise(step, y, rng)
            if problem.is_compensated:
                # Kahan's sum, or else the drift of a short step would be rounded away.
                rise += lost
                lost = stopped(rise - ((y + rise) - y))
            if (status := _status_of(setup, y + rise)) == RUNNING:
                (t, y, status), taken = _after_events(setup, events, step, y, rise), taken + 1
        steps += taken
    if status == RUNNING:
        status = np.int8(Status.FINISHED if t == end else Status.MAX_STEPS)
    counts = Counts(steps * (2 if problem.method == "Heun" else 1), 0, 0)
    return Outcome(t, y, status, steps, counts, events.crossings())


def _after_events(setup: Setup, events: Events, step: TimeStep, y: Any, rise: Any) -> Any:
    """The time, the state and the status after a step.

    A reset waits for its end, since dropping the noise after a crossing would bias the path.
    """
    t, following = step.target, y + rise
    if events.look_at(t, following):
        findings = events.locate(step, following, lambda theta: y + theta * rise, t)
        events.keep(findings)
        t, following = findings.end.past, findings.end.y
    status, must_reset = events.advance()
    if must_reset & (status == RUNNING):
        following = events.reset(t, following)
        events.resume_roughly(t, following)
        status = _status_of(setup, following)
    return t, following, status


def _status_of(setup: Setup, y: Any) -> Any:
    return np.int8(RUNNING if stopped(setup.holds(y)) else Status.NOT_FINITE)


class _Equation(NamedTuple):
    """One sample's drift and diffusion."""

    problem: NoisyProblem
    stops: Stops
    args: Any

    def rise(self, step: TimeStep, y: Any, rng: Any) -> Any:
        """What one step adds to the state."""
        t, h, root, method = step.t, step.h, math.sqrt(step.h), self.problem.method
        slope, spread = self.drift(t, y), self.spread(t, y)
        drift, normal = h * slope, rng.standard_normal(spread.shape[-1])
        rise = drift + _applied(spread, root * normal)
        if method == "Heun":
            later, guess = step.target, y + rise
            again = h * self.drift(later, guess) + _applied(
                self.spread(later, guess), root * normal
            )
            return 0.5 * (rise + again)
        # Platen's form, with differences in place of the derivatives.
        if method == "Milstein" and spread.ndim == 1:
            change = self.spread(t, y + drift + spread * root) - spread
            rise += change * (0.5 * root) * (normal * normal - 1)
        elif method == "Milstein":
            for j in range(len(normal)):
                change = self.spread(t, y + drift + spread[:, j] * root) - spread
                rise += (0.5 * root) * (normal[j] * (change @ normal) - change[:, j])
        return rise

    def drift(self, t: Any, y: Any) -> Any:
        return checked(self._call(self.problem.drift, t, y), y, "drift")

    def spread(self, t: Any, y: Any) -> Any:
        value = returned(self._call(self.problem.diffusion, t, y), "diffusion")
        if value.ndim == 2:
            return checked(value, np.zeros((len(y), value.shape[1]), y.dtype), "diffusion")
        return checked(value + 0 * y if not value.ndim else value, y, "diffusion")

    def _call(self, function: Any, t: Any, y: Any) -> Any:
        stops = self.stops
        return integrand(called, function, stops.inside(t), y.copy(), self.args, stops.are_given)


def _applied(spread: Any, increments: Any) -> Any:
    return spread * increments if spread.ndim == 1 else spread @ increments
