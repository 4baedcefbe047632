"""Splines in the B-spline basis, by de Boor's recurrence."""

from typing import Any

import numpy as np
from scipy.interpolate import BSpline

from shoal._frontend.library.searching import cell
from shoal._frontend.library.support import constant, inexact, require
from shoal._scientific.folding import is_known
from shoal._scientific.interpolate.points import (
    entry,
    is_periodic,
    pointwise,
    weighted,
    within,
    wrapped,
)
from shoal._scientific.library_objects import held, made
from shoal._scientific.solving import require_known

# What FITPACK does beyond the ends, in the order of its numbers for that.
_BEYOND = ("extrapolate", "zeros", "raise", "const")


def stencil(t: Any, k: int, x: Any, nu: int = 0) -> tuple[Any, list[Any]]:
    """The first B-spline that is not zero at x, and the values or derivatives of all such."""
    k, nu = int(constant(k, "A spline's degree")), constant(nu, "The order of a derivative")
    require(nu >= 0, "the order of a derivative must not be negative")
    first = cell(t[k : len(t) - k], x)[0]
    knots = [inexact(entry(t, first + 1 + at)) for at in tuple(range(2 * k))]
    weights: list[Any] = [float(nu <= k)]
    for degree in tuple(range(1, k + 1)):
        raised: list[Any] = [0.0]
        for at, weight in enumerate(weights):
            low, high = knots[k + at - degree], knots[k + at]
            share = weight / (high - low) if high != low else 0.0
            falling, rising = (high - x, x - low) if degree <= k - nu else (-degree, degree)
            raised = [*raised[:-1], raised[-1] + share * falling, share * rising]
        weights = raised
    return first, weights


def _ends(t: Any, k: int) -> tuple[Any, Any]:
    return t[k], t[len(t) - k - 1]


def _value(t: Any, c: Any, k: int, x: Any, nu: int) -> Any:
    return weighted(lambda at: entry(c, at), [stencil(t, k, x, nu)])


def _require_fit(t: Any, c: Any, k: int) -> None:
    require(t.ndim == 1 and len(t) >= 2 * k + 2, "there are too few knots for the degree")
    require(c.ndim > 0 and len(c) >= len(t) - k - 1, "there are too few coefficients")


def construct(t: Any, c: Any, k: int, extrapolate: Any = True, axis: int = 0) -> Any:
    t, c = np.asarray(t), np.asarray(c)
    axis %= max(c.ndim, 1)
    c = np.moveaxis(c, axis, 0)
    _require_fit(t, c, k)
    if not (np.all(t[:-1] <= t[1:]) & np.all(np.isfinite(t)) & (t[k] < t[len(t) - k - 1])):
        raise ValueError("the knots must be finite and in order, with two distinct inner ones")
    return made(BSpline, t=t, c=c, k=k, extrapolate=extrapolate, axis=axis)


def evaluate(self: Any, x: Any, nu: int = 0, extrapolate: Any = None) -> Any:
    t, c, k = held(self, "t"), held(self, "c"), self.k
    extrapolate = self.extrapolate if extrapolate is None else extrapolate
    _require_fit(t, c, k)
    first, last = _ends(t, k)

    def at(x: Any) -> Any:
        x = wrapped(x, first, last) if is_periodic(extrapolate) else x
        return within(x, first, last, extrapolate, _value(t, c, k, x, nu))

    return pointwise(at, [x], c.ndim - 1, self.axis)


def integrate(self: Any, a: Any, b: Any, extrapolate: Any = None) -> Any:
    require_known(is_known(self), "To integrate a BSpline, build it outside the kernel.")
    extrapolate = self.extrapolate if extrapolate is None else extrapolate
    area, (first, last) = self.antiderivative(), _ends(held(self, "t"), self.k)

    def up_to(x: Any) -> Any:
        if not is_periodic(extrapolate):
            return area(x if extrapolate else min(max(x, first), last), extrapolate=True)
        whole = area(last, extrapolate=True) - area(first, extrapolate=True)
        rest = area(wrapped(x, first, last), extrapolate=True)
        return rest + (x - first) // (last - first) * whole

    return up_to(b) - up_to(a)


