"""Sequential quadratic programming, after Han and Powell. One pass of its loop tries one point."""

import math
from typing import Any

import numpy as np

from shoal._frontend.library.support import rarely
from shoal._scientific.optimize.vector.algebra import (
    Symmetric,
    largest,
    places,
    wide,
    writable,
    zeros,
)
from shoal._scientific.optimize.vector.box import Box
from shoal._scientific.optimize.vector.constraints import Constraints
from shoal._scientific.optimize.vector.function import Function
from shoal._scientific.optimize.vector.quasi_newton import (
    BAD_START,
    FOUND,
    OUT_OF_STEPS,
    RUNNING,
    STUCK,
    Minimum,
    update,
)
from shoal._scientific.optimize.vector.saddles import Probe
from shoal._scientific.solving import refills

_MOST_TRIALS, _MOST_RESETS = 30, 4
# Rows that depend on one another, or contradict one another, give by this much.
_GIVE = 1e-12


def find_minimum(
    f: Function, rules: Constraints, start: Any, box: Box | None, tolerance: Any, most_steps: Any
) -> tuple[Minimum, Any]:
    """Where the search ends, and the rows' multipliers there."""
    n, count, eps = len(start), len(rules.is_equation), f.eps
    x, trial = writable(start, start.dtype), writable(start, start.dtype)
    gradient, direction, pull, inverse = zeros(n), zeros(n), zeros(n), wide(np.eye(n))
    rows, multipliers, weights, slopes = zeros(count), zeros(count), zeros(count), zeros(count, n)
    zero: Any = np.float64(0)
    value = merit = descent = noise = reach = zero
    steps, calls, trials, resets, status, is_consistent = 0, 0, 0, 0, RUNNING, False
    probe, begun = Probe(f, start, box), 0
    while status == RUNNING:
        refills()
        is_first, calls, trials = calls == begun, calls + 1, trials + 1
        new_value, new_gradient = f.linearized(trial, doubts_zeros=is_first)
        new_rows, new_slopes = rules.linearized(trial)
        new_value, new_gradient = np.float64(new_value), wide(new_gradient)
        new_rows, new_slopes, move = wide(new_rows), wide(new_slopes), wide(trial) - x
        if rarely(probe.is_out):
            rise = new_value - value - multipliers @ (new_rows - rows) - noise
            if probe.leads_down(x, new_gradient - multipliers @ new_slopes, trial, rise):
                begun, is_consistent = calls, False
            elif not probe.is_out:
                status = FOUND
            continue
        is_finite = math.isfinite(
            new_value + np.sum(new_gradient) + np.sum(new_rows) + np.sum(new_slopes)
        )
        change = new_value + weights @ rules.violations(new_rows) - merit
        is_taken = is_first or (is_finite and change <= 0.1 * reach * descent + noise)
        is_tiny = np.all(np.abs(move) <= 2 * eps * np.abs(x))
        has_failed = not is_first and (is_tiny or (not is_taken and trials >= _MOST_TRIALS))
        if is_taken:
            if is_consistent:
                turn = new_gradient - multipliers @ new_slopes + pull
                across = _across(move, slopes, rules.is_equation | (multipliers > 0))
                update(inverse, move, _damped(move, turn, reach * pull, across), False)
            x[:], value, gradient[:] = trial, new_value, new_gradient
            rows[:], slopes[:], steps = new_rows, new_slopes, steps + (not is_first)
        if has_failed or (is_taken and not is_consistent):
            inverse[:], resets = np.eye(n), resets + int(has_failed)

        if is_taken or has_failed:
            _solve_model(inverse, gradient, rows, slopes, rules.is_equation, multipliers)
            pull[:] = multipliers @ slopes - gradient
            direction[:] = inverse @ pull
            misses, left = rules.violations(rows), rules.violations(rows + slopes @ direction)
            terms = np.abs(slopes) @ np.abs(x)
            allowed = 8 * eps * terms + tolerance * np.minimum(
                terms + np.sum(np.abs(slopes), axis=1), 1
            )
            # Powell's weights forget slowly, but not those of a model that had no solution.
            sizes = np.abs(multipliers)
            weights[:] = np.maximum(sizes, (weights + sizes) / 2 if is_consistent else sizes)
            is_consistent = bool(np.all(left <= allowed + 1e-3 * largest(misses)))
            merit = value + weights @ misses
            descent = min(gradient @ direction + weights @ (left - misses), 0.0)
            noise = 8 * eps * (abs(value) + sizes @ terms)

            # Once the precision is used up, the forces need to balance less well.
            slack = max(tolerance, eps ** (1 / 3)) if has_failed else max(tolerance, 8 * eps)
            forces = np.maximum(sizes @ np.abs(slopes), 1)
            is_balanced = np.all(np.abs(pull) <= slack * forces)
            is_tight = sizes @ np.abs(rows) <= tolerance + 100 * noise
            if is_first and not is_finite:
                status = BAD_START
            elif is_balanced and is_tight and is_consistent and np.all(misses <= allowed):
                status = FOUND
            elif resets > _MOST_RESETS or steps >= most_steps:
                status = STUCK if resets > _MOST_RESETS else OUT_OF_STEPS
            reach, trials = 1.0, 0
        else:
            best = reach * descent / (2 * (reach * descent - change))
            reach *= min(best, 0.9) if best > 0.1 else 0.1
        aimed = x + reach * direction
        trial[:] = aimed if box is None else box.clip(aimed)
        if status == FOUND and steps < most_steps:
            is_idle = probe.idle(x, value, np.abs(gradient) + np.abs(multipliers) @ np.abs(slopes))
            status = RUNNING if probe.send(x, is_idle, trial) else FOUND
    return Minimum(x, value, gradient, inverse, status, steps, calls), multipliers


