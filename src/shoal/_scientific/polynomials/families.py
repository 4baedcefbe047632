"""Series of polynomials with a three-term recurrence. Coefficients ascend, on the first axis."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, hermite, hermite_e, laguerre, legendre, polynomial

from shoal._frontend.library.support import constant, each, inexact, require


class Family(NamedTuple):
    """A kind of series, with NumPy's functions for its derivative and its integral.

    `step(k)` gives a, b and g of `P[k + 1] = (a x + b) P[k] - g P[k - 1]`, with None for a zero.
    """

    cls: Any
    prefix: str
    differentiate: Callable[..., Any]
    integrate: Callable[..., Any]
    step: Callable[[Any], tuple[Any, Any, Any]]


def _power(k: Any) -> tuple[Any, Any, Any]:
    return 1, None, None


def _chebyshev(k: Any) -> tuple[Any, Any, Any]:
    return 2 if k else 1, None, 1


def _legendre(k: Any) -> tuple[Any, Any, Any]:
    return (2 * k + 1) / (k + 1), None, k / (k + 1)


def _laguerre(k: Any) -> tuple[Any, Any, Any]:
    return -1 / (k + 1), (2 * k + 1) / (k + 1), k / (k + 1)


def _hermite(k: Any) -> tuple[Any, Any, Any]:
    return 2, None, 2 * k


def _hermite_e(k: Any) -> tuple[Any, Any, Any]:
    return 1, None, k


POWER = Family(polynomial.Polynomial, "poly", polynomial.polyder, polynomial.polyint, _power)
FAMILIES = (
    POWER,
    Family(chebyshev.Chebyshev, "cheb", chebyshev.chebder, chebyshev.chebint, _chebyshev),
    Family(legendre.Legendre, "leg", legendre.legder, legendre.legint, _legendre),
    Family(laguerre.Laguerre, "lag", laguerre.lagder, laguerre.lagint, _laguerre),
    Family(hermite.Hermite, "herm", hermite.hermder, hermite.hermint, _hermite),
    Family(hermite_e.HermiteE, "herme", hermite_e.hermeder, hermite_e.hermeint, _hermite_e),
)


def coefficients(c: Any) -> Any:
    c = np.atleast_1d(np.asarray(c))
    require(len(c) > 0, "a series needs a coefficient")
    return c if c.dtype.kind in "fc" else inexact(c)


def value(family: Family, x: Any, c: Any, tensor: bool = True) -> Any:
    c, x = coefficients(c), np.asarray(x) if np.ndim(x) else x
    if tensor and c.ndim > 1:
        c = c.reshape(c.shape + (1,) * np.ndim(x))
    if c.ndim == 1 and np.ndim(x):
        return each(lambda point: value(family, point, c), x)
    return clenshaw(family, lambda k: c[k], len(c), lambda a, y: a * x * y, c[-1] + 0 * x)


def clenshaw(family: Family, term: Any, count: Any, times_x: Any, top: Any) -> Any:
    """The sum of `count` terms, of which the last is `top`. `times_x(a, y)` is `a * x * y`."""
    total, previous = top, np.zeros_like(top)
    for k in range(count - 2, -1, -1):
        (a, b, _), g = family.step(k), family.step(k + 1)[2]
        rest = term(k) if g is None else term(k) - g * previous
        total, previous = times_x(a, total) + (rest if b is None else rest + b * total), total
    return total


def value_2d(family: Family, x: Any, y: Any, c: Any) -> Any:
    return _nested(family, c, x, y)


def value_3d(family: Family, x: Any, y: Any, z: Any, c: Any) -> Any:
    return _nested(family, c, x, y, z)


def _nested(family: Family, c: Any, first: Any, *others: Any) -> Any:
    c = value(family, first, c)
    for x in others:
        require(np.shape(x) == np.shape(first), "the coordinates must have the same shape")
        c = value(family, x, c, tensor=False)
    return c


def vandermonde(family: Family, x: Any, deg: int) -> Any:
    deg = constant(deg, "The degree")
    require(deg == int(deg) >= 0, "the degree must be an integer that is not negative")
    x = np.atleast_1d(np.asarray(x)) * 1.0
    columns = [x * 0 + 1]
    for k in tuple(range(int(deg))):
        a, b, g = family.step(k)
        column = (a * x if b is None else a * x + b) * columns[-1]
        columns.append(column - g * columns[-2] if k and g is not None else column)
    return np.stack(columns, axis=-1)


def derivative(family: Family, c: Any, m: int = 1, scl: Any = 1, axis: int = 0) -> Any:
    m, c = _order(m), np.moveaxis(coefficients(c), axis, 0)
    return np.moveaxis(_mapped(family.differentiate, c, m) * scl**m, 0, axis)


def integral(
    family: Family, c: Any, m: int = 1, k: Any = (), lbnd: Any = 0, scl: Any = 1, axis: int = 0
) -> Any:
    m, c = _order(m), np.moveaxis(coefficients(c), axis, 0)
    starts = list(k) if isinstance(k, (tuple, list)) or np.ndim(k) else [k]
    require(len(starts) <= m, "there are too many constants of integration")
    for start in starts + [0] * (m - len(starts)):
        c = _mapped(family.integrate, c, 1) * scl
        c[0] += start - value(family, lbnd, c)
    return np.moveaxis(c, 0, axis)


def _order(m: Any) -> int:
    m = constant(m, "The order of a derivative or an integral")
    require(m == int(m) >= 0, "the order must be an integer that is not negative")
    return int(m)


def _mapped(operation: Any, c: Any, m: int) -> Any:
    """A linear operation on coefficients, whose matrix NumPy finds while compiling."""
    matrix = operation(np.eye(len(c), dtype=np.float64), m).astype(c.real.dtype)
    if c.ndim == 1:
        return matrix @ c
    return (matrix @ c.reshape(len(c), -1)).reshape(len(matrix), *c.shape[1:])
