"""The spherical Bessel functions and Airy's, which are Bessel's of orders n + 1 / 2 and n / 3."""

import math
from math import inf, nan
from typing import Any

from shoal._frontend.library.support import sloped
from shoal._scientific.special import bessel_orders
from shoal._scientific.special.elementary import parity
from shoal._scientific.special.orthogonal import whole

_ROOT_3 = math.sqrt(3)
# Ai and its slope at 0.
_AT_ZERO = 3 ** (-2 / 3) / math.gamma(2 / 3), -(3 ** (-1 / 3)) / math.gamma(1 / 3)


def spherical(kind: str, is_slope: bool, n: float, x: float) -> Any:
    """`kind` is the function's letter."""
    order = float(whole(n))
    return nan if order < 0 else (_spherical_slope if is_slope else _spherical)(kind, order, x)


def _spherical(kind: str, n: float, x: float) -> Any:
    def value(x: float) -> Any:
        a, is_regular = abs(x), kind in "ji"
        if a == inf:
            return inf * (parity(n) if x < 0 else 1) if kind == "i" else 0.0
        if kind in "jy":
            found = bessel_orders.wave(kind == "y", n + 0.5, a)
        else:
            found = (
                bessel_orders.i(False, n + 0.5, a)
                if is_regular
                else bessel_orders.k(False, n + 0.5, x)
            )
        found = float(n == 0) if is_regular and a == 0 else found * math.sqrt(math.pi / 2 / a)
        return found * parity(n if is_regular else n + 1) if x < 0 else found

    return sloped(value, lambda _, x, dx: _spherical_slope(kind, n, x) * dx, x)


def _spherical_slope(kind: str, n: float, x: float) -> Any:
    below = n * _spherical(kind, n - 1, x) if n > 0 else 0.0
    above = (n + 1) * _spherical(kind, n + 1, x)
    return (
        (below - above if kind in "jy" else below + above) / (2 * n + 1) * (1 - 2 * (kind == "k"))
    )


def airy(is_second: bool, is_slope: bool, x: float) -> Any:
    """Ai or else Bi, or its slope."""

    def tangent(_: float, x: float, dx: float) -> Any:
        return airy(is_second, not is_slope, x) * (x if is_slope else 1) * dx

    return sloped(lambda x: _airy(is_second, is_slope, x), tangent, x)


def _airy(is_second: bool, is_slope: bool, x: float) -> Any:
    a, sign = abs(x), -1 if is_slope else 1
    if a < 1e-9:
        value, slope = (_AT_ZERO[0] * _ROOT_3, -_AT_ZERO[1] * _ROOT_3) if is_second else _AT_ZERO
        return slope if is_slope else value + slope * x
    v, size, zeta = (2 if is_slope else 1) / 3, a if is_slope else math.sqrt(a), 2 / 3 * a**1.5
    if x < 0:
        j, y = bessel_orders.wave(False, v, zeta), bessel_orders.wave(True, v, zeta)
        return size / 2 * (-sign * j / _ROOT_3 - y if is_second else j - sign * y / _ROOT_3)
    decaying = bessel_orders.k(False, v, zeta) / math.pi
    if is_second:
        return size * (2 / _ROOT_3 * bessel_orders.i(False, v, zeta) + decaying)
    return sign * size / _ROOT_3 * decaying
