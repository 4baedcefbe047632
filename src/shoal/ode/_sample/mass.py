"""What a mass matrix asks beyond the steps: the state's rate, and a consistent state."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from shoal._errors import ArgumentValueError
from shoal._frontend.library.support import order, stopped
from shoal.ode._linear import Linearisation, times_mass
from shoal.ode._linear.matrices import ConstantMatrix, constant_matrix
from shoal.ode._sample.system import System

_MOST_ITERATIONS, _LEAST_SHARE = 100, 1e-12
_SETTLED = 1e-2  # the square of Newton's last change, in tolerances


class Settled(NamedTuple):
    """A state, with f and dy/dt there. `rate_of` turns a change in f into one in dy/dt."""

    y: Any
    slope: Any
    rate: Any
    rate_of: Callable[[Any], Any]
    is_consistent: Any
    evaluations: Any


class Masses(NamedTuple):
    """A solve's mass matrix or None. If it is singular, `constraints` projects on the
    combinations of the equations that have no derivative."""

    matrix: ConstantMatrix | None = None
    constraints: ConstantMatrix | None = None

    def divided(self, system: System, t: Any, y: Any) -> System:
        """The same equations with no mass, for an explicit method."""
        if self.matrix is None:
            return system
        f, solve = system.f, _inverse(system, t, y)
        return system._replace(f=lambda t, y: solve(f(t, y)), mass=None)

    def settled(self, system: System, t: Any, limit: Any, y: Any) -> Settled:
        if system.mass is None:
            return Settled(y, slope := system.f(t, y), slope, lambda slope: slope, True, 1)
        if self.constraints is None:
            slope, rate_of = system.f(t, y), _inverse(system, t, y)
            return Settled(y, slope, rate_of(slope), rate_of, True, 1)

        def residual(slope: Any) -> Any:
            return times_mass(system._replace(mass=self.constraints), slope)

        # Newton's changes with `mass - jacobian` of these equations leave `mass @ y` as it is.
        algebraic = system._replace(
            f=lambda t, y: residual(system.f(t, y)), jacobian=None, sparsity=None
        )
        span, tries, trials, settled = stopped(limit - t), 0, 0, 0
        h = math.copysign(
            min(math.sqrt(system.epsilon) * max(abs(t), min(abs(span), 1)), abs(span) / 2), span
        )
        h = stopped((t + h) - t)
        # Each change at the root makes the slopes of one more order right.
        while settled < max(1, order()) and tries < _MOST_ITERATIONS:
            miss = algebraic.f(t, y)
            solve = _solver(algebraic, t, y, miss, 0.0)[0]
            change, share = solve(miss), 1.0
            size = stopped(system.norm(change, np.abs(y)))
            # Far from the root, go only so far that the next change would be smaller.
            while size >= _SETTLED and share > _LEAST_SHARE:
                trials += 1
                if stopped(
                    system.norm(solve(algebraic.f(t, y + share * change)), np.abs(y)) < size
                ):
                    break
                share *= 0.5
            y, tries, settled = y + share * change, tries + 1, settled + 1 if size < _SETTLED else 0
        slope = system.f(t, y)
        rate_of, differences = _solver(algebraic, t, y, residual(slope), 0.0)
        drift = residual(system.f(t + h, y) - slope) * (1 / h if h else 0.0)
        rate = rate_of(slope - residual(slope) + drift)
        return Settled(
            y, slope, rate, rate_of, settled > 0, (tries + 1) * (differences + 1) + trials + 1
        )


def _inverse(system: System, t: Any, y: Any) -> Callable[[Any], Any]:
    alone = system._replace(jacobian=ConstantMatrix(len(y), (), (), ()), sparsity=None)
    return _solver(alone, t, y, 0 * y, 1.0)[0]


def _solver(system: System, t: Any, y: Any, slope: Any, h: Any) -> tuple[Callable[[Any], Any], int]:
    """What solves with `mass - jacobian`, and the evaluations that it took."""
    linear = Linearisation(system, t, y)
    factors = linear.factored(system, linear.jacobian(system, t, y, slope, h), 1.0, y)
    return lambda side: linear.solve(factors, side), linear.evaluations


@functools.lru_cache(maxsize=64)
def masses_of(matrix: ConstantMatrix, is_implicit: bool) -> Masses:
    size, values = matrix.size, np.array(matrix.values)
    if not np.isfinite(values).all():
        raise ArgumentValueError("mass must be finite.")
    places, sizes = np.array(matrix.rows, int), np.abs(values)
    margins = np.bincount(places, np.where(places == matrix.columns, sizes, -1.01 * sizes), size)
    if (margins[places] > 0).all():  # rows that their diagonals dominate are independent
        rows = tuple(sorted({*range(size)} - {*matrix.rows}))
        constraints = ConstantMatrix(size, rows, rows, (1.0,) * len(rows))
    else:
        whole = np.zeros((size, size), values.dtype)
        whole[matrix.rows, matrix.columns] = values
        constraints = constant_matrix(_left_null_projector(whole), "mass", size)
    if constraints.rows and not is_implicit:
        raise ArgumentValueError('A singular mass needs the method "Rodas", "Radau" or "BDF".')
    return Masses(matrix, constraints if constraints.rows else None)


def _left_null_projector(matrix: Any) -> Any:
    """Rows and columns are scaled first, since their units say nothing about the rank."""
    noise = len(matrix) * np.finfo(float).eps
    scales = 1 / np.where((sizes := np.abs(matrix).max(1)) > 0, sizes, 1)
    matrix = matrix * scales[:, None]
    left, values, _ = np.linalg.svd(
        matrix / np.where((sizes := np.abs(matrix).max(0)) > 0, sizes, 1)
    )
    null = left[:, values <= noise * values[0]]
    basis = np.linalg.qr(np.where(np.abs(null) > noise, null, 0) * scales[:, None]).Q
    projector = basis @ basis.conj().T
    lengths = np.sqrt(np.abs(np.diagonal(projector)))
    return np.where(np.abs(projector) > noise * np.maximum.outer(lengths, lengths), projector, 0)
