"""Integrals from a function's values at fixed places."""

import math
from typing import Any

import numpy as np
from scipy.special import roots_legendre

from shoal._frontend.library.support import constant, inexact, require


def fixed_quad(func: Any, a: Any, b: Any, args: Any = (), n: Any = 5) -> tuple[Any, None]:
    require(not (math.isinf(a) or math.isinf(b)), "fixed_quad needs finite limits")
    nodes, weights = (np.array(x.tolist()) for x in roots_legendre(constant(n, "n")))
    half = (b - a) / 2
    return half * np.sum(weights * func(a + half * (nodes + 1), *args), axis=-1), None


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    return np.sum(_trapezoids(y, x, dx, axis), axis=-1)


def cumulative_trapezoid(
    y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1, initial: Any = None
) -> Any:
    totals = np.cumsum(_trapezoids(y, x, dx, axis), axis=-1)
    if initial is not None:
        require(initial == 0, "initial must be None or 0")
        totals = np.concatenate((np.zeros((*totals.shape[:-1], 1), totals.dtype), totals), axis=-1)
    return np.moveaxis(totals, -1, axis)


def simpson(y: Any, x: Any = None, *, dx: Any = 1.0, axis: int = -1) -> Any:
    """An odd interval at the end takes the parabola through the last three points."""
    count = constant(np.shape(y)[axis], "The number of points")
    if count < 3:
        return trapezoid(y, x, dx, axis)
    y, widths = _along_last_axis(y, x, dx, axis)
    end = count - 1 - (count - 1) % 2
    g, h = (dx, dx) if x is None else (widths[..., 0:end:2], widths[..., 1:end:2])
    first, middle, last = y[..., 0:end:2], y[..., 1:end:2], y[..., 2 : end + 1 : 2]
    ends = first * (2 - _ratio(h, g)) + last * (2 - _ratio(g, h))
    total = np.sum((g + h) / 6 * (ends + middle * _ratio(g + h, g) * _ratio(g + h, h)), axis=-1)
    if count % 2:
        return total
    g, h = (dx, dx) if x is None else (widths[..., -2], widths[..., -1])
    rest = y[..., -1] * _ratio(2 * h + 3 * g, g + h) + y[..., -2] * _ratio(h + 3 * g, g)
    return total + h / 6 * (rest - y[..., -3] * _ratio(h, g) * _ratio(h, g + h))


def _ratio(a: Any, b: Any) -> Any:
    return np.where(b == 0, 0, a / b)


def _trapezoids(y: Any, x: Any, dx: Any, axis: int) -> Any:
    y, widths = _along_last_axis(y, x, dx, axis)
    return widths * (y[..., 1:] + y[..., :-1]) / 2


def _along_last_axis(y: Any, x: Any, dx: Any, axis: int) -> tuple[Any, Any]:
    """The values, and the widths between them."""
    y = np.moveaxis(inexact(np.asarray(y)), axis, -1)
    if x is None:
        return y, dx
    x = np.asarray(x)
    require(x.ndim in (1, y.ndim), "x must be a vector, or have the axes of y")
    x = x if x.ndim == 1 else np.moveaxis(x, axis, -1)
    require(x.shape[-1] == y.shape[-1], "x and y must have the same length along the axis")
    return y, x[..., 1:] - x[..., :-1]
