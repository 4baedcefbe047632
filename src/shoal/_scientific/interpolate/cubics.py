"""Piecewise cubics that a kernel builds of run-time values, each by its slopes at the knots."""

from typing import Any

import numpy as np
from scipy.interpolate import CubicHermiteSpline, CubicSpline, PchipInterpolator

from shoal._frontend.library.support import inexact, require
from shoal._scientific.folding import worked_out
from shoal._scientific.library_objects import made
from shoal._scientific.solving import require_known

_NAMED_ENDS = {"not-a-knot": (None, 0), "clamped": (1, 0), "natural": (2, 0)}


def hermite(x: Any, y: Any, dydx: Any, axis: int = 0, extrapolate: Any = None) -> Any:
    require(np.shape(dydx) == np.shape(y), "y and dydx must have the same shape")
    data = _Data(x, y, axis)
    return data.cubic(CubicHermiteSpline, _Data(x, dydx, axis).y, extrapolate)


def pchip(x: Any, y: Any, axis: int = 0, extrapolate: Any = None) -> Any:
    """Fritsch and Butland's slopes, which keep the data's shape."""
    require(not np.iscomplexobj(y), "y must be real")
    data = _Data(x, y, axis)
    h, m = data.widths, data.chords
    if len(m) == 1:
        return data.cubic(PchipInterpolator, np.concatenate([m, m]), extrapolate)
    before, after = 2 * h[1:] + h[:-1], h[1:] + 2 * h[:-1]
    is_monotonic = np.sign(m[:-1]) * np.sign(m[1:]) > 0
    left, right = np.where(is_monotonic, m[:-1], 1), np.where(is_monotonic, m[1:], 1)
    inner = np.where(is_monotonic, (before + after) / (before / left + after / right), 0)
    ends = [_shape_keeping_end(h[::step], m[::step]) for step in (1, -1)]
    return data.cubic(PchipInterpolator, np.concatenate([ends[0], inner, ends[1]]), extrapolate)


def pchip_interpolate(xi: Any, yi: Any, x: Any, der: Any = 0, axis: int = 0) -> Any:
    curve = PchipInterpolator(xi, yi, axis)
    return [curve(x, nu) for nu in der] if np.ndim(der) else curve(x, der)


def _shape_keeping_end(h: Any, m: Any) -> Any:
    slope = ((2 * h[:1] + h[1:2]) * m[:1] - h[:1] * m[1:2]) / (h[:1] + h[1:2])
    overshoots = (np.sign(m[:1]) != np.sign(m[1:2])) & (abs(slope) > 3 * abs(m[:1]))
    return np.where(np.sign(slope) != np.sign(m[:1]), 0, np.where(overshoots, 3 * m[:1], slope))


def spline(
    x: Any, y: Any, axis: int = 0, bc_type: Any = "not-a-knot", extrapolate: Any = None
) -> Any:
    """The slopes that make the second derivative continuous solve a tridiagonal system."""
    data = _Data(x, y, axis)
    h, m = data.widths, data.chords
    given = (bc_type, bc_type) if isinstance(bc_type, str) else bc_type
    start, end = map(_condition, given)
    is_parabola = len(m) == 2 and start[0] is None and end[0] is None
    first, last = _end_row(h, m, start, 1, is_parabola), _end_row(h, m, end, -1, is_parabola)
    diagonal, right = np.concatenate([first[0], h, last[0]])[1:], np.empty_like(data.y)
    diagonal[0], diagonal[1:-1] = first[0][0], 2 * (h[:-1] + h[1:])
    right[:1], right[1:-1], right[-1:] = first[2], 3 * (h[1:] * m[:-1] + h[:-1] * m[1:]), last[2]
    above, below = np.concatenate([first[1], h])[:-1], np.concatenate([h, last[1]])[1:]
    for i in range(len(h)):
        factor = below[i] / diagonal[i]
        diagonal[i + 1] -= factor * above[i]
        right[i + 1] -= factor * right[i]
    right[-1] /= diagonal[-1]
    for i in range(len(h) - 1, -1, -1):
        right[i] = (right[i] - above[i] * right[i + 1]) / diagonal[i]
    return data.cubic(CubicSpline, right, extrapolate)


def _condition(end: Any) -> Any:
    """The order of the derivative that is given, if any, and its value."""
    if isinstance(end, str):
        require_known(end in _NAMED_ENDS, f"Build a spline with {end!r} ends outside the kernel.")
        return _NAMED_ENDS[end]
    require(end[0] in (1, 2), "the derivative at an end must be the first or the second")
    return end


def _end_row(h: Any, m: Any, condition: Any, step: int, is_parabola: bool) -> tuple[Any, Any, Any]:
    """An end's equation: the factors of its own slope and of the next, and the right side."""
    (order, value), h, m = condition, h[::step], m[::step]
    one = np.ones_like(h[:1])
    if order == 1:
        return one, 0 * one, np.asarray(value)
    if order == 2:
        return 2 * one, one, 3 * m[:1] - step * np.asarray(value) * h[:1] / 2
    if len(m) == 1 or is_parabola:
        return one, one * is_parabola, m[:1] * (1 + is_parabola)
    both = h[:1] + h[1:2]
    return h[1:2], both, ((h[:1] + 2 * both) * h[1:2] * m[:1] + h[:1] ** 2 * m[1:2]) / both


def ascends(x: Any) -> Any:
    return np.all(x[:-1] < x[1:])


class _Data:
    """The points to go through, along the first axis, with the widths and the chords' slopes."""

    def __init__(self, x: Any, y: Any, axis: int) -> None:
        x, y = np.asarray(x), np.asarray(y)
        require(x.ndim == 1 and len(x) > 1, "x must be a vector of at least 2")
        self.x, self.axis = inexact(np.array(x)), axis % y.ndim
        self.y = np.moveaxis(y.astype(np.result_type(self.x, inexact(y))), self.axis, 0)
        require(len(self.y) == len(x), "y must be as long as x along the axis")
        if not (worked_out(ascends, x) & np.all(np.isfinite(x)) & np.all(np.isfinite(y))):
            raise ValueError("x must be strictly increasing, and x and y must be finite")
        self.widths = np.diff(self.x).reshape((-1,) + (1,) * (y.ndim - 1))
        self.chords = np.diff(self.y, axis=0) / self.widths

    def cubic(self, cls: type, slopes: Any, extrapolate: Any) -> Any:
        h, m, start = self.widths, self.chords, slopes[:-1]
        bend = (start + slopes[1:] - 2 * m) / h
        c = np.stack([bend / h, (m - start) / h - bend, start, self.y[:-1]])
        extrapolate = True if extrapolate is None else extrapolate
        return made(cls, x=self.x, c=c, axis=self.axis, extrapolate=extrapolate)
