"""Explicit Runge-Kutta methods. This is compiled."""

import math
from collections.abc import Sequence
from typing import Any

from shoal.ode._methods import dop853_coefficients as dop853
from shoal.ode._methods.stepper import (
    Counts,
    Interpolant,
    OneStep,
    TimeStep,
    Trial,
    Weights,
    alternating,
    combine,
)
from shoal.ode._system import System

# A dense output's weights are larger than a step's, and must not overflow where those did not.
_HEADROOM = 32
# Where stiffness spoils DOP853's interpolant, its error is 0.0012 of its last term's coefficient.
# Elsewhere that overstates the error, so it may be 100 tolerances.
_DOP853_LAST_TERM = 0.0012 / 100


class RungeKutta(OneStep):
    """An explicit method whose last stage is the slope at the end of the step.

    Row i of `dense` has the stages' weights in the coefficient of theta ** (i + 2).
    """

    nodes: Weights
    stages: Sequence[Weights]
    errors: Weights
    dense: Sequence[Weights]
    dense_evaluations = 0

    def counts(self, attempts: Any) -> Counts:
        return Counts(
            attempts * len(self.stages) + self.interpolants * self.dense_evaluations, 0, 0
        )

    def attempt(self, system: System, step: TimeStep, y: Any) -> Trial:
        stages, h = [self.slope], step.h
        for node, row in zip(self.nodes, self.stages, strict=True):
            following = y + h * combine(row, stages)
            stages.append(system.f(step.time_at(node), following))
        return Trial(following, stages[-1], self.error(system, y, following, stages, h), stages)

    def error(self, system: System, y: Any, following: Any, stages: list[Any], h: Any) -> Any:
        if not self.is_adaptive:
            return 0.0
        return system.error(lambda norm: norm(h * combine(self.errors, stages)), y, following)

    def interpolant(self, system: System, step: TimeStep, y: Any, trial: Trial) -> Interpolant:
        """The dense output, of the same order as the solution whose error the step measures.

        So its error is like the step's, and needs no test of its own.
        """
        terms = _shrunken_terms(self.dense, trial.work)

        def at(theta: Any) -> Any:
            total = terms[-1]
            for term in terms[-2::-1]:
                total = term + theta * total
            return y + (step.h * theta) * (trial.work[0] + (_HEADROOM * theta) * total)

        return Interpolant(at, None)


class Dop853(RungeKutta):
    """Dormand and Prince's method of order 8, with its own error estimate and dense output."""

    nodes, stages = dop853.NODES[:12], dop853.STAGES[:12]
    error_order, degree, dense_evaluations = 7, 7, 3

    def error(self, system: System, y: Any, following: Any, stages: list[Any], h: Any) -> Any:
        def estimate(norm: Any) -> Any:
            fifth = norm(h * combine(dop853.FIFTH_ORDER_ERROR, stages))
            third = norm(h * combine(dop853.THIRD_ORDER_ERROR, stages))
            is_scaled = fifth > 0 and third < math.inf
            return fifth * (fifth / (fifth + 0.01 * third)) if is_scaled else fifth

        return system.error(estimate, y, following)

    def interpolant(self, system: System, step: TimeStep, y: Any, trial: Trial) -> Interpolant:
        self.interpolants += 1
        stages, h = list(trial.work), step.h
        for node, row in zip(dop853.NODES[12:], dop853.STAGES[12:], strict=True):
            stages.append(system.f(step.time_at(node), y + h * combine(row, stages)))
        rise = trial.y - y
        terms = [rise, h * stages[0] - rise, 2 * rise - h * (trial.slope + stages[0])]
        terms += [(_HEADROOM * h) * term for term in _shrunken_terms(dop853.DENSE, stages)]
        error = system.error(lambda norm: norm(terms[-1] * _DOP853_LAST_TERM), y, trial.y)
        # An interpolant that passes does not affect the next step's size, which is then SciPy's.
        return Interpolant(alternating(y, terms), 0.0 if error < 1 else error)


def _shrunken_terms(rows: Sequence[Weights], stages: Sequence[Any]) -> list[Any]:
    return [combine([weight / _HEADROOM for weight in row], stages) for row in rows]
