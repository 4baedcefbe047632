"""What the stepping loop asks of a method, and what methods share. This is compiled."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from shoal._frontend.library.support import order, stopped, varies, with_slope_of
from shoal.ode._methods.control import Control
from shoal.ode._sample.system import System

Weights = Sequence[float]


class TimeStep(NamedTuple):
    """A step from `t` to `target`, of the length `h`."""

    t: Any
    target: Any
    h: Any

    def time_at(self, theta: Any) -> Any:
        """The time at a fraction of the step. At 1 it is the target, which `t + h` may pass."""
        time = self.target if theta == 1 else self.t + theta * self.h
        return with_slope_of(time, self.t + theta * self.h) if order() and varies(theta) else time

    def time_within(self, theta: Any, limit: Any) -> Any:
        """The same for a fraction that may be just above 1, but never beyond `limit`."""
        time = self.time_at(theta)
        kept = limit if (time > limit if self.h > 0 else time < limit) else time
        return with_slope_of(stopped(kept), time) if order() else kept


class Trial(NamedTuple):
    """An attempted step. `error` is the square of the error norm, and good if it is below 1.

    It is NaN if the equations are not defined on the way. `slope` is that at the step's end, or
    None if the method has no use for it. `work` is the method's own.
    """

    y: Any
    slope: Any
    error: Any
    work: Any


class Interpolant(NamedTuple):
    """A step's dense output: `at` gives the state at a fraction of the step.

    `error` is as in `Trial`, or None if the step's own error covers the interpolant too.
    """

    at: Callable[[Any], Any]
    error: Any


class Counts(NamedTuple):
    """The numbers of evaluations of the function and of its Jacobian, and of factorisations."""

    nfev: Any
    njev: Any
    nlu: Any


class Stepper:
    """One sample's use of a method, with what the method keeps from step to step.

    The loop calls `attempt`, then `interpolant` if the step is good and its inside is needed, and
    then `conclude`. It may take another size than was asked for, so as to end at some time.
    """

    error_order: int  # of the first step's estimate
    degree: int  # the highest that an interpolant has, as a polynomial
    is_adaptive = True
    is_implicit = needs_exact_jacobian = False
    takes_complex = True
    # Whether a step can be right at its end, whatever the interpolant does on the way.
    outruns_solution = False

    def restart(self, system: System, y: Any, slope: Any, rate: Any) -> None:
        """Go on from a state that has no past. `slope` is f there, and `rate` is dy/dt."""
        raise NotImplementedError

    def attempt(self, system: System, step: TimeStep, y: Any) -> Trial:
        raise NotImplementedError

    def interpolant(self, system: System, step: TimeStep, y: Any, trial: Trial) -> Interpolant:
        raise NotImplementedError

    def conclude(
        self, system: System, step: TimeStep, y: Any, trial: Trial, error: Any, is_accepted: Any
    ) -> Any:
        """The ratio of the next step's size to this one's. `error` includes the interpolant's."""
        raise NotImplementedError

    def counts(self, attempts: Any) -> Counts:
        raise NotImplementedError


class OneStep(Stepper):
    """A stepper that keeps only the slope, and sizes each step by the errors of the last ones."""

    control: type[Control] = Control

    def __init__(self, system: System, t: Any, y: Any, slope: Any, rate: Any) -> None:
        self.interpolants = 0
        OneStep.restart(self, system, y, slope, rate)

    def restart(self, system: System, y: Any, slope: Any, rate: Any) -> None:
        self.slope, self._control = slope, self.control(self.error_order)

    def conclude(
        self, system: System, step: TimeStep, y: Any, trial: Trial, error: Any, is_accepted: Any
    ) -> Any:
        if is_accepted:
            self.slope = trial.slope
        return self._control.factor(error, is_accepted)


def combine(weights: Weights, stages: Sequence[Any]) -> Any:
    terms = [weight * stage for weight, stage in zip(weights, stages, strict=False) if weight]
    return sum(terms[1:], terms[0]) if terms else 0 * stages[0]


def alternating(y: Any, terms: list[Any]) -> Any:
    """y + theta (a + (1 - theta) (b + theta (c + ...)))."""

    def at(theta: Any) -> Any:
        total = terms[-1]
        for level in range(len(terms) - 2, -1, -1):
            total = terms[level] + (theta if level % 2 else 1 - theta) * total
        return y + theta * total

    return at
