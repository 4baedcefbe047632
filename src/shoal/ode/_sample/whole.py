"""One sample's whole solve, from the caller's values to its results. This is compiled."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from shoal._frontend.library.support import order, stopped, with_slope_of
from shoal.ode._methods.stepper import Counts
from shoal.ode._sample.calling import called, check_sweeps, zeros_like_result
from shoal.ode._sample.setup import Setup, Timetable
from shoal.ode._sample.times import observed


class Crossings(NamedTuple):
    """For each event: the times and the states of the crossings that are kept, and their count."""

    times: Any
    states: Any
    counts: Any


class Outcome(NamedTuple):
    """How a sample's solve has ended."""

    t: Any
    y: Any
    status: Any
    steps: Any
    counts: Counts
    crossings: Crossings


class Sample(NamedTuple):
    """One sample's solve: `integrate(problem, setup, t0, t1, y0, table, *settings, *args)`."""

    integrate: Callable[..., Outcome]
    problem: Any
    setup: Setup
    span: Any
    y0: Any
    settings: Any
    args: Any

    def solved(self, table: Timetable) -> Outcome:
        setup = self.setup
        start = *map(setup.real, self.span), self.y0.astype(setup.state)
        check_sweeps(setup.swept, self.args, lambda: self._call_back(start[0], start[2]))
        return self.integrate(self.problem, setup, *start, table, *self.settings, *self.args)

    def at_end(self, outcome: Outcome) -> Any:
        """What is stored if there is no `t_eval`."""
        return observed(self.setup, outcome.t, outcome.y, self.args)

    def stored_form(self) -> Any:
        """Zeros like what is stored for each time."""
        setup, t, y = self.setup, self.setup.real(self.span[0]), self.y0.astype(self.setup.state)
        return zeros_like_result(lambda: observed(setup, t, y, self.args))

    def solved_with_values(self, times: Any, stops: Any) -> tuple[Outcome, Any]:
        """The outcome and the values at the times, with slopes, and in the results' type."""
        setup, like = self.setup, self.stored_form()
        count = 1 if times is None else len(np.ravel(times))
        saved = np.full(len(like) * count, math.nan, like.dtype)
        outcome = self.solved(Timetable(times if count else None, stops, saved))
        t, y, status, _, _, crossings = outcome
        values = self.at_end(outcome)[:, None] if times is None else saved.reshape(len(like), count)
        # Only the tangents may have taken too many steps, so a failure must show in the slopes.
        spoiled = np.sum(y).real * math.nan if order() and stopped(status < 0) else 0.0

        def finished(x: Any) -> Any:
            return setup.as_result(with_slope_of(x, x + spoiled) if order() else x)

        t = finished(t) if crossings.times else setup.as_result(t)
        crossings = Crossings(
            *[tuple(map(finished, each)) for each in crossings[:2]], crossings.counts
        )  # type: ignore[call-arg]
        return outcome._replace(t=t, y=finished(y), crossings=crossings), finished(values)

    def _call_back(self, t: Any, y: Any) -> None:
        events, _, jump, observe = self.setup.callbacks
        functions = [each for event in events or () for each in (event.function, event.reset)]
        for function in (*functions, observe):
            if function is not None:
                called(function, t, y.copy(), *self.args)
        if jump is not None:
            called(jump, int(t), t, y.copy(), *self.args)
