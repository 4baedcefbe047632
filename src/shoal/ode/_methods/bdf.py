"""Shampine and Reichelt's numerical differentiation formulas of orders 1 to 5. This is compiled.

The past is kept as backward differences at equal steps. Those beyond the order are 0, so samples
of different orders do the same arithmetic.
"""

import math
from typing import Any

import numpy as np

from shoal.ode._linear import times_mass
from shoal.ode._methods.control import LEAST_FACTOR, MOST_FACTOR, growth
from shoal.ode._methods.newton import (
    Newton,
    is_about,
)
from shoal.ode._methods.stepper import Interpolant, TimeStep, Trial, combine
from shoal.ode._methods.stiff_errors import squared_size
from shoal.ode._sample.system import System

_ORDERS = (1, 2, 3, 4, 5)
_KAPPAS = (-0.185, -1 / 9, -0.0823, -0.0415, 0.0)
_GAMMAS = (1.0, 3 / 2, 11 / 6, 25 / 12, 137 / 60)
_LEADING = tuple((1 - kappa) * gamma for kappa, gamma in zip(_KAPPAS, _GAMMAS, strict=True))
_ERRORS = tuple(_KAPPAS[k - 1] * _GAMMAS[k - 1] + 1 / (k + 1) for k in _ORDERS)
# Row k - 1 has the weights in the k-th difference of the states 1, 2, ... steps back.
_DIFFERENCING = tuple(tuple((-1) ** m * math.comb(k, m) for m in _ORDERS) for k in _ORDERS)
_NEWTON_TOLERANCE = 0.03


class Bdf(Newton):
    """A multistep method for stiff equations, which holds its order and step for a few steps."""

    error_order, degree = 1, 5
    shifts, most_passes = (1.0,), 4

    def restart(self, system: System, y: Any, slope: Any, rate: Any) -> None:
        super().restart(system, y, slope, rate)
        self._differences = [rate, *[np.zeros_like(y) for _ in _ORDERS[1:]]]
        self._h, self._order, self._equal_steps = 1.0, 1, 0
        self._last_correction, self._trusts_prediction = np.zeros_like(y), True

    def attempt(self, system: System, step: TimeStep, y: Any) -> Trial:
        self._equal_steps = self._equal_steps if is_about(step.h, self._h) else 0
        differences = _rescaled(self._differences, self._order, step.h / self._h)
        self._differences, self._h = differences, step.h
        leading = _of_order(_LEADING, self._order)
        iteration = self.begin(system, step, y, step.h / leading, _NEWTON_TOLERANCE)
        predicted, past = sum(differences[1:], differences[0]), combine(_GAMMAS, differences)

        # The last correction is left out, so f is known to be defined at the step's end.
        rise, slope = predicted if self._trusts_prediction else np.zeros_like(y), self.slope
        move = np.zeros_like(y)
        while iteration.goes_on:
            rise = rise + move
            slope = system.f(step.target, y + rise)
            side = slope - times_mass(system, past + leading * (rise - predicted)) * (1 / step.h)
            move = self.linear.solve(self.factors[0], side)
            iteration.examine(system, step.h, y, y + rise, side, move)
            iteration.judge(squared_size(system, [move], y, y + rise), is_applied=False)
        self.evaluations += iteration.passes

        following, correction = y + rise, rise - predicted
        error = _error(system, self._order, correction, following)
        error = error if iteration.has_converged else math.inf
        return Trial(following, slope, error, (correction, iteration))

    def interpolant(self, system: System, step: TimeStep, y: Any, trial: Trial) -> Interpolant:
        """The formula's own polynomial. The step's error is how far that is from the last one."""
        first, *others = self._advanced(trial.work[0], self._order)

        def at(theta: Any) -> Any:
            terms = [w * each for w, each in zip(_basis(theta - 1)[1:], others, strict=True)]
            return y + sum(terms, theta * first)

        return Interpolant(at, None)

    def conclude(
        self, system: System, step: TimeStep, y: Any, trial: Trial, error: Any, is_accepted: Any
    ) -> Any:
        (correction, iteration), order, factor = trial.work, self._order, 1.0
        self._equal_steps = self._equal_steps + 1 if is_accepted else 0
        self._trusts_prediction = bool(np.all(np.isfinite(trial.slope)))
        if not iteration.has_converged:
            factor = self.after_failure()
            order = order if self._trusts_prediction else max(order - 1, 1)
        elif (not is_accepted) | (self._equal_steps > order):
            order, factor = self._best_order(system, trial, error, is_accepted)
            most = MOST_FACTOR if is_accepted else 0.9
            factor = min(most, max(LEAST_FACTOR, iteration.safety() * factor))
            self._equal_steps = 0
        if is_accepted:
            self._differences, self._last_correction = self._advanced(correction, order), correction
            self.advance(trial.slope)
        else:
            self._differences = _up_to(order, self._differences)
        self._order = order
        return factor

    def _advanced(self, correction: Any, order: Any) -> list[Any]:
        """The differences at the end of the step, for going on at this order."""
        sums = [correction]
        for difference in self._differences[::-1]:
            sums = [difference + sums[0], *sums]
        return _up_to(order, sums[:-1])

    def _best_order(
        self, system: System, trial: Trial, error: Any, can_rise: Any
    ) -> tuple[Any, Any]:
        """Of this order and its neighbours, the one with the longest step, and its factor."""
        order, correction = self._order, trial.work[0]
        best, factor = order, growth(error, order)
        neighbours = (
            (order - 1, order > 1, _of_order(self._differences, order) + correction),
            (order + 1, can_rise & (order < _ORDERS[-1]), correction - self._last_correction),
        )
        for other, exists, difference in neighbours:
            longer = growth(_error(system, other, difference, trial.y), other)
            if exists & (longer > factor):
                best, factor = other, longer
        return best, factor


def _error(system: System, order: Any, difference: Any, y: Any) -> Any:
    """A formula's error, from the next higher difference at the state `y` that it leads to."""
    return squared_size(system, [_of_order(_ERRORS, order) * difference], y, y)


def _of_order(items: Any, order: Any) -> Any:
    found = items[0]
    for k in _ORDERS[1:]:
        found = items[k - 1] if order == k else found
    return found


def _up_to(order: Any, differences: list[Any]) -> list[Any]:
    return [differences[0], *[np.where(k <= order, differences[k - 1], 0) for k in _ORDERS[1:]]]


def _basis(steps: Any) -> list[Any]:
    """The differences' weights in the change of the state over so many steps."""
    weights = [steps]
    for k in _ORDERS[1:]:
        weights.append(weights[-1] * (steps + (k - 1)) * (1 / k))
    return weights


def _rescaled(differences: list[Any], order: Any, ratio: Any) -> list[Any]:
    """The same polynomial's differences, at steps that are `ratio` times as long."""
    by_difference = list(zip(*[_basis(-m * ratio) for m in _ORDERS], strict=True))

    def term(new: int, old: int) -> Any:
        # The weight of a difference that is not in use may have overflowed.
        weight = combine(_DIFFERENCING[new - 1], by_difference[old - 1]) if old <= order else 0.0
        return weight * differences[old - 1]

    return [sum([term(k, old) for old in _ORDERS[k:]], term(k, k)) for k in _ORDERS]
