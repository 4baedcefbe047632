"""Piecewise polynomials: `PPoly` with its subclasses, and `BPoly`."""

import math
from typing import Any

import numpy as np
from scipy.interpolate import BPoly, PPoly

from shoal._frontend.library.searching import cell
from shoal._frontend.library.support import constant, inexact, require
from shoal._scientific.interpolate.points import entry, is_periodic, pointwise, within, wrapped
from shoal._scientific.library_objects import held, made


def evaluate(self: Any, x: Any, nu: int = 0, extrapolate: Any = None) -> Any:
    knots, c, nu = held(self, "x"), held(self, "c"), _order(nu)
    extrapolate = self.extrapolate if extrapolate is None else extrapolate
    first, last = knots[0], knots[-1]

    def at(x: Any) -> Any:
        x = wrapped(x, first, last) if is_periodic(extrapolate) else x
        low, x0, x1 = cell(knots, x, last < first)
        if isinstance(self, BPoly):
            value = _bernstein(_terms(c, low), (x - x0) / (x1 - x0), nu) / (x1 - x0) ** nu
        else:
            value = _horner(_differentiated(_terms(c, low), nu), x - x0)
        return within(x, first, last, extrapolate, value)

    return pointwise(at, [x], c.ndim - 2, self.axis)


def integrate(self: Any, a: Any, b: Any, extrapolate: Any = None) -> Any:
    require(np.ndim(a) == np.ndim(b) == 0, "the ends of an integral must be numbers")
    knots, c, a, b = held(self, "x"), held(self, "c"), inexact(a), inexact(b)
    extrapolate = self.extrapolate if extrapolate is None else extrapolate
    first, last = knots[0], knots[-1]
    if math.isnan(a) or math.isnan(b):
        raise ValueError("the ends of an integral must not be NaN")
    if not is_periodic(extrapolate):
        total = within(a, first, last, extrapolate, _between(knots, c, a, b))
        return within(b, first, last, extrapolate, total)
    total = _between(knots, c, wrapped(a, first, last), wrapped(b, first, last))
    if turns := (b - first) // (last - first) - (a - first) // (last - first):
        total = total + turns * _between(knots, c, first, last)
    return total


def construct(c: Any, x: Any, extrapolate: Any = None, axis: int = 0) -> Any:
    c, x = inexact(np.array(c)), inexact(np.array(x))
    require(x.ndim == 1 and 0 <= axis < c.ndim - 1, "x must be a vector, and c must have the axis")
    c = np.moveaxis(c, (axis, axis + 1), (0, 1))
    require(len(c) > 0 and c.shape[1] == len(x) - 1 > 0, "c must have a column for each piece")
    if not (np.all(x[:-1] <= x[1:]) | np.all(x[:-1] >= x[1:])):
        raise ValueError("x must be increasing or decreasing")
    extrapolate = True if extrapolate is None else extrapolate
    return made(PPoly, x=x, c=c, extrapolate=extrapolate, axis=axis)


def derivative(self: Any, nu: int = 1) -> Any:
    if constant(nu, "The order of a derivative") < 0:
        return antiderivative(self, -nu)
    c = np.array(_differentiated(list(self.c), _order(nu)))
    return made(type(self), x=self.x, c=c, extrapolate=self.extrapolate, axis=self.axis)


def antiderivative(self: Any, nu: int = 1) -> Any:
    if constant(nu, "The order of an antiderivative") <= 0:
        return derivative(self, -nu)
    terms, widths = list(self.c), np.diff(self.x).reshape((-1,) + (1,) * (self.c.ndim - 2))
    for _ in tuple(range(nu)):
        terms = _integrated(terms)
        areas = _horner(terms, widths) * widths
        terms = [*terms, np.concatenate([np.zeros_like(areas[:1]), np.cumsum(areas, 0)[:-1]])]
    extrapolate = self.extrapolate and not is_periodic(self.extrapolate)
    return made(type(self), x=self.x, c=np.array(terms), extrapolate=extrapolate, axis=self.axis)


def _order(nu: Any) -> int:
    nu = constant(nu, "The order of a derivative")
    require(nu >= 0, "the order of a derivative must not be negative")
    return int(nu)


def _terms(c: Any, low: Any) -> list[Any]:
    return [entry(c, at, low) for at in tuple(range(len(c)))]


def _differentiated(terms: list[Any], nu: int) -> list[Any]:
    if nu >= len(terms):
        return [np.zeros_like(terms[0])]
    kept = terms[: len(terms) - nu]
    return [c * math.perm(len(terms) - 1 - at, nu) if nu else c for at, c in enumerate(kept)]


def _integrated(terms: list[Any]) -> list[Any]:
    """All but the constant."""
    return [term / (len(terms) - at) for at, term in enumerate(terms)]


def _horner(terms: list[Any], offset: Any) -> Any:
    value = terms[0]
    for term in terms[1:]:
        value = value * offset + term
    return value


def _bernstein(terms: list[Any], share: Any, nu: int) -> Any:
    """De Casteljau's steps, of which the first `nu` take differences."""
    if nu >= len(terms):
        return np.zeros_like(terms[0])
    for step in tuple(range(len(terms) - 1)):
        left, right = (1 - len(terms), len(terms) - 1) if step < nu else (1 - share, share)
        terms = [left * terms[at] + right * term for at, term in enumerate(terms[1:])]
    return terms[0]


def _between(knots: Any, c: Any, a: Any, b: Any) -> Any:
    def area(low: Any, x: Any) -> Any:
        """From the start of a cell."""
        offset = x - entry(knots, low)
        return _horner(_integrated(_terms(c, low)), offset) * offset

    start, end = [cell(knots, x, knots[-1] < knots[0])[0] for x in (a, b)]
    total = area(end, b) - area(start, a)
    for low in range(min(start, end), max(start, end)):
        whole = area(low, entry(knots, low + 1))
        total = total + (whole if start < end else -whole)
    return total
