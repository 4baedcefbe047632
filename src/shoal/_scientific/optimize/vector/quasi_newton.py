"""The BFGS method, projected on bounds. One pass of its loop tries one point of a line search."""

import math
from typing import Any, NamedTuple

import numpy as np

from shoal._frontend.library.support import rarely
from shoal._scientific.optimize.vector.algebra import (
    Symmetric,
    largest,
    length,
    places,
    wide,
    writable,
    zeros,
)
from shoal._scientific.optimize.vector.box import Box, inwards, typical_sizes
from shoal._scientific.optimize.vector.function import Function
from shoal._scientific.optimize.vector.line_search import Line, first_bend
from shoal._scientific.optimize.vector.saddles import Probe
from shoal._scientific.solving import refills

FOUND, OUT_OF_STEPS, OUT_OF_CALLS, STUCK, BAD_START, RUNNING = range(6)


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
    n, eps, line = len(start), f.eps, Line(settings.c1, settings.c2)
    x, trial = writable(start, start.dtype), writable(start, start.dtype)
    gradient, direction, hessian = zeros(n), zeros(n), zeros(n, n)
    inverse = wide(np.eye(n) if settings.inverse is None else settings.inverse)
    value, measured_value = np.float64(0), np.float64(math.inf)
    steps, calls, measured, status = 0, 0, n, RUNNING
    is_fresh, is_walled, is_on_kink = settings.inverse is None, False, False
    probe, begun, is_near = Probe(f, start, box), 0, False
    while status == RUNNING:
        refills()
        is_first, calls = calls == begun, calls + 1
        new_value, new_gradient = f.linearized(trial, doubts_zeros=is_first)
        new_value, new_gradient, move = np.float64(new_value), wide(new_gradient), wide(trial) - x
        noise, is_tiny = 8 * eps * abs(value), np.all(np.abs(move) <= 2 * eps * np.abs(x))
        if rarely(probe.is_out):
            if probe.leads_down(x, new_gradient, trial, new_value - value - noise):
                begun, is_fresh, is_on_kink, is_near = calls, True, False, False
            elif not probe.is_out:
                status = FOUND
            continue
        is_finite = math.isfinite(new_value + np.sum(new_gradient))
        gain, before, after = value - new_value, gradient @ move, new_gradient @ move
        is_taken, has_failed, is_measured = is_first, False, False
        if measured < n:
            hessian[measured] = (new_gradient - gradient) / np.sum(move)
            measured, is_measured = measured + 1, measured == n - 1
        elif not is_first:
            is_taken, has_failed = line.judge(gain, before, after, new_value, noise, is_tiny)
            is_walled = not is_finite or (is_walled and not (is_taken and after >= 0.9 * before))

        if is_taken:
            is_free = not is_first and line.reach < line.bend
            is_settled = max(gain, -before) <= settings.ftol * max(abs(new_value), 1)
            is_settled |= largest(move) <= settings.xtol * largest(trial)
            is_settled &= is_free and not (is_fresh or is_walled)
            if not is_first:
                steps += 1
                is_fresh &= not update(inverse, move, new_gradient - gradient, is_fresh)
            x[:], value, gradient[:] = trial, new_value, new_gradient
            free = np.where(_is_stopped(x, gradient, box), 0, gradient)
            if not is_finite:
                status = BAD_START
            elif np.linalg.norm(free, settings.norm) <= settings.gtol or is_settled:
                status = FOUND
            elif steps >= settings.most_steps:
                status = OUT_OF_STEPS
            has_failed = is_free and bool(is_tiny)
        if has_failed and status == RUNNING:
            # Either the precision is used up, or the matrix misleads. The true Hessian tells which.
            is_short = largest(direction) <= math.sqrt(eps) * largest(x)
            is_on_kink |= f.has_kinks and not is_fresh and is_short
            if value < measured_value - 100 * noise:
                measured, measured_value, is_on_kink = 0, value, is_on_kink and is_short
            else:
                status = FOUND if (is_on_kink or is_near) and not is_walled else STUCK
        if is_measured:
            inverse[:], is_fresh = _inverse_of(hessian, x, gradient, box), False

        if is_taken or is_measured:
            direction[:] = _direction(inverse, is_fresh, gradient, x, box)
            slope = gradient @ direction
            # A step is not expected to gain much more than the one before.
            reach = 2.02 * gain / -slope if is_taken and gain > 100 * noise else 1.0
            reach = min(1.0, 1 / length(direction) if is_fresh else reach)
            line.start(value, slope, reach, first_bend(x, direction, box))
            if is_measured and not is_walled:
                is_exact = np.all(np.abs(direction) <= 1000 * eps * _sizes(x, start, eps))
                is_near = bool(-slope <= 100 * noise or is_exact) and _is_symmetric(hessian)
                # Exact slopes lead on where rounding hides what is left to gain.
                if is_near and (is_exact or not (f.has_slopes or f.is_given)):
                    status = FOUND
        if status == RUNNING and calls >= settings.most_calls:
            status = OUT_OF_CALLS
        if measured < n:
            trial[:] = _beside(x, start, measured, box, f)
        else:
            trial[:] = line.point(x, direction, box)
        if status == FOUND and calls + n < settings.most_calls and steps < settings.most_steps:
            status = RUNNING if probe.send(x, probe.idle(x, value, gradient), trial) else FOUND
    return Minimum(x, value, gradient, inverse, status, steps, calls)


def _is_stopped(x: Any, gradient: Any, box: Box | None) -> Any:
    return np.zeros(len(x), np.bool_) if box is None else box.room(x, -gradient) <= 0


def _sizes(x: Any, start: Any, eps: float) -> Any:
    """Those of the unknowns, but the typical one for an unknown that is next to 0."""
    typical = typical_sizes(x, start)
    return np.where(np.abs(x) > 10 * eps * typical, np.abs(x), np.where(typical > 0, typical, 1))


def _is_symmetric(hessian: Any) -> Any:
    """A measured Hessian is not, if the function bends within the steps of the measurement."""
    roots = np.sqrt(np.abs(np.diagonal(hessian)))
    allowed = 0.1 * (np.outer(roots, roots) + np.abs(hessian))
    return not np.any(np.abs(hessian - hessian.T) > allowed)


def _beside(x: Any, start: Any, at: Any, box: Box | None, f: Function) -> Any:
    """The point at which to measure one row of the Hessian."""
    part = f.eps ** (1 / 2 if f.has_slopes or f.is_given else 1 / 3)
    shift = np.where(np.arange(len(x)) == at, part * _sizes(wide(x), start, f.eps), 0)
    return inwards(x, shift, box)


def _inverse_of(hessian: Any, x: Any, gradient: Any, box: Box | None) -> Any:
    """A positive matrix that is the inverse of a measured Hessian, if that is positive."""
    mean = wide((hessian + hessian.T) / 2)
    is_held = _is_stopped(x, gradient, box) | ~(np.abs(np.diagonal(mean)) > 0)
    return Symmetric(np.where(np.isnan(mean), 0, mean), zeros(len(x)), is_held).inverse() + np.diag(
        is_held
    )


def update(inverse: Any, move: Any, change: Any, is_fresh: Any) -> Any:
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
    is_held = _is_stopped(x, gradient, box)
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
