"""Hairer and Wanner's RODAS: order 4, stiffly accurate and L-stable. This is compiled."""

import math
from typing import Any

from shoal._frontend.library.support import blank, item, put, repeat, stopped, varies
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
from shoal.ode._methods.stiff_errors import Cubic, has_faded, squared_size
from shoal.ode._sample.system import System, larger

_GAMMA = 0.25
_NODES = (0.386, 0.21, 0.63, 1.0, 1.0, 1.0)
_TIME_WEIGHTS = (0.25, -0.1043, 0.1035, -0.0362, 0, 0)
_FIFTH_STAGE = (1.221224509226641, 6.019134481288629, 12.53708332932087, -0.687886036105895)
_STAGES = (
    (1.544,),
    (0.9466785280815826, 0.2557011698983284),
    (3.314825187068521, 2.896124015972201, 0.9986419139977817),
    _FIFTH_STAGE,
    (*_FIFTH_STAGE, 1),
    (*_FIFTH_STAGE, 1, 1),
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
# Beyond so many operations in a solve, the stages are a loop, and share their code.
_MOST_REPEATED = 200
# A longer slope would be spilled, which costs more than working it out again in the next step.
_LONGEST_KEPT = 12
# The squared error of a step at whose end the function is no longer as stiff.
_FADED = 1e3


class Rodas(OneStep):
    """A Rosenbrock method for stiff equations, which solves with one Jacobian for each step."""

    error_order = degree = 3
    is_implicit = outruns_solution = needs_exact_jacobian = True

    def __init__(self, system: System, t: Any, y: Any, slope: Any, rate: Any) -> None:
        super().__init__(system, t, y, slope, rate)
        self._linear = linear = Linearisation(system, t, y, is_exact=True)
        self._is_rolled = linear.solve_size is None or linear.solve_size > _MOST_REPEATED
        self._forgets_slope = not (self._is_rolled or linear.evaluations) and len(y) > _LONGEST_KEPT

    def counts(self, attempts: Any) -> Counts:
        linear = self._linear
        more = self._forgets_slope + linear.reads_time + linear.evaluations
        calls, jacobians = attempts * (len(_NODES) + more), 0 if linear.is_constant else attempts
        return Counts(calls + self.interpolants * len(_PROBES), jacobians, attempts)

    def attempt(self, system: System, step: TimeStep, y: Any) -> Trial:
        t, h, linear, drift = step.t, step.h, self._linear, None
        jacobian = linear.jacobian(system, t, y, self.slope, h)
        factors = linear.factored(system, jacobian, 1 / (_GAMMA * h), y)
        first = system.f(t, y) if self._forgets_slope else self.slope
        if linear.reads_time:
            later = step.time_at(stopped(min(1.0, math.sqrt(system.epsilon * (1 + abs(t / h))))))
            drift = (system.f(later, y) - first) * (h / (later - t))

        def solve(slope: Any, coupled: Any, time_weight: Any) -> Any:
            side = slope if coupled is None else slope + times_mass(system, coupled) * (1 / h)
            has_drift = drift is not None and (varies(time_weight) or time_weight)
            return linear.solve(factors, side + time_weight * drift if has_drift else side)

        find_stages = _in_a_loop if self._is_rolled else _written_out
        stages, following, slope, before, coupled = find_stages(system, step, y, first, solve)
        error = system.error(lambda norm: norm(stages[-1]), y, following)
        # The last stage is a correction at the step's end, and f is known on both sides of it.
        side, size = before + times_mass(system, coupled) * (1 / h), larger(y, following)
        if has_faded(system, 1 / (_GAMMA * h), side, stages[-1], slope - before, following, size):
            error = max(error, _FADED)
        return Trial(following, slope, max(error, factors.error), (stages, factors))

    def interpolant(self, system: System, step: TimeStep, y: Any, trial: Trial) -> Interpolant:
        """The dense output, whose error is what an implicit step would add to obey the ODE."""
        (stages, factors), linear = trial.work, self._linear
        self.interpolants += 1
        cubic = Cubic(trial.y - y, *[combine(row, stages) for row in _DENSE])
        at = alternating(y, list(cubic))

        def error_at(theta: Any) -> Any:
            slope = cubic.slope(theta) * (1 / step.h)
            defect = system.f(step.time_at(theta), at(theta)) - times_mass(system, slope)
            return linear.solve(factors, defect)

        if self._is_rolled:
            table = blank((len(_PROBES), len(y)), y.dtype)
            repeat(len(_PROBES), lambda k: put(table, k, error_at(item(_PROBES, k))))
            errors = [table[k] for k in tuple(range(len(_PROBES)))]
        else:
            errors = [error_at(theta) for theta in _PROBES]
        error = squared_size(system, errors, y, trial.y, cubic.blur(system, step))
        return Interpolant(at, error / _ALLOWANCE**2)


def _written_out(system: System, step: TimeStep, y: Any, slope: Any, solve: Any) -> Any:
    """The stages, the state and the slope at the end, and the last stage's slope and coupling."""
    stages: list[Any] = []
    coupled, rows = None, zip(_NODES, _STAGES, (*_COUPLINGS, ()), _TIME_WEIGHTS, strict=True)
    for node, row, coupling, time_weight in rows:
        before = slope
        stages.append(solve(before, coupled, time_weight))
        # Both sums come before the function, so that the stages can give up their registers.
        point = y + combine(row, stages)
        coupled = combine(coupling, stages) if coupling else coupled
        slope = system.f(step.time_at(node), point)
    return stages, point, slope, before, coupled


def _in_a_loop(system: System, step: TimeStep, y: Any, first_slope: Any, solve: Any) -> Any:
    """The same, with the function and the solve in the code once."""
    start, point, slope, before, coupled = [blank(len(y), y.dtype) for _ in tuple(range(5))]
    start[:], slope[:], coupled[:] = y, first_slope, 0
    table = blank((len(_NODES), len(y)), y.dtype)
    stages = [table[number] for number in tuple(range(len(_NODES)))]

    def combine_stages(number: int, at: Any) -> None:
        terms = [item(each, at) for each in stages[: number + 1]]
        put(point, at, item(start, at) + combine(_STAGES[number], terms))
        if number < len(_COUPLINGS):
            put(coupled, at, combine(_COUPLINGS[number], terms))

    def stage(current: Any) -> None:
        put(table, current, solve(slope, coupled, item(_TIME_WEIGHTS, current)))
        for number in tuple(range(len(stages))):
            if current == number:
                repeat(len(y), lambda at: combine_stages(number, at))  # noqa: B023
        if current == len(stages) - 1:
            before[:] = slope
        slope[:] = system.f(step.time_at(item(_NODES, current)), point)

    repeat(len(stages), stage)
    return stages, point, slope, before, coupled
