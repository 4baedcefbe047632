"""The Levenberg-Marquardt method, with Moré's trust region.

It stays inside bounds by Coleman and Li's term, which is a curvature that grows near them.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from shoal._frontend.library.support import rarely
from shoal._scientific.optimize.vector.algebra import (
    EPS,
    Symmetric,
    largest,
    length,
    wide,
    writable,
    zeros,
)
from shoal._scientific.optimize.vector.box import Box, typical_sizes
from shoal._scientific.optimize.vector.losses import Cost
from shoal._scientific.optimize.vector.saddles import Probe
from shoal._scientific.solving import refills

# The first five are the codes of `least_squares`.
EXHAUSTED, BY_GTOL, BY_FTOL, BY_XTOL, BY_BOTH, STUCK, BAD_START, _RUNNING = range(8)
_MOST_SOLVES = 16  # for one step
_CAUTIOUS_FACTOR = 0.1
_NEAREST = 0.995  # the part of the way to a bound that a step may go


class Settings(NamedTuple):
    """When the search ends, and the first size and the scales of its trust region.

    `gtol` bounds the gradient, and `cosine` its angle with the residuals. A search that has not
    succeeded by `retry_after` calls, or has ended on a plateau, begins again with short steps.
    """

    ftol: Any
    xtol: Any
    gtol: Any
    cosine: Any
    most_calls: Any
    factor: Any
    scales: Any
    retry_after: Any = None


class Fit(NamedTuple):
    """Where a search has ended, with the cost's model there."""

    x: Any
    cost: Any
    gradient: Any
    curvature: Any
    status: Any
    calls: Any


def find_fit(costs: Cost, start: Any, box: Box | None, settings: Settings) -> Fit:
    n, eps = len(start), costs.residuals.eps
    ftol, xtol = max(settings.ftol, 2 * eps), max(settings.xtol, 2 * eps)
    x, trial = writable(start, start.dtype), writable(start, start.dtype)
    gradient, curvature = zeros(n), zeros(n, n)
    scales = np.ones(n, np.float64) if settings.scales is None else wide(settings.scales)
    cost = first_cost = promised = stride = reach = noise = np.float64(0)
    radius: Any = np.float64(0)
    restart_cost, calls, begun, status = np.float64(math.inf), 0, 0, _RUNNING
    adapts, is_whole, is_walled = settings.scales is None, False, False
    probe, ending, is_each_short = Probe(costs.residuals, start, box), _RUNNING, False
    plateau, plateau_cost, is_back = writable(start, start.dtype), np.float64(math.inf), False
    most_calls = settings.most_calls
    while status == _RUNNING:
        refills()
        new_cost, new_gradient, new_curvature = costs.model(trial)
        is_first, calls = calls == begun, calls + 1
        is_probe = probe.is_out
        rise = new_cost - cost - noise
        is_off_saddle = rarely(is_probe) and probe.leads_down(x, new_gradient, trial, rise)
        is_aside = is_probe and not is_off_saddle
        is_finite = math.isfinite(new_cost + np.trace(new_curvature))
        gain = cost - new_cost if is_finite else -math.inf
        is_flat = promised <= ftol * cost and abs(gain) <= ftol * cost + noise
        if not gain >= 0.25 * promised:
            radius = min(radius, stride) * (0.5 if gain > 0 else 0.25)
        elif gain >= 0.75 * promised:
            radius = max(radius, 2 * stride)
        is_walled = not is_finite or (is_walled and not (is_whole or is_first))
        # A gain that rounding hides is taken on trust.
        if rarely(is_off_saddle):
            radius = 10 * length(scales * (trial - x))
        if is_first or is_off_saddle or (gain + noise > 1e-4 * promised and not is_aside):
            x[:], cost, gradient[:], curvature[:] = trial, new_cost, new_gradient, new_curvature

        columns = np.sqrt(np.diagonal(curvature))
        size = length(columns * x)
        noise = 2 * eps * (cost + size * math.sqrt(2 * cost / costs.count))
        room = None if box is None else box.room(wide(x), -gradient)
        barrier = zeros(n) if room is None else np.abs(gradient) / (room + 1e-150)
        # What each unknown could gain by itself.
        gains = gradient * (gradient / (columns * columns + barrier + 1e-300))
        is_level = np.max(gains) <= 100 * (ftol * cost + (xtol * size) ** 2) + noise
        is_short = reach <= xtol * size and is_each_short and not (is_first or is_off_saddle)
        is_flat &= not (is_first or is_off_saddle)
        restarts = is_first
        if is_first and not is_finite:
            status = BAD_START
        elif np.max(gains) <= 2 * cost * settings.cosine**2 or (
            is_level and optimality(gradient, room) < settings.gtol
        ):
            status = BY_GTOL
        elif is_flat or is_short:
            if not is_level and cost < (1 - 100 * ftol) * restart_cost:
                # The trust region has shrunk, or has the wrong shape.
                restarts, adapts, restart_cost = True, True, cost
            elif is_level or (costs.may_end_on_kink and not is_walled):
                status = BY_BOTH if is_flat and is_short else BY_FTOL if is_flat else BY_XTOL
            else:
                status = STUCK
        if is_first:
            first_cost = cost
        if status == _RUNNING and calls >= most_calls:
            # No step is small beside a solution at 0.
            is_at_zero = cost <= eps * eps * first_cost and largest(x) <= 1e-3 * largest(start)
            status = BY_XTOL if is_at_zero else EXHAUSTED

        if adapts:
            least = np.where(columns == 0, 1, 0) if restarts else scales
            scales[:] = np.maximum(least, columns)
        if restarts:
            radius = length(scales * x)
            factor = 1.0 if not is_first else _CAUTIOUS_FACTOR if begun else settings.factor
            radius = factor * (radius if radius > 0 else 1.0)
            if adapts and not (
                begun and is_first
            ):  # a start near 0 says nothing of the unknowns' sizes
                radius = max(radius, 0.01 * math.sqrt(cost))
        if costs.count < n:  # of the many steps that fit, take the shortest
            barrier += 1e-8 * (np.min(np.where(columns > 0, columns / scales, 1e100)) * scales) ** 2
        step, is_whole = _step(gradient, curvature, barrier, scales, radius, wide(x), box)
        promised = -(step @ (gradient + 0.5 * (curvature @ step)))
        stride, reach = length(scales * step), length(columns * step)
        if not is_aside:
            trial[:] = x + step if box is None else box.clip(x + step)
        # That reach says nothing of an unknown whose column is small.
        least_move = 4 * eps * typical_sizes(x, start)
        is_each_short = bool(np.all(np.abs(step) <= 10 * xtol * np.abs(x) + least_move))
        if is_aside:
            status = _RUNNING if probe.is_out else ending
        elif BY_GTOL <= status <= BY_BOTH and calls + n < most_calls:
            is_idle = columns * np.maximum(np.abs(x), 1) < math.sqrt(eps * cost)
            if rarely(np.any(is_idle)) and probe.send(x, is_idle, trial):
                ending, status = status, _RUNNING
        # A long first step may have led into a valley that has no end, or onto a plateau.
        is_found, is_lost = BY_GTOL <= status <= BY_BOTH, False
        if settings.retry_after is not None and not probe.is_out:
            is_lost = status == STUCK or (status == _RUNNING and calls >= settings.retry_after)
        if rarely(is_found and not (is_whole or begun)):
            # There the model promises much that no step gains. At a true minimum it may do so too.
            least_gain = cost / 4 + 100 * (noise + (xtol * size) ** 2)
            if _whole_gain(gradient, curvature, barrier) > least_gain and calls + 1 < most_calls:
                plateau[:], plateau_cost, is_lost, most_calls = x, cost, True, most_calls - 1
        if is_lost and not begun and calls < most_calls:
            trial[:], begun, status = start, calls, _RUNNING
            restart_cost = np.float64(math.inf)
        elif is_back:
            status = BY_FTOL
        elif status != _RUNNING and plateau_cost < (cost if is_found else 2 * cost):
            trial[:], begun, status, is_back = plateau, calls, _RUNNING, True
    return Fit(x, cost, gradient, curvature, status, calls)


