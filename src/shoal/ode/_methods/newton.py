"""What the methods share that solve their equations by Newton's iteration. This is compiled."""

import math
from typing import Any

import numpy as np

from shoal._frontend.library.support import order, stopped
from shoal.ode._linear import Factors, Linearisation
from shoal.ode._methods.stepper import Counts, Stepper, TimeStep
from shoal.ode._methods.stiff_errors import is_damped
from shoal.ode._sample.system import System, larger

# Corrections that are only rounding errors do not shrink, so a slower rate counts as this.
_SLOWEST_RATE = 0.999


def is_about(a: Any, b: Any) -> Any:
    """Whether two lengths of steps are the same, but for the rounding of times."""
    return stopped(abs(a - b) <= 1e-3 * abs(b))


class Iteration:
    """The progress of Newton's iteration in one step, which may take `most` passes.

    Its matrix has no slope, so tangents converge one pass after the state. They are judged with it.
    """

    def __init__(self, y: Any, most: int, tolerance: Any, can_start: Any, is_fresh: Any) -> None:
        self._most, self._tolerance, self._is_fresh = most + order(), tolerance, is_fresh
        self._size, self._residual = math.inf, np.zeros_like(y)
        self._is_close = self._is_stuck = self._is_damped = False
        self.passes, self.goes_on, self.has_converged = 0, can_start, False
        self.needed, self.rate = 0, 0.0  # without a pass that only tests the Jacobian

    def examine(self, system: System, h: Any, y: Any, following: Any, side: Any, move: Any) -> None:
        """Take note of a residual, and of whether one that matters is as it was a pass before.

        So it is for a component that is far less stiff than the Jacobian says, whose corrections
        are too small to show beside the others'. With a fresh Jacobian it may be due to rounding.
        """
        h, y, following, side, move = stopped((h, y, following, side, move))
        is_same = np.abs(side - self._residual) < 0.1 * np.abs(side)
        is_excused = self._is_fresh & (np.abs(move) <= 4 * system.epsilon * np.abs(following))
        left = np.where(is_same & ~is_excused, h * side, 0)
        self._is_stuck = system.norm(left, larger(y, following)) > 1
        self._residual, self._is_damped = side, is_damped(system, 1 / h, side, following)

    def judge(self, squared_size: Any, *, is_applied: bool) -> None:
        """Take note of a correction. Unless it `is_applied`, it is a part of the error.

        One that is small only because the Jacobian damps it takes one more pass, as a test of that.
        """
        size, was_close = stopped(math.sqrt(squared_size)), self._is_close
        self.passes += 1
        rate = size / self._size if size < _SLOWEST_RATE * self._size else _SLOWEST_RATE
        error, allowed = size * rate if is_applied else size, self._tolerance * (1 - rate)
        is_small = (error < allowed) | (was_close & (size < self._tolerance))
        self._is_close = (self.passes > 1) & is_small & (not self._is_stuck)
        self.has_converged = self._is_close & (was_close | (not self._is_damped))
        if not was_close:
            self.rate, self.needed = rate, self.passes
        for later in tuple(range(3, self._most + 1)):
            error *= rate if self.passes < later else 1.0
        has_hope = (error < allowed) if self.passes > 1 + order() else (size < math.inf)
        may_go_on = (has_hope & (self.passes < self._most)) | self._is_close
        self.goes_on = may_go_on & (not self.has_converged)
        self._size = size

    def safety(self) -> Any:
        """The share to take of the longest step that seems possible: less after many passes."""
        return 0.9 * (2 * self._most + 1) / (2 * self._most + self.needed)


class Newton(Stepper):
    """An implicit stepper that keeps its Jacobian and its factors for as long as they serve."""

    shifts: tuple[complex, ...]
    most_passes: int
    is_implicit = True

    def __init__(self, system: System, t: Any, y: Any, slope: Any, rate: Any) -> None:
        self.linear = Linearisation(system, t, y)
        # The loop needs the forms of what it carries. This work is traced, and then dropped.
        jacobian = self.linear.jacobian(system._replace(f=lambda t, y: y), t, y, y, 1.0)
        factors = [self.linear.factored(system, jacobian, shift, y) for shift in self.shifts]
        self._jacobian, self.factors = _zeros_like(jacobian), _zeros_like(tuple(factors))
        self._factored_for = 0.0
        self.evaluations = self._jacobians = self._factorisations = 0
        self.restart(system, y, slope, rate)

    def restart(self, system: System, y: Any, slope: Any, rate: Any) -> None:
        self.slope, self.wants_jacobian, self._is_fresh = slope, True, False

    def counts(self, attempts: Any) -> Counts:
        calls = self.evaluations + self._jacobians * self.linear.evaluations
        return Counts(calls, self._jacobians, self._factorisations)

    def begin(self, system: System, step: TimeStep, y: Any, h: Any, tolerance: Any) -> Iteration:
        """Start an iteration, with `factors` for each of the `shifts` over `h`."""
        linear, h = self.linear, stopped(h)
        is_renewed = self.wants_jacobian & (not linear.is_constant)
        if linear.is_constant:
            jacobian = linear.jacobian(system, step.t, y, self.slope, step.h)
        else:
            if is_renewed:
                self._jacobian = stopped(linear.jacobian(system, step.t, y, self.slope, step.h))
                self._jacobians += 1
            jacobian = self._jacobian
        self._is_fresh |= self.wants_jacobian | linear.is_constant
        self.wants_jacobian = False
        if is_renewed | (not is_about(h, self._factored_for)):
            self.factors = tuple([linear.factored(system, jacobian, s / h, y) for s in self.shifts])
            self._factored_for, self._factorisations = h, self._factorisations + len(self.shifts)
        tolerance = max(tolerance, 10 * system.epsilon / np.min(system.rtol))
        return Iteration(y, self.most_passes, tolerance, self._has_sound_factors(), self._is_fresh)

    def advance(self, slope: Any) -> None:
        """Accept a step that ends with this slope."""
        self.slope, self._is_fresh = slope, False

    def after_failure(self) -> Any:
        """The factor on a step that did not converge. An old Jacobian is the first suspect."""
        self.wants_jacobian = not self._is_fresh
        return 1.0 if self.wants_jacobian & self._has_sound_factors() else 0.5

    def _has_sound_factors(self) -> Any:
        return stopped(all([each.error < 1 for each in self.factors]))


def _zeros_like(tree: Any) -> Any:
    if isinstance(tree, tuple):
        items = [_zeros_like(each) for each in tree]
        return Factors(*items) if isinstance(tree, Factors) else tuple(items)
    return np.zeros_like(tree) if np.ndim(tree) else 0.0
