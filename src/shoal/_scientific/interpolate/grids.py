"""`RegularGridInterpolator` and `interpn`."""

import math
from typing import Any

import numpy as np
from scipy.interpolate import RegularGridInterpolator

from shoal._frontend import compile_time
from shoal._frontend.library.searching import cell
from shoal._frontend.library.support import constant, require
from shoal._frontend.values import Builtin
from shoal._scientific.folding import is_known, worked_out
from shoal._scientific.interpolate import bsplines
from shoal._scientific.interpolate.cubics import ascends
from shoal._scientific.interpolate.points import entry, pointwise, weighted
from shoal._scientific.library_objects import held, made
from shoal._scientific.solving import require_known

_LOCAL = ("linear", "nearest")
_SPLINES = ("slinear", "cubic", "quintic")
_by_python: Any = Builtin(compile_time.call)


def interpn(
    points: Any,
    values: Any,
    xi: Any,
    method: str = "linear",
    bounds_error: bool = True,
    fill_value: Any = math.nan,
) -> Any:
    found = evaluate(construct(points, values, method, bounds_error, fill_value), xi)
    # Unlike the class, it gives even a tuple of numbers an axis of points.
    is_one = np.ndim(found) == np.ndim(values) - len(points)
    return np.expand_dims(found, 0) if is_one else found


def construct(
    points: Any,
    values: Any,
    method: str = "linear",
    bounds_error: bool = True,
    fill_value: Any = math.nan,
    **solving: Any,
) -> Any:
    _require_method(method)
    if method in _SPLINES or solving:
        given = points, values, method, bounds_error, fill_value
        require_known(is_known(given), f"Build a {method} grid outside the kernel.")
        return _by_python(RegularGridInterpolator, *given, **solving)
    grid, values = tuple([np.asarray(axis) for axis in points]), np.asarray(values)
    require(len(grid) <= values.ndim, "there are more axes of points than of values")
    for at, axis in enumerate(grid):
        require(axis.ndim == 1, "each axis of points must be a vector")
        require(0 < len(axis) == values.shape[at], f"the points of axis {at} do not fit the values")
        if not worked_out(_is_monotonic, axis):
            raise ValueError("The points of each axis must be strictly ascending or descending")
    options = {"method": method, "bounds_error": bounds_error, "fill_value": fill_value}
    return made(RegularGridInterpolator, grid=grid, values=values, **options)


def _is_monotonic(axis: Any) -> Any:
    return ascends(axis) | ascends(axis[::-1])


def _require_method(method: Any) -> None:
    method = constant(method, "The method of a grid")
    known = ", ".join(_LOCAL + _SPLINES)
    require_known(method in _LOCAL + _SPLINES, f"A kernel has no method {method!r}. Use {known}.")


def evaluate(self: Any, xi: Any, method: str | None = None, *, nu: Any = None) -> Any:
    method, grid = self.method if method is None else method, held(self, "grid")
    _require_method(method)
    require_known(method in (*_LOCAL, self.method), f"Build the grid with method={method!r}.")
    require(nu is None or method in _SPLINES, "only the splines' methods take nu")
    table = held(self, "values") if method in _LOCAL else held(self._spline, "c")
    orders = (0,) * len(grid) if nu is None else tuple(constant(nu, "nu"))
    require(len(orders) == len(grid), "nu must have an order for each axis")

    def stencil(at: int, x: Any) -> Any:
        if method in _LOCAL:
            return _stencil(grid[at], x, method == "nearest")
        # Where `t` is a property, it makes new views of the padded rows of `_t` each time.
        rows = held(self._spline, "_t" if hasattr(self._spline, "_t") else "t")
        degree = int(self._spline.k[at])
        knots = rows[at][: table.shape[at] + degree + 1]
        return bsplines.stencil(knots, degree, x, orders[at])

    def at_point(*point: Any) -> Any:
        is_outside = is_nan = False
        for axis, x in zip(grid, point, strict=True):
            is_outside |= (x < min(axis[0], axis[-1])) | (x > max(axis[0], axis[-1]))
            is_nan |= x != x
        if self.bounds_error and is_outside | is_nan:
            raise ValueError("One of the requested xi is out of bounds")
        stencils = [stencil(at, x) for at, x in enumerate(point)]
        value = weighted(lambda *index: entry(table, *index), stencils)
        if self.bounds_error:
            return value
        if self.fill_value is not None:
            value = np.where(is_outside, self.fill_value, value).astype(value.dtype)
        return np.where(is_nan, math.nan, value)

    return pointwise(at_point, _coordinates(xi, len(grid)), table.ndim - len(grid))


def _stencil(axis: Any, x: Any, is_nearest: bool) -> tuple[Any, list[Any]]:
    if constant(len(axis), "The length of an axis") == 1:
        return 0, [1.0]
    descends = axis[-1] < axis[0]
    low, x0, x1 = cell(axis, x, descends)
    share = (x - x0) / (x1 - x0)
    if is_nearest:  # a tie goes to the lesser coordinate
        return low + int(share >= 0.5 if descends else share > 0.5), [1.0]
    return low, [1 - share, share]


def _coordinates(xi: Any, count: int) -> list[Any]:
    """A tuple has an array for each axis. Anything else has the axes last."""
    if isinstance(xi, tuple) and len(xi) == 1:
        return _coordinates(xi[0], count)
    if isinstance(xi, tuple):
        require(len(xi) == count, f"the points have {len(xi)} axes, but the grid has {count}")
        return list(xi)
    xi = np.asarray(xi)
    require(xi.ndim > 0, "a point must be a list, an array or a tuple of coordinates")
    width = constant(xi.shape[-1], "The number of coordinates")
    fits = width == count or (xi.ndim == 1 and width % count == 0)
    require(fits, f"the points have {width} axes, but the grid has {count}")
    xi = xi.reshape(-1, count) if xi.ndim == 1 else xi
    return [xi[..., at] for at in tuple(range(count))]
