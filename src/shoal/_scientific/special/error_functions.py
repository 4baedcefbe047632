"""The normal distribution function in its tails, and its inverses."""

import math
from math import inf
from typing import Any

from shoal._frontend.library.support import fused, sloped
from shoal._mathlib.coefficients import ERFC_ABOVE, ERFC_BELOW
from shoal._scientific.special import coefficients as c
from shoal._scientific.special.forms import bits_of, fitted, series

_ROOT_HALF, _HALF_ROOT_PI = math.sqrt(0.5), math.sqrt(math.pi) / 2
# The fit of erfc holds up to here.
_FITTED = {32: 10.5, 64: 27.5}
# (sqrt(pi) x erfcx(x) - 1) x**2 for a large x, in 1 / x**2.
_ASYMPTOTIC = tuple(math.prod(0.5 - j for j in range(1, k + 1)) for k in range(1, 10))


def ndtr(x: float) -> float:
    return 0.5 * math.erfc(x * -_ROOT_HALF)


def erfcx(x: float) -> Any:
    return sloped(_erfcx, lambda value, x, dx: _erfcx_slope(value, x) * dx, x)


def _erfcx(x: float) -> Any:
    value = _scaled_tail(abs(x))
    return 2 * _exp_of_square(x, 1.0) - value if x < 0 else value


def _scaled_tail(a: float) -> Any:
    """erfcx(a), for an `a` that is not negative."""
    if a > _FITTED[bits_of(a)]:
        return (1 + _shortfall(a)) * (0.5 / _HALF_ROOT_PI) / a
    return (1 + a * fitted(a, ERFC_ABOVE, ERFC_BELOW)) / (1 + 2 * a)


def _shortfall(a: float) -> Any:
    return series(1 / (a * a), _ASYMPTOTIC) / (a * a)


def _erfcx_slope(value: float, x: float) -> Any:
    if x > _FITTED[bits_of(x)] * 0.6:  # the closed form cancels
        return _shortfall(x) / _HALF_ROOT_PI
    return 2 * x * value - 1 / _HALF_ROOT_PI


def _exp_of_square(x: float, factor: float) -> Any:
    """exp(factor x**2), with what rounding has taken from the square."""
    square = x * x
    lost = fused(x, x, -square) if square < 2000 else 0.0
    return math.exp(factor * square) * (1 + factor * lost)


def log_ndtr(x: float) -> Any:
    return sloped(_log_ndtr, lambda _, x, dx: _mills_ratio(x) * dx, x)


def _log_ndtr(x: float) -> float:
    scaled = 0.5 * _scaled_tail(abs(x) * _ROOT_HALF)
    if x < 0:
        return math.log(scaled) - 0.5 * x * x
    return math.log1p(-scaled * _exp_of_square(x, -0.5))


def _mills_ratio(x: float) -> Any:
    """The normal density over the probability below x."""
    if x < 0:
        return math.sqrt(2 / math.pi) / erfcx(x * -_ROOT_HALF)
    return math.exp(-0.5 * x * x) / (math.sqrt(2 * math.pi) * ndtr(x))


def erfinv(x: float) -> Any:
    return sloped(lambda x: _inverse(x, 1 - abs(x)), _erfinv_tangent, x)


def erfcinv(q: float) -> Any:
    return sloped(_inverse_of_tail, lambda y, q, dq: _erfinv_tangent(y, q, -dq), q)


def ndtri(p: float) -> Any:
    return 0 - math.sqrt(2) * erfcinv(2 * p)


def _erfinv_tangent(y: float, _: float, rise: float) -> float:
    return _HALF_ROOT_PI * math.exp(y * y) * rise


def _inverse_of_tail(q: float) -> Any:
    return _inverse(1 - q, 2 - q if q > 1 else q)


def _inverse(x: float, tail: float) -> Any:
    """erfinv(x), given 1 - |x| with all its digits. As Giles found, it is smooth in this w."""
    w = -math.log(tail * (2 - tail))
    if w < c.CENTRE:
        return x * (_HALF_ROOT_PI + w * fitted(w, c.ERFINV_ABOVE, c.ERFINV_BELOW))
    root = math.sqrt(w)
    rest = fitted(root - math.sqrt(c.CENTRE), c.ERFINV_TAIL_ABOVE, c.ERFINV_TAIL_BELOW)
    return x * (root if root == inf else root + rest)
