"""Powell's dogleg method for square systems, with a new Jacobian at each point."""

import math
from typing import Any, NamedTuple

import numpy as np

from shoal._frontend.library.support import rarely
from shoal._scientific.optimize.vector.algebra import (
    largest,
    length,
    newton_step,
    wide,
    writable,
    zeros,
)
from shoal._scientific.optimize.vector.box import typical_sizes
from shoal._scientific.optimize.vector.function import Function
from shoal._scientific.solving import refills

# MINPACK's codes.
_RUNNING, FOUND, EXHAUSTED, STUCK = 0, 1, 2, 5
# So many points in a row that gain next to nothing end the search.
_PATIENCE = 30


class Settings(NamedTuple):
    """When the search ends, and the first size and the scales of its trust region."""

    xtol: Any
    most_calls: Any
    factor: Any = 100.0
    scales: Any = None
    fatol: Any = 0.0


def find_root(f: Function, start: Any, settings: Settings) -> tuple[Any, Any, Any]:
    """The last point, a status and the number of points."""
    n, eps = len(start), f.eps
    tight, loose = max(settings.xtol, 4 * eps), max(settings.xtol, math.sqrt(eps))
    faint = 1e-140 if eps < 1e-10 else 1e-34
    x, trial, value = writable(start, start.dtype), writable(start, start.dtype), zeros(n)
    jacobian, newton, scales = zeros(n, n), wide(value), wide(value)
    peaks = np.abs(wide(start))
    miss = excess = first_miss = radius = promised = stride = np.float64(0)
    calls = idle = status = 0
    is_newton = is_close = is_near = is_at_zero = False
    while status == _RUNNING:
        refills()
        new_value, new_jacobian = f.linearized(trial)
        new_value, new_jacobian, is_first = wide(new_value), wide(new_jacobian), calls == 0
        calls += 1
        columns = np.sqrt(np.sum(new_jacobian * new_jacobian, axis=0))
        new_miss, worst = length(new_value), largest(new_value)
        new_newton, has_newton = newton_step(new_jacobian, new_value)
        is_finite = math.isfinite(new_miss + np.sum(columns))
        # One equation's rounding must not hide what another gains.
        roundings = 2 * eps * (np.abs(new_jacobian) @ np.abs(trial))
        is_met = np.abs(new_value) <= roundings
        new_excess = length(np.where(is_met, 0, new_value))
        left = new_excess / excess if excess > 0 else new_miss / miss

        # A short Newton step proves a root only if the model holds along it, unlike at a pole.
        is_linear = length(new_jacobian @ newton + value) <= 0.25 * miss
        is_falling, is_past = left <= 0.4, new_value @ value < 0
        is_root = is_newton and is_finite and is_close and (is_falling or is_linear or is_past)
        is_root |= is_newton and is_near and is_linear and not is_falling  # at the noise
        is_zero = worst <= settings.fatol or (np.all(is_met) and new_miss < 1e-3 * first_miss)
        # A function that only fades away underflows in the end.
        has_faded = is_zero and (excess or miss) <= faint and not (is_first or is_at_zero)
        is_root |= is_zero and (is_finite or worst == 0) and not has_faded
        is_finite &= not has_faded

        gain = 1 - left * left if is_finite else -math.inf
        # Newton's steps may shrink while the residuals grow, if those are in different units.
        is_nearer = is_newton and has_newton and length(scales * new_newton) < 0.5 * stride
        is_nearer &= is_finite and new_miss < first_miss
        if is_first:
            first_miss = new_miss
        elif not (gain >= 0.1 * promised or is_nearer):
            radius = min(radius, stride) * (0.5 if gain > -10 else 0.25)
        elif gain >= 0.5 * promised or is_nearer:
            radius = max(radius, 2 * stride)
        is_speeding_up = not is_newton and gain > 0.9 * promised > 0
        idle = 0 if gain > 1e-3 else idle + (not is_speeding_up)

        if is_first or is_nearer or gain > 1e-4 * promised or (is_root and not new_miss > miss):
            x[:], value[:], jacobian[:] = trial, new_value, new_jacobian
            newton[:], miss, excess = new_newton, new_miss, new_excess
            if settings.scales is None:
                scales[:] = np.maximum(scales, np.where(is_first & (columns == 0), 1, columns))
            else:
                scales[:] = settings.scales
            reach, size = length(columns * newton), length(columns * x)
            # Those lengths say nothing of an unknown whose column is small.
            moves, peaks[:] = np.abs(newton), np.maximum(peaks, np.abs(x))
            is_lost = np.maximum(moves, np.abs(x)) <= 4 * eps * typical_sizes(x, start)
            is_lost |= np.all(np.abs(jacobian) * moves <= 8 * roundings[:, None], axis=0)
            is_each_close = has_newton and bool(np.all(is_lost | (moves <= tight * np.abs(x))))
            is_each_near = has_newton and bool(np.all(is_lost | (moves <= loose * peaks)))
            is_close = is_each_close and reach < tight * size
            is_near = is_each_near and reach < loose * size
            is_at_zero = is_each_near and largest(newton) <= eps * largest(start)
            is_at_zero &= miss <= eps * first_miss
            if is_first:
                size = length(scales * x)
                radius = settings.factor * (size if size > 0 else max(miss, 1.0))
            if is_close:
                radius = max(radius, length(scales * newton))

        step, is_newton = _dogleg(value, jacobian, newton, scales, radius)
        promised = 1 - (length(value + jacobian @ step) / miss) ** 2
        stride = length(scales * step)
        trial[:] = x + step
        is_stuck = idle >= _PATIENCE or not math.isfinite(stride) or (is_first and not is_finite)
        if is_root:
            status = FOUND
        elif is_stuck or calls >= settings.most_calls:
            # No step is small beside a root at 0.
            status = FOUND if is_at_zero else STUCK if is_stuck else EXHAUSTED
    if rarely(status == STUCK and miss < 0.01 * first_miss) and f.is_noise(x, value, jacobian):
        status = FOUND
    return x, status, calls


def _dogleg(value: Any, jacobian: Any, newton: Any, scales: Any, radius: Any) -> tuple[Any, Any]:
    """The step within a trust region, and whether that is Newton's."""
    if length(scales * newton) <= radius:
        return wide(newton), True
    downhill = -(value @ jacobian) / scales
    steepness = length(downhill)
    downhill *= 1 / steepness if steepness > 0 else 0.0
    bend = length(jacobian @ (downhill / scales))
    corner = min(radius, steepness / bend / bend) if bend > 0 else 0.0
    leg = scales * newton - corner * downhill
    leg /= length(leg)
    along = corner * (downhill @ leg)
    onwards = math.sqrt(along * along + (radius - corner) * (radius + corner)) - along
    return (corner * downhill + (onwards if corner < radius else 0.0) * leg) / scales, False
