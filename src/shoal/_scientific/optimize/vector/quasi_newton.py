"""The BFGS method, projected on bounds. One pass of its loop tries one point of a line search."""

import math
from typing import Any, NamedTuple

import numpy as np

from shoal._scientific.optimize.vector.algebra import largest, length, places, wide, writable, zeros
from shoal._scientific.optimize.vector.box import Box
from shoal._scientific.optimize.vector.function import Function
from shoal._scientific.solving import refills

FOUND, OUT_OF_STEPS, OUT_OF_CALLS, STUCK, BAD_START, _RUNNING = range(6)
_MOST_TRIALS = 50  # on one line


class Settings(NamedTuple):
    """When the search ends, the constants of Wolfe's conditions, and the first inverse Hessian."""

    gtol: Any
    most_steps: Any
    most_calls: Any
    ftol: Any = 0.0
    xtol: Any = 0.0
    norm: Any = math.inf
    c1: Any = 1e-4
    c2: Any = 0.9
    inverse: Any = None


class Minimum(NamedTuple):
    """Where a search has ended."""

    x: Any
    value: Any
    gradient: Any
    inverse: Any
    status: Any
    steps: Any
    calls: Any


def find_minimum(f: Function, start: Any, box: Box | None, settings: Settings) -> Minimum:
    n, eps = len(start), f.eps
    x, trial = writable(start, start.dtype), writable(start, start.dtype)
    gradient, direction = zeros(n), zeros(n)
    inverse = wide(np.eye(n) if settings.inverse is None else settings.inverse)
    value = slope = reach = bend = short = short_value = short_slope = np.float64(0)
    long = restart_value = np.float64(math.inf)
    steps, calls, trials, status = 0, 0, 0, _RUNNING
    is_fresh, is_walled, was_close = settings.inverse is None, False, False
    while status == _RUNNING:
        refills()
        is_first = calls == 0
        new_value, new_gradient = f.linearized(trial, doubts_zeros=is_first)
        new_value, new_gradient, move = np.float64(new_value), wide(new_gradient), wide(trial) - x
        calls, trials = calls + 1, trials + 1
        is_finite = math.isfinite(new_value + np.sum(new_gradient))
        is_walled |= not is_finite
        gain = value - new_value
        before, after, noise = gradient @ move, new_gradient @ move, 8 * eps * abs(value)

        # Where rounding hides the gain, the slopes tell of it.
        is_lower = new_value <= value + settings.c1 * before and new_value < value
        is_lower |= new_value <= value + noise and 0.9 * before <= after <= -0.8 * before
        is_lower &= is_finite and before < 0
        is_cornered = trials >= _MOST_TRIALS or long - short <= 0.1 * short
        is_taken = is_lower and (after >= settings.c2 * before or reach >= bend or is_cornered)
        is_tiny = np.all(np.abs(move) <= 2 * eps * np.abs(x))
        has_failed = not is_taken and (trials >= _MOST_TRIALS or (is_tiny and long < math.inf))

        if is_first or is_taken:
            is_settled = max(gain, -before) <= settings.ftol * max(abs(new_value), 1)
            is_settled |= largest(move) <= settings.xtol * largest(trial)
            is_settled &= not (is_first or is_fresh or is_walled or reach >= bend)
            if not is_first:
                steps += 1
                is_fresh &= not _update(inverse, move, new_gradient - gradient, is_fresh)
            x[:], value, gradient[:] = trial, new_value, new_gradient
            is_walled &= after < settings.c2 * before
            free = gradient if box is None else np.where(box.room(x, -gradient) > 0, gradient, 0)
            if not is_finite:
                status = BAD_START
            elif np.linalg.norm(free, settings.norm) <= settings.gtol or is_settled:
                status = FOUND
            elif steps >= settings.most_steps:
                status = OUT_OF_STEPS
            has_failed = is_tiny and not is_first and not reach >= bend
        if has_failed and status == _RUNNING:
            # Either the precision is used up, or the matrix misleads. A new start tells which.
            is_close = -slope <= 100 * noise or largest(direction) <= math.sqrt(eps) * largest(x)
            was_close = (is_close and not is_fresh) or (was_close and is_fresh)
            if value < restart_value - 100 * noise and not (is_fresh and steps == 0):
                restart_value, is_fresh = value, True
            else:
                status = FOUND if was_close and not is_walled else STUCK
        if status == _RUNNING and calls >= settings.most_calls:
            status = OUT_OF_CALLS

        if is_first or is_taken or has_failed:
            direction[:] = _direction(inverse, is_fresh, gradient, x, box)
            slope, trials, long = gradient @ direction, 0, np.float64(math.inf)
            short, short_value, short_slope = 0.0, value, slope
            # A step is not expected to gain much more than the one before.
            reach = 2.02 * gain / -slope if gain > 100 * noise else 1.0
            reach = min(1.0, 1 / length(direction) if is_fresh else reach)
            bend = math.inf if box is None else _first_bound(x, direction, box)
        else:
            # The slope along the line, or along the chord of a path that bounds have bent.
            tried, new_slope = reach, after / reach
            guess = _cubic_minimum(short, short_value, short_slope, tried, new_value, new_slope)
            if is_lower or (is_tiny and is_finite):
                short, short_value, short_slope = tried, new_value, new_slope
                reach = min(max(2 * tried, guess), 10 * tried) if guess > tried else 10 * tried
                reach = reach if long == math.inf else (short + long) / 2
            else:
                long, width = tried, tried - short
                reach = short + (min(guess - short, 0.6 * width) if guess > short else 0.0)
                reach = max(reach, short + (0.1 if is_finite else 0.3) * width)
                reach = bend if reach < bend < tried else reach
        trial[:] = _along(x, direction, reach, box)
    return Minimum(x, value, gradient, inverse, status, steps, calls)