def optimality(gradient: Any, room: Any) -> Any:
    """The largest slope, each times the room that it has downhill."""
    return largest(gradient if room is None else gradient * np.where(room < math.inf, room, 1))


def _whole_gain(gradient: Any, curvature: Any, barrier: Any) -> Any:
    """What the model promises, with no trust region."""
    n = len(gradient)
    shifts = barrier + n * EPS * np.diagonal(curvature)
    return Symmetric(curvature, shifts, np.zeros(n, np.bool_)).inverse_form(gradient) / 2


def _step(
    gradient: Any, curvature: Any, barrier: Any, scales: Any, radius: Any, x: Any, box: Box | None
) -> tuple[Any, Any]:
    """The model's least point in the trust region, and whether that is inside it."""
    n = len(x)
    step, is_held = zeros(n), np.zeros(n, np.bool_)
    shifts = barrier + n * EPS * np.diagonal(curvature)
    damping, solves, is_done = np.float64(0), 0, False
    while not is_done:
        solves += 1
        diagonal = shifts + damping * scales * scales
        factors = Symmetric(curvature, diagonal, is_held)
        if box is None:
            goal = factors.solve(-gradient)
        else:
            goal = step - factors.solve(gradient + curvature @ step + diagonal * step)
        stride = length(scales * goal)
        if stride > 1.1 * radius and solves < _MOST_SOLVES // 2 and not np.any(is_held):
            pull = scales * scales * goal / stride
            damping += (stride / radius - 1) / factors.inverse_form(pull)
        elif box is None:
            step[:], is_done = goal, True
        else:
            # Go on until an unknown nears a bound, hold it there, and solve for the others.
            move = goal - step
            left = np.maximum(_NEAREST * box.room(x, move) - np.sign(move) * step, 0)
            parts = np.where(move == 0, math.inf, left / np.abs(move))
            part = min(np.min(parts), 1.0)
            step += part * move
            is_held[:] = is_held | (parts <= part)
            is_done = not part < 1 or solves >= _MOST_SOLVES + n
    stride = length(scales * step)
    return step * (radius / stride if stride > 1.1 * radius else 1.0), damping == 0