def _across(move: Any, slopes: Any, is_active: Any) -> Any:
    """The sum of a move's parts along the normals of the active rows."""
    squares = np.sum(slopes * slopes, axis=1)
    return np.where(is_active & (squares > 0), slopes @ move / squares, 0) @ slopes


def _damped(move: Any, turn: Any, expected: Any, across: Any) -> Any:
    """A change of the gradient, with more curvature if it shows much less than the model's."""
    found, modelled = move @ turn, move @ expected
    if found < 0.2 * modelled and move @ across > 0.01 * (move @ move):
        # Curvature across the constraints is as good as any, and keeps the matrix from vanishing.
        return turn + (max(modelled, -found) - found) / (move @ across) * across
    part = 0.8 * modelled / (modelled - found) if found < 0.2 * modelled else 1.0
    return part * turn + (1 - part) * expected


def _solve_model(
    inverse: Any, gradient: Any, rows: Any, slopes: Any, is_equation: Any, multipliers: Any
) -> None:
    """Find the quadratic model's multipliers, by Lawson and Hanson's method on its dual."""
    count = len(rows)
    images = wide(slopes @ inverse)
    matrix, offsets = zeros(count, count), wide(rows - images @ gradient)
    for k in places(matrix, count):
        matrix[k] = slopes @ images[k]
    shifts = wide(_GIVE * np.diagonal(matrix) + 1e-30)
    is_idle = writable(~is_equation & ~(multipliers > 0), np.bool_)
    passes, is_done = 0, False
    while not is_done:
        factors = Symmetric(matrix, shifts, is_idle)
        goal = wide(factors.solve(-offsets))
        goal += factors.solve(shifts * goal)  # which takes back the give where none is needed
        is_falling = ~is_equation & (goal < 0)
        parts = wide(np.where(is_falling, multipliers / (multipliers - goal), math.inf))
        part = min(np.min(parts), 1.0)
        multipliers[:] = np.where(parts <= part, 0, (1 - part) * multipliers + part * goal)
        is_idle[:] = is_idle | (parts <= part)
        if not np.any(parts <= part):
            lacks = -(offsets + matrix @ multipliers) - 1e-13 * np.abs(offsets)
            lacks = wide(np.where(is_idle, lacks / np.sqrt(shifts), 0))
            is_done = not np.max(lacks) > 0
            is_idle[np.argmax(lacks)] &= is_done
        passes += 1
        is_done |= passes > 4 * count
