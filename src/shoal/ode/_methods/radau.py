"""Radau IIA of order 5, as in Hairer and Wanner's second volume, IV.8. This is compiled.

The eigenvectors of the method's matrix split the three stages into a real and a complex vector.
"""

import math
from typing import Any

import numpy as np

from shoal._frontend.library.support import item, repeat, stopped
from shoal.ode._linear import times_mass
from shoal.ode._methods.control import LEAST_FACTOR, MOST_FACTOR, growth
from shoal.ode._methods.newton import Iteration, Newton
from shoal.ode._methods.stepper import Interpolant, TimeStep, Trial, alternating, combine
from shoal.ode._methods.stiff_errors import Cubic, has_faded, is_damped, squared_size
from shoal.ode._sample.system import System

_NODES = ((4 - math.sqrt(6)) / 10, (4 + math.sqrt(6)) / 10, 1.0)
# Two eigenvalues of the matrix's inverse, and their right and left eigenvectors.
_REAL, _COMPLEX = 3.637834252744496, 2.6810828736277523 + 3.0504301992474105j
_FROM_REAL = (0.09443876248897524, 0.2502131229653333, 1.0)
_FROM_COMPLEX = (
    -0.1412552950209542 + 0.030029194105147424j,
    0.20412935229379994 - 0.3829421127572619j,
    1 + 0j,
)
_TO_REAL = (4.178718591551905, 0.32768282076106237, 0.5233764454994495)
_TO_COMPLEX: Any = (
    -4.178718591551905 - 0.5028726349457868j,
    -0.32768282076106237 + 2.571926949855605j,
    0.47662355450055044 - 0.5960392048282249j,
)
# A Jacobian is kept if the iteration is this quick, and a step if it could grow only so little.
_QUICK_RATE, _LEAST_GROWTH = 1e-3, 1.2
# Where the interpolant is furthest off, and by how many tolerances it may be.
_PROBES, _ALLOWANCE = (0.39, 0.86), 2


