"""The slopes of a solution, from the equations that it satisfies."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from shoal._frontend.derivatives.smoothness import attempted
from shoal._frontend.library import factors
from shoal._frontend.library.support import order, with_slope_of, without_slope
from shoal._scientific.optimize.scalar.implicit import following
from shoal._scientific.optimize.vector.algebra import wide
from shoal._scientific.optimize.vector.box import Box
from shoal._scientific.optimize.vector.constraints import Constraints
from shoal._scientific.optimize.vector.function import Function
from shoal._scientific.optimize.vector.probing import with_slopes
from shoal._scientific.solving import without_slopes

_HIDDEN = (
    "The solution has no slope here, since the solver's function hides its own, as a count, a "
    "bisection or stop_gradient does. Make the function smooth, or give it a rule with "
    "shoal.custom_jvp."
)
# If the function may jump, a minimum from which Newton's step is longer than this has no rule.
_LONGEST_STEP = 1e-3


def refusing_slopes(f: Function, x: Any, a: Any, reason: str) -> Any:
    """An array that has come from a search for `x`, and through which a derivative is refused."""
    return with_slope_of(a, a + without_slope(np.sum(f.value(x)), reason)) if order() else a


def root_with_slopes(f: Function, x: Any, is_found: Any) -> Any:
    f.is_solved = True
    if not order():
        return x
    if not (f.has_slopes or f.has_pieces or f.is_given):
        return refusing_slopes(f, x, x, _HIDDEN)
    jacobian = without_slopes(lambda: _linearized(f, x)[1])
    return _followed(f.value, wide(jacobian), x, is_found)


def minimum_with_slopes(
    f: Function, objective: Callable[[Any], Any], x: Any, box: Box | None, is_found: Any
) -> Any:
    """`objective` is `f`, or a smooth function of its result."""
    f.is_solved = True
    if not order():
        return x
    if not (f.has_slopes or f.has_pieces):
        return refusing_slopes(f, x, x, _HIDDEN)

    def gradient_at(x: Any) -> Any:
        return with_slopes(objective, x)[1]

    gradient, hessian = without_slopes(with_slopes, gradient_at, x)
    is_held = (np.sum(np.abs(hessian), axis=1) == 0) & (gradient == 0)
    if box is not None:
        room = without_slopes(box.room, x, -gradient)
        is_bound = (np.abs(gradient) > np.abs(np.diagonal(hessian)) * room) | (room == 0)
        x = with_slope_of(x, np.where(is_bound, np.where(gradient > 0, box.lower, box.upper), x))
        is_held |= is_bound
    matrix = wide(np.where(is_held | is_held[:, None], np.eye(len(x)), hessian))

    def free_gradient(x: Any) -> Any:
        return np.where(is_held, 0, gradient_at(x))

    if f.may_break:
        x = _unless_on_kink(x, x, matrix, free_gradient, objective, f.eps, f.may_jump)
    return _followed(free_gradient, matrix, x, is_found)


def constrained_with_slopes(
    f: Function, rules: Constraints, x: Any, multipliers: Any, is_found: Any
) -> Any:
    """By the conditions of Karush, Kuhn and Tucker, in which the multipliers are unknowns too."""
    for each in (f, *rules.functions):
        each.is_solved = True
    if not order():
        return x
    n, is_active = len(x), rules.is_equation | (multipliers > 0)
    if not ((f.has_slopes or f.has_pieces) and rules.has_slopes):
        return with_slope_of(x, x + without_slope(f.value(x) + np.sum(rules.value(x)), _HIDDEN))

    def conditions(both: Any) -> Any:
        x, forces = both[:n].copy(), both[n:].copy()
        gradient = with_slopes(lambda x: f.value(x) - forces @ rules.value(x), x)[1]
        return np.append(gradient, np.where(is_active, rules.value(x), forces))

    def lagrangian(both: Any) -> Any:
        x = both[:n].copy()
        return f.value(x) - multipliers @ rules.value(x)

    both = np.append(x, multipliers.astype(x.dtype))
    matrix = without_slopes(with_slopes, conditions, both)[1]
    if f.may_break or rules.may_break:
        may_jump = f.may_jump or rules.may_jump
        both[:n] = _unless_on_kink(x, both, wide(matrix), conditions, lagrangian, f.eps, may_jump)
    return _followed(conditions, wide(matrix), both, is_found)[:n].copy()


def _linearized(f: Function, x: Any) -> tuple[Any, Any]:
    """The caller's `jac` may be a rough one."""
    return with_slopes(f.value, x) if f.has_slopes or f.has_pieces else f.linearized(x)


def _solver(matrix: Any) -> Callable[[Any], Any]:
    return factors.solver(matrix, lambda pivot: None)


def _followed(equations: Callable[[Any], Any], matrix: Any, x: Any, is_found: Any) -> Any:
    solve, validity = _solver(matrix), 1.0 if is_found else math.nan
    return following(x, lambda x: (validity * solve(wide(equations(x)))).astype(x.dtype))


def _unless_on_kink(
    x: Any,
    point: Any,
    matrix: Any,
    equations: Callable[[Any], Any],
    objective: Any,
    eps: float,
    may_jump: bool,
) -> Any:
    """`x` begins the `point` that solves the equations, and the rest of that is multipliers."""
    n = len(x)

    def is_smooth() -> Any:
        solve, residuals = _solver(matrix), wide(equations(point))
        step = solve(residuals)
        if may_jump and not np.all(np.abs(step[:n]) <= _LONGEST_STEP * np.maximum(np.abs(x), 1)):
            return False
        # On any scale, Newton's step leaves less to gain, unless it crosses a kink or an end.
        beyond, value = (point - step).astype(x.dtype), objective(point)
        (left, there), has_returned = attempted(lambda x: (equations(x), objective(x)), beyond)
        gains, left = residuals * step, wide(left)
        noise = (16 * eps) ** 2 * (np.abs(point) @ np.abs(matrix) @ np.abs(point))
        most_left = np.sum(np.abs(gains)) / 4 + noise + 16 * eps * abs(value)
        if not (has_returned and np.abs(left) @ np.abs(solve(left)) <= most_left):
            return False
        # It leads down, but for what a constraint costs, unless it crosses a jump.
        most_rise = max(np.sum(gains) - 2 * np.sum(gains[:n]), 0.0)
        return not may_jump or there - value <= most_rise + noise + eps**0.5 * abs(value)

    if without_slopes(is_smooth):
        return x
    # The gradient of a piecewise linear function has no slope that could be made NaN.
    return with_slope_of(x, x + math.nan * objective(point).astype(x.dtype))
