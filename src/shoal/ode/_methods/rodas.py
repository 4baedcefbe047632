"""Hairer and Wanner's RODAS: order 4, stiffly accurate and L-stable. This is compiled."""

import math
from typing import Any

import numpy as np

from shoal._frontend.library.support import stopped
from shoal.ode._linear import Linearisation, times_mass
from shoal.ode._methods.stepper import (
    Counts,
    Interpolant,
    OneStep,
    TimeStep,
    Trial,
    alternating,
    combine,
)
from shoal.ode._system import System

_GAMMA = 0.25
_NODES = (0.386, 0.21, 0.63, 1.0, 1.0)
_TIME_WEIGHTS = (0.25, -0.1043, 0.1035, -0.0362, 0, 0)
_FIFTH_STAGE = (1.221224509226641, 6.019134481288629, 12.53708332932087, -0.687886036105895)
_STAGES = (
    (1.544,),
    (0.9466785280815826, 0.2557011698983284),
    (3.314825187068521, 2.896124015972201, 0.9986419139977817),
    _FIFTH_STAGE,
    (*_FIFTH_STAGE, 1),
)
# fmt: off
_COUPLINGS = (
    (-5.6688,),
    (-2.430093356833875, -0.2063599157091915),
    (-0.1073529058151375, -9.594562251023355, -20.47028614809616),
    (7.496443313967647, -10.24680431464352, -33.99990352819905, 11.7089089320616),
    (8.083246795921522, -7.981132988064893, -31.52159432874371, 16.31930543123136,
     -6.058818238834054),
)
_DENSE = (
    (10.12623508344586, -7.487995877610167, -34.80091861555747, -7.992771707568823,
     1.025137723295662),
    (-0.6762803392801253, 6.087714651680015, 16.43084320892478, 24.76722511418386,
     -6.594389125716872),
)
# fmt: on


# Where an interpolant is tested, and by how many tolerances it may be off there.
_PROBES, _ALLOWANCE = (0.27, 0.71), 2


class Rodas(OneStep):
    """A Rosenbrock method for stiff equations, which solves with one Jacobian for each step."""

    error_order = degree = 3
    is_implicit = outruns_solution = True

    def __init__(self, system: System, t: Any, y: Any, slope: Any, rate: Any) -> None:
        super().__init__(system, t, y, slope, rate)
        self._linear = Linearisation(system, t, y)

    def counts(self, attempts: Any) -> Counts:
        calls = attempts * (7 + self._linear.evaluations) + self.interpolants * len(_PROBES)
        return Counts(calls, 0 if self._linear.is_constant else attempts, attempts)

    def attempt(self, system: System, step: TimeStep, y: Any) -> Trial:
        t, h, slope, linear = step.t, step.h, self.slope, self._linear
        factors = linear.factored(
            system, linear.jacobian(system, t, y, slope, h), 1 / (_GAMMA * h), y
        )
        later = step.time_at(stopped(min(1.0, math.sqrt(system.epsilon * (1 + abs(t / h))))))
        drift = (system.f(later, y) - slope) * (h / (later - t))
        stages = [linear.solve(factors, slope + _TIME_WEIGHTS[0] * drift)]
        rows = zip(_NODES, _STAGES, _COUPLINGS, _TIME_WEIGHTS[1:], strict=True)
        for node, row, coupling, time_weight in rows:
            point = y + combine(row, stages)
            side = system.f(step.time_at(node), point) + times_mass(
                system, combine(coupling, stages)
            ) * (1 / h)
            stages.append(
                linear.solve(factors, side + time_weight * drift if time_weight else side)
            )
        following = point + stages[-1]
        error = system.error(lambda norm: norm(stages[-1]), y, following)
        return Trial(following, system.f(step.target, following), error, (stages, factors))

    def interpolant(self, system: System, step: TimeStep, y: Any, trial: Trial) -> Interpolant:
        """The dense output, whose error is what an implicit step would add to obey the ODE."""
        (stages, factors), linear = trial.work, self._linear
        self.interpolants += 1
        rise, (bend, twist) = trial.y - y, [combine(row, stages) for row in _DENSE]
        at, errors = alternating(y, [rise, bend, twist]), []
        # No step is short enough to remove what the rounding of time does to f. A share
        # of the rise beyond 1% would hide a jump.
        blur = min(system.epsilon * abs(step.t / step.h), 0.01) * np.abs(rise) / system.rtol
        for theta in _PROBES:
            slope = (rise + (1 - 2 * theta) * bend + theta * (2 - 3 * theta) * twist) * (1 / step.h)
            defect = system.f(step.time_at(theta), at(theta)) - times_mass(system, slope)
            errors.append(linear.solve(factors, defect))
        error = system.error(lambda norm: sum([norm(each) for each in errors]), y, trial.y, blur)
        return Interpolant(at, error / (len(errors) * _ALLOWANCE**2))