def _update(inverse: Any, move: Any, change: Any, is_fresh: Any) -> Any:
    """Make the inverse Hessian agree with a change of the gradient, if it then stays positive."""
    curvature = move @ change
    if not curvature > 1e-14 * (np.abs(move) @ np.abs(change)):
        return False
    if is_fresh:
        inverse[:] = np.eye(len(move)) * max(1.0, curvature / (change @ change))
    image = inverse @ change / curvature
    shift = (0.5 * (1 + image @ change) / curvature) * move - image
    inverse += np.outer(shift, move) + np.outer(move, shift)
    return True


def _direction(inverse: Any, is_fresh: Any, gradient: Any, x: Any, box: Box | None) -> Any:
    """Towards the model's minimum, with those unknowns held that would leave their bounds."""
    if box is None:
        return -gradient if is_fresh else -(inverse @ gradient)
    is_held = box.room(x, -gradient) <= 0
    free = np.where(is_held, 0, gradient)
    if is_fresh:
        return -free
    reduced, direction, is_left_out = wide(inverse), wide(free), np.zeros(len(x), np.bool_)
    is_done = False
    while not is_done:
        for k in places(reduced, len(x)):
            if is_held[k] and not is_left_out[k]:
                # A Schur complement of the inverse is the inverse of the rest of the Hessian.
                row = wide(reduced[k])
                reduced -= np.outer(row / row[k], row)
        direction[:] = np.where(is_held, 0, -(reduced @ np.where(is_held, 0, gradient)))
        is_left_out[:] = is_held
        is_leaving = (direction != 0) & (box.room(x, direction) <= 0)
        is_held[:], is_done = is_held | is_leaving, not np.any(is_leaving)
    return direction if direction @ gradient < 0 else -free


def _first_bound(x: Any, direction: Any, box: Box) -> Any:
    return np.min(np.where(direction == 0, math.inf, box.room(x, direction) / np.abs(direction)))


def _along(x: Any, direction: Any, reach: Any, box: Box | None) -> Any:
    if box is None:
        return x + reach * direction
    # A step that is meant to end on a bound must not miss it by a rounding.
    return box.clip(x + reach * (1 + 1e-12) * direction)


def _cubic_minimum(a: Any, fa: Any, slope_a: Any, b: Any, fb: Any, slope_b: Any) -> Any:
    """That of the cubic with these values and slopes, or NaN if it has none."""
    mean = slope_a + slope_b - 3 * (fb - fa) / (b - a)
    root = np.sqrt(mean * mean - slope_a * slope_b)
    return b - (b - a) * (slope_b + root - mean) / (slope_b - slope_a + 2 * root)