def splev(x: Any, tck: Any, der: int = 0, ext: Any = 0) -> Any:
    if isinstance(tck, BSpline):
        require(ext == 0 and tck.c.ndim == 1, "call the BSpline itself for that")
        return tck(x, der, extrapolate=True)
    t, c, k = tck
    if np.ndim(c[0]):  # a curve in space
        return [splev(x, (t, each, k), der, ext) for each in c]
    t, c, k = np.asarray(t), np.asarray(c), int(constant(k, "A spline's degree"))
    require(0 <= der <= k, "der must be from 0 to the degree")
    require(ext in (0, 1, 2, 3), "ext must be 0, 1, 2 or 3")
    _require_fit(t, c, k)
    first, last = _ends(t, k)

    def at(x: Any) -> Any:
        is_outside = (x < first) | (x > last)
        if ext == 2 and is_outside:
            raise ValueError("Found x value not in the domain")
        value = _value(t, c, k, np.clip(x, first, last) if ext == 3 and not der else x, der)
        return np.where(is_outside, 0, value) if ext == 1 else value

    return pointwise(at, [x], 0)


def univariate(self: Any, x: Any, nu: int = 0, ext: Any = None) -> Any:
    if isinstance(ext, str):
        require(ext in _BEYOND, f"{ext!r} is not a way to extrapolate")
        ext = _BEYOND.index(ext)
    return splev(x, held(self, "_eval_args"), nu, self.ext if ext is None else ext)


def univariate_integral(self: Any, a: Any, b: Any) -> Any:
    area = self.antiderivative()
    return area(b, ext=3) - area(a, ext=3)


def bisplev(x: Any, y: Any, tck: Any, dx: int = 0, dy: int = 0) -> Any:
    *arrays, kx, ky = tck
    found = _surface([*map(np.asarray, arrays), kx, ky], _grid(x, y), dx, dy)
    return found if len(found) > 1 else found[0] if found.shape[1] > 1 else found[0, 0]


def bivariate(self: Any, x: Any, y: Any, dx: int = 0, dy: int = 0, grid: bool = True) -> Any:
    tck = *held(self, "tck")[:3], *self.degrees
    return _surface(tck, _grid(x, y) if grid else (x, y), dx, dy)


def bivariate_at_points(self: Any, xi: Any, yi: Any, dx: int = 0, dy: int = 0) -> Any:
    return bivariate(self, xi, yi, dx, dy, grid=False)


def _grid(x: Any, y: Any) -> tuple[Any, Any]:
    require(np.ndim(x) < 2 and np.ndim(y) < 2, "the axes of a grid must be numbers or vectors")
    x, y = np.atleast_1d(np.array(x)), np.atleast_1d(np.array(y))
    if np.any(x[:-1] > x[1:]) | np.any(y[:-1] > y[1:]):
        raise ValueError("x and y must be increasing on a grid")
    return x[:, None], y


def _surface(tck: Any, points: Any, dx: int, dy: int) -> Any:
    """Beyond its edges, FITPACK takes the nearest point within them."""
    (tx, ty, c), (kx, ky) = tck[:3], [int(constant(k, "A spline's degree")) for k in tck[3:]]
    require(not (dx or dy) or (dx < kx and dy < ky), "dx and dy must be below the degrees")
    width = len(ty) - ky - 1
    require(len(tx) >= 2 * kx + 2 and width > ky, "there are too few knots for the degrees")
    require(len(c) >= (len(tx) - kx - 1) * width, "there are too few coefficients")

    def at(x: Any, y: Any) -> Any:
        axes = (tx, kx, x, dx), (ty, ky, y, dy)
        stencils = [stencil(t, k, np.clip(z, *_ends(t, k)), nu) for t, k, z, nu in axes]
        return weighted(lambda i, j: entry(c, i * width + j), stencils)

    return pointwise(at, points, 0)