class Radau(Newton):
    """An implicit Runge-Kutta method for stiff equations: L-stable, and stiffly accurate."""

    error_order = degree = 3
    shifts, most_passes = (_REAL, _COMPLEX), 6
    outruns_solution, takes_complex = True, False

    def restart(self, system: System, y: Any, slope: Any, rate: Any) -> None:
        super().restart(system, y, slope, rate)
        self._last = Cubic(np.zeros_like(y), np.zeros_like(y), np.zeros_like(y))
        self._last_h, self._last_growth, self._was_accepted = math.inf, 0.0, False

    def attempt(self, system: System, step: TimeStep, y: Any) -> Trial:
        tolerance = min(0.03, math.sqrt(np.min(system.rtol)))
        iteration = self.begin(system, step, y, step.h, tolerance)
        cubic = self._collocated(system, step, y, iteration)
        following, slope, error = y + cubic.rise, self.slope, math.inf

        # The error is what an implicit step would add to obey the ODE at the start. A stiff
        # component that starts off its course needs a second estimate, from where the first points.
        # If it is good, one more at the end tries whether the function is still as stiff.
        is_due, may_repeat, is_at_end = iteration.has_converged, not self._was_accepted, False
        side, shift = _defect(system, step, cubic, 0, slope), _REAL / step.h
        while is_due:
            estimate, repeats = self.linear.solve(self.factors[0], side), False
            if not is_at_end:
                error = squared_size(system, [estimate], y, following)
                repeats, may_repeat = may_repeat & (error >= 1), False
            point = np.where(repeats, y, following) + np.where(repeats | is_at_end, estimate, 0)
            found = system.f(step.t if repeats else step.target, point)
            self.evaluations += 1
            if is_at_end:
                size, is_due = np.abs(following), False
                if has_faded(system, shift, side, estimate, found - slope, following, size):
                    error, iteration.has_converged = math.inf, False
            else:
                slope, is_at_end = found, not repeats
                side = _defect(system, step, cubic, 0.0 if repeats else 1.0, slope)
                is_due = repeats | ((error < 1) & is_damped(system, shift, side, following))
        return Trial(following, slope, error, (cubic, iteration))

    def _collocated(self, system: System, step: TimeStep, y: Any, iteration: Iteration) -> Cubic:
        """The polynomial that obeys the ODE at the nodes, starting from the last step's."""
        ratio = stopped(step.h / self._last_h)
        guesses = [self._last.beyond(node * ratio) for node in _NODES]
        real, mixed = combine(_TO_REAL, guesses), combine(_TO_COMPLEX, guesses)
        while iteration.goes_on:
            real_side, mixed_side = _residuals(system, step, y, real, mixed)
            real_move = self.linear.solve(self.factors[0], real_side)
            mixed_move = self.linear.solve(self.factors[1], mixed_side)
            real, mixed = real + real_move, mixed + mixed_move
            following = y + (real + mixed.real)
            size = squared_size(system, [real_move, mixed_move.real, mixed_move.imag], y, following)
            iteration.examine(system, step.h, y, following, real_side, real_move)
            iteration.judge(size, is_applied=True)
        self.evaluations += len(_NODES) * iteration.passes
        rise = real + mixed.real
        early, late = [
            (_stage(i, real, mixed) * (1 / _NODES[i]) - rise) * (1 / (1 - _NODES[i]))
            for i in (0, 1)
        ]
        twist = (late - early) * (1 / (_NODES[1] - _NODES[0]))
        return Cubic(rise, early - _NODES[0] * twist, twist)

    def interpolant(self, system: System, step: TimeStep, y: Any, trial: Trial) -> Interpolant:
        """The collocation polynomial. The step's error covers it, but for stiff components."""
        cubic, error = trial.work[0], 0.0
        at = alternating(y, list(cubic))
        undamped = _defect(system, step, cubic, 0, self.slope) * (step.h / _REAL)
        is_mild = squared_size(system, [undamped], y, trial.y) <= min(1.0, 4 * trial.error)
        if system.mass is not None or not is_mild:
            blur = cubic.blur(system, step)
            for i in range(len(_PROBES)):
                slope = system.f(step.time_at(_PROBES[i]), at(_PROBES[i]))
                defect = _defect(system, step, cubic, _PROBES[i], slope)
                estimate = self.linear.solve(self.factors[0], defect)
                error += squared_size(system, [estimate], y, trial.y, blur)
            self.evaluations += len(_PROBES)
        return Interpolant(at, error / (len(_PROBES) * _ALLOWANCE**2))

    def conclude(
        self, system: System, step: TimeStep, y: Any, trial: Trial, error: Any, is_accepted: Any
    ) -> Any:
        cubic, iteration = trial.work
        possible, h = growth(error, self.error_order), stopped(step.h)
        # Gustafsson's controller expects an error that has grown to go on growing.
        trend = possible * (h / self._last_h) / self._last_growth if self._last_growth > 0 else 1.0
        factor = iteration.safety() * possible * min(1.0, trend)
        factor = min(MOST_FACTOR, max(LEAST_FACTOR, factor))
        if is_accepted:
            self._last, self._last_h, self._last_growth = cubic, h, possible
            self.advance(trial.slope)
            self.wants_jacobian = (iteration.needed > 2) & (iteration.rate > _QUICK_RATE)
            factor = 1.0 if (factor < _LEAST_GROWTH) & (not self.wants_jacobian) else factor
        elif not iteration.has_converged:
            factor = self.after_failure()
            if not np.all(np.isfinite(trial.y)):  # the guess may have left the function's domain
                self._last_h, self._last_growth = math.inf, 0.0
        self._was_accepted = is_accepted
        return factor


def _residuals(system: System, step: TimeStep, y: Any, real: Any, mixed: Any) -> tuple[Any, Any]:
    """By how much the stages fail to obey the ODE. The function is in the code once."""
    real_side = times_mass(system, real) * (-_REAL / step.h)
    mixed_side = times_mass(system, mixed) * (-_COMPLEX * (1 / step.h))

    def add(i: Any) -> None:
        nonlocal real_side, mixed_side
        slope = system.f(step.time_at(item(_NODES, i)), y + _stage(i, real, mixed))
        real_side = real_side + item(_TO_REAL, i) * slope
        mixed_side = mixed_side + item(_TO_COMPLEX, i) * slope

    repeat(len(_NODES), add)
    return real_side, mixed_side


def _stage(i: Any, real: Any, mixed: Any) -> Any:
    weight = item(_FROM_COMPLEX, i)
    return item(_FROM_REAL, i) * real + weight.real * mixed.real - weight.imag * mixed.imag


def _defect(system: System, step: TimeStep, cubic: Cubic, theta: Any, slope: Any) -> Any:
    return slope - times_mass(system, cubic.slope(theta)) * (1 / step.h)
