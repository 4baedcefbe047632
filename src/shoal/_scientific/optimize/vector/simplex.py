"""Nelder and Mead's method. One pass of its loop tries one point.

A simplex can collapse where there is no minimum, so a second one must confirm the first.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from shoal._scientific.optimize.vector.algebra import largest, places
from shoal._scientific.optimize.vector.box import Box
from shoal._scientific.optimize.vector.function import Function
from shoal._scientific.optimize.vector.quasi_newton import (
    BAD_START,
    FOUND,
    OUT_OF_CALLS,
    OUT_OF_STEPS,
    RUNNING,
)
from shoal._scientific.solving import refills

# What a point is tried for.
_FILLING, _REFLECTING, _EXPANDING, _OUTSIDE, _INSIDE = range(5)


class Settings(NamedTuple):
    """When the search ends, and whether the coefficients are Gao and Han's for many unknowns.

    Once a first simplex has collapsed, the limits are multiplied by `extension`.
    """

    xatol: Any
    fatol: Any
    most_steps: Any
    most_calls: Any
    adapts: Any
    extension: int = 1


class Simplex(NamedTuple):
    """Where a search has ended. The points are in order, from the best."""

    points: Any
    values: Any
    status: Any
    steps: Any
    calls: Any


def around(x: Any, sides: Any, box: Box | None) -> Any:
    """A point, and one beside it along each axis."""
    if box is not None:
        ahead, behind = box.room(x, sides), box.room(x, -sides)
        sides = np.where((np.abs(sides) > ahead) & (behind > ahead), -sides, sides)
    points = x + np.eye(len(x) + 1, len(x), -1, x.dtype) * sides
    return (points if box is None else box.clip(points)).astype(x.dtype)


def usual_sides(x: Any) -> Any:
    return np.where(x == 0, 0.00025, 0.05 * x)


def find_minimum(f: Function, first: Any, box: Box | None, settings: Settings) -> Simplex:
    n, real, eps = first.shape[1], first.dtype, f.eps
    size = max(n, 2) if settings.adapts else 2
    expansion, contraction, shrinkage = 1 + 2 / size, 0.75 - 0.5 / size, 1 - 1 / size
    points, values = first.copy(), np.full(n + 1, math.inf, real)
    kept_points, kept_values = first.copy(), values.copy()
    trial, reflected, centre = first[0].copy(), first[0].copy(), first[0].copy()
    reflected_value = real.type(0)
    phase, filled, steps, calls, status = _FILLING, 0, 0, 0, RUNNING
    allowance = 1
    while status == RUNNING:
        refills()
        value, calls = f.value(trial), calls + 1
        value = real.type(math.inf) if math.isnan(value) else value
        is_ready, is_taken = False, False
        if phase == _FILLING:
            values[filled], filled = value, filled + 1
            is_ready = filled > n
        elif phase == _REFLECTING:
            reflected[:], reflected_value = trial, value
            if value < values[0]:
                phase = _EXPANDING
            elif value < values[n - 1]:
                is_taken = True
            else:
                phase = _OUTSIDE if value < values[n] else _INSIDE
        elif phase == _EXPANDING:
            is_taken = True
            if not value < reflected_value:
                trial[:], value = reflected, reflected_value
        elif value <= reflected_value if phase == _OUTSIDE else value < values[n]:
            is_taken = True
        else:
            points[1:] = points[0] + shrinkage * (points[1:] - points[0])
            phase, filled = _FILLING, 1
        if is_taken:
            points[n], values[n] = trial, value
            _sink(points, values, n)
        elif is_ready:
            for last in places(points, 1, n + 1):
                _sink(points, values, last)

        if is_taken or is_ready:
            phase, steps = _REFLECTING, steps + 1
            centre[:] = np.sum(points[:n], axis=0) / n
            xatol = max(settings.xatol, 4 * eps * largest(points[0]))
            fatol = max(settings.fatol, 8 * eps * abs(values[0]))
            spread = largest(points[1:] - points[0])
            is_point = spread <= 4 * eps * largest(points[0])
            if spread <= xatol and (values[n] - values[0] <= fatol or is_point):
                if not math.isfinite(values[0]):
                    status = BAD_START
                elif values[0] < kept_values[0] - fatol:
                    kept_points[:], kept_values[:] = points, values
                    sides = np.maximum(np.abs(usual_sides(points[0])), 100 * xatol)
                    points[:] = around(points[0], sides, box)
                    phase, filled, allowance = _FILLING, 1, settings.extension
                else:
                    status = FOUND
            if status == RUNNING and steps >= allowance * settings.most_steps:
                status = OUT_OF_STEPS
        if status == RUNNING and calls >= allowance * settings.most_calls:
            status = OUT_OF_CALLS

        if phase == _FILLING:
            trial[:] = points[min(filled, n)]
        else:
            reach = 1.0 if phase == _REFLECTING else expansion
            reach = (
                contraction if phase == _OUTSIDE else -contraction if phase == _INSIDE else reach
            )
            aimed = centre + reach * (centre - points[n])
            trial[:] = aimed if box is None else box.clip(aimed)
    fatol = max(settings.fatol, 8 * eps * abs(values[0]))
    if kept_values[0] - fatol <= values[0] and math.isfinite(kept_values[0]):
        points[:], values[:], status = kept_points, kept_values, FOUND
    return Simplex(points, values, status, steps, calls)


def _sink(points: Any, values: Any, last: Any) -> None:
    """Move a point to its place among the earlier ones, which are in order."""
    for at in places(points, last, 0, -1):
        if values[at] < values[at - 1]:
            values[at], values[at - 1] = values[at - 1], values[at]
            for j in places(points, points.shape[1]):
                points[at, j], points[at - 1, j] = points[at - 1, j], points[at, j]
