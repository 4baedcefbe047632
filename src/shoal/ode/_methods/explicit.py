"""Explicit Runge-Kutta methods. This is compiled."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from shoal._frontend.library.support import stopped
from shoal.ode._methods import dop853_coefficients as dop853
from shoal.ode._methods import vern9_coefficients as vern9
from shoal.ode._methods.control import ForeseeingControl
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
from shoal.ode._sample.system import System

# A dense output's weights are larger than a step's, and must not overflow where those did not.
_HEADROOM = 32


class RungeKutta(OneStep):
    """An explicit method whose last stage is the slope at the end of the step.

    Row i of `dense` has the stages' weights in the coefficient of theta ** (i + 2).
    """

    nodes: Weights
    stages: Sequence[Weights]
    errors: Weights
    dense: Sequence[Weights]
    dense_nodes: Weights = ()

    def __init__(self, system: System, t: Any, y: Any, slope: Any, rate: Any) -> None:
        super().__init__(system, t, y, slope, rate)
        self._lost = np.zeros_like(y) if system.is_compensated else None

    def restart(self, system: System, y: Any, slope: Any, rate: Any) -> None:
        super().restart(system, y, slope, rate)
        self._lost = np.zeros_like(y) if system.is_compensated else None

    def attempt(self, system: System, step: TimeStep, y: Any) -> Trial:
        first = step.h * self.slope if system.is_compensated else self.slope
        stages = _Stages(system, step, y, self._lost, [first])
        for node, row in zip(self.nodes, self.stages, strict=True):
            rise, following, slope = stages.add(node, row)
        # Kahan's sum: what the state could not hold is added to the next step.
        lost = stopped(rise - (following - y)) if system.is_compensated else None
        error = self.error(system, y, following, stages) if self.is_adaptive else 0.0
        return Trial(following, slope, error, (stages, lost))

    def error(self, system: System, y: Any, following: Any, stages: "_Stages") -> Any:
        return system.error(lambda norm: norm(stages.rise(self.errors)), y, following)

    def interpolant(self, system: System, step: TimeStep, y: Any, trial: Trial) -> Interpolant:
        """The dense output, of the same order as the solution whose error the step measures.

        So its error is like the step's, and needs no test of its own.
        """
        first, terms = step.h * self.slope, trial.work[0].shrunken_rises(self.dense)

        def at(theta: Any) -> Any:
            total = terms[-1]
            for term in terms[-2::-1]:
                total = term + theta * total
            return y + theta * (first + (_HEADROOM * theta) * total)

        return Interpolant(at, None)

    def conclude(
        self, system: System, step: TimeStep, y: Any, trial: Trial, error: Any, is_accepted: Any
    ) -> Any:
        if system.is_compensated and is_accepted:
            self._lost = trial.work[1]
        return super().conclude(system, step, y, trial, error, is_accepted)

    def counts(self, attempts: Any) -> Counts:
        return Counts(attempts * len(self.stages) + self.interpolants * len(self.dense_nodes), 0, 0)


class _Stages(NamedTuple):
    """A step's slopes so far.

    In a compensated step they are `kept` times the step's length, and each but the first less the
    first. The weights are large and nearly cancel, so sums of those differences round far less.
    """

    system: System
    step: TimeStep
    y: Any
    lost: Any
    kept: list[Any]

    def add(self, node: float, row: Weights) -> tuple[Any, Any, Any]:
        """One more stage: its rise, its state and its slope."""
        if self.lost is None:
            rise = self.rise(row)
        else:
            rise = combine((1, *row[1:]), [self.lost, *self.kept[1:]]) + node * self.kept[0]
        state = self.y + rise
        slope = self.system.f(self.step.time_at(node), state)
        self.kept.append(slope if self.lost is None else self.step.h * slope - self.kept[0])
        return rise, state, slope

    def rise(self, weights: Weights) -> Any:
        """The step's length times a sum of slopes. If it is compensated, the weights add to 0."""
        if self.lost is None:
            # With the largest weight taken out, its term needs no multiplication.
            at = max(tuple(range(len(weights))), key=lambda at: abs(weights[at]))
            others = [(i != at) * weight / weights[at] for i, weight in enumerate(weights)]
            return (self.step.h * weights[at]) * combine((1, *others), [self.kept[at], *self.kept])
        return combine(weights[1:], self.kept[1:])

    def shrunken_rises(self, rows: Sequence[Weights]) -> list[Any]:
        return [self.rise([weight / _HEADROOM for weight in row]) for row in rows]


class _HighOrder(RungeKutta):
    """A method whose dense output takes more stages, and corrects the cubic through both ends.

    Where stiffness spoils it, its error is the share `spoilt` of its last term's coefficient.
    Elsewhere that overstates the error, so it may be 100 tolerances.
    """

    dense_stages: Sequence[Weights]
    spoilt: float

    def interpolant(self, system: System, step: TimeStep, y: Any, trial: Trial) -> Interpolant:
        self.interpolants += 1
        stages, h = trial.work[0]._replace(kept=list(trial.work[0].kept)), step.h
        for node, row in zip(self.dense_nodes, self.dense_stages, strict=True):
            stages.add(node, row)
        rise, first = trial.y - y, self.slope
        terms = [rise, h * first - rise, 2 * rise - h * (trial.slope + first)]
        terms += [_HEADROOM * term for term in stages.shrunken_rises(self.dense)]
        error = system.error(lambda norm: norm(terms[-1] * (self.spoilt / 100)), y, trial.y)
        # An interpolant that passes does not affect the next step's size, which is then SciPy's.
        return Interpolant(alternating(y, terms), 0.0 if error < 1 else error)


class Dop853(_HighOrder):
    """Dormand and Prince's method of order 8, with its own error estimate."""

    nodes, stages = dop853.NODES[:12], dop853.STAGES[:12]
    dense_nodes, dense_stages, dense = dop853.NODES[12:], dop853.STAGES[12:], dop853.DENSE
    error_order, degree, spoilt = 7, 7, 0.0012

    def error(self, system: System, y: Any, following: Any, stages: _Stages) -> Any:
        def estimate(norm: Any) -> Any:
            fifth = norm(stages.rise(dop853.FIFTH_ORDER_ERROR))
            third = norm(stages.rise(dop853.THIRD_ORDER_ERROR))
            is_scaled = fifth > 0 and third < math.inf
            return fifth * (fifth / (fifth + 0.01 * third)) if is_scaled else fifth

        return system.error(estimate, y, following)


class Vern9(_HighOrder):
    """Verner's pair of order 9(8)."""

    nodes, stages = (*vern9.NODES, 1), (*vern9.STAGES, vern9.WEIGHTS)
    # So that at the least `rtol`, the steps' errors add up to no more than their roundings.
    errors = tuple(8 * weight for weight in vern9.ERRORS)
    dense_nodes, dense_stages, dense = vern9.DENSE_NODES, vern9.DENSE_STAGES, vern9.DENSE
    error_order, degree, spoilt, control = 8, 8, 0.0012, ForeseeingControl
