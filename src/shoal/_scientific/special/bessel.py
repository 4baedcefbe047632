"""Bessel functions of orders 0 and 1: fits near 0, and fits of their asymptotic forms beyond."""

import math
from math import inf
from typing import Any

from shoal._frontend.library.support import sloped
from shoal._scientific.special import coefficients as c
from shoal._scientific.special.forms import fitted

_J, _Y, _I, _K = (c.J0, c.J1), (c.Y0, c.Y1), (c.I0, c.I1), (c.K0, c.K1)
_P = (c.P0_ABOVE, c.P0_BELOW), (c.P1_ABOVE, c.P1_BELOW)
_Q = (c.Q0_ABOVE, c.Q0_BELOW), (c.Q1_ABOVE, c.Q1_BELOW)
_I_FAR = c.I0_FAR, c.I1_FAR
_K_FAR = (c.K0_FAR_ABOVE, c.K0_FAR_BELOW), (c.K1_FAR_ABOVE, c.K1_FAR_BELOW)


def j(n: int, x: float) -> Any:
    def tangent(value: float, x: float, dx: float) -> Any:
        if n == 0:
            return -j(1, x) * dx
        return (j(0, x) - (fitted(x * x, c.J1) if abs(x) < 1 else value / x)) * dx

    return sloped(lambda x: _j(n, x), tangent, x)


def y(n: int, x: float) -> Any:
    def tangent(value: float, x: float, dx: float) -> Any:
        return (y(0, x) - value / x if n else -y(1, x)) * dx

    return sloped(lambda x: _y(n, x), tangent, x)


def i(is_scaled: bool, n: int, x: float) -> Any:
    def tangent(value: float, x: float, dx: float) -> Any:
        slope, a = i(is_scaled, 1 - n, x), abs(x)
        if n:
            slope -= _i_series(1, x) * (math.exp(-a) if is_scaled else 1) if a < 1 else value / x
        if is_scaled and x != 0:
            slope -= value if x > 0 else -value
        return slope * dx

    return sloped(lambda x: _i(is_scaled, n, x), tangent, x)


def k(is_scaled: bool, n: int, x: float) -> Any:
    def tangent(value: float, x: float, dx: float) -> Any:
        slope = -k(is_scaled, 1 - n, x) - (value / x if n else 0)
        return (slope + value if is_scaled else slope) * dx

    return sloped(lambda x: _k(is_scaled, n, x), tangent, x)


def _waves(n: int, x: float) -> tuple[Any, Any]:
    """J and Y by Hankel's form. The phase is turned by formula, so no digit of x is lost."""
    u = 1 / x
    p, q = 1 + u * u * fitted(u * u, *_P[n]), u * fitted(u * u, *_Q[n])
    sine, cosine, size = math.sin(x), math.cos(x), math.sqrt(1 / math.pi) / math.sqrt(x)
    along, across = (sine - cosine, -sine - cosine) if n else (sine + cosine, sine - cosine)
    return size * (p * along - q * across), size * (p * across + q * along)


def _j(n: int, x: float) -> Any:
    if abs(x) <= c.WAVES:
        return fitted(x * x, _J[n]) * (x if n else 1)
    value = _waves(n, abs(x))[0]
    return -value if n and x < 0 else value


def _y(n: int, x: float) -> Any:
    if x > c.WAVES:
        return _waves(n, x)[1]
    value = 2 / math.pi * math.log(x) * fitted(x * x, _J[n]) + fitted(x * x, _Y[n])
    return -inf if x == 0 else x * value - 2 / math.pi / x if n else value


def _i_series(n: int, x: float) -> Any:
    """I(x) / x**n."""
    return 0.5**n + x * x * fitted(x * x, _I[n])


def _i(is_scaled: bool, n: int, x: float) -> Any:
    a = abs(x)
    if a <= c.I_SERIES:
        value = _i_series(n, x) * (x if n else 1)
        return value * math.exp(-a) if is_scaled else value
    value = fitted(1 / a, _I_FAR[n]) / math.sqrt(a)
    if not is_scaled:
        half = math.exp(0.5 * a)  # the whole would overflow before the result does
        value = value * half * half
    return -value if n and x < 0 else value


def _k(is_scaled: bool, n: int, x: float) -> Any:
    if x > c.K_SERIES:
        value = (math.sqrt(math.pi / 2) + fitted(1 / x, *_K_FAR[n]) / x) / math.sqrt(x)
        return value if is_scaled else value * math.exp(-x)
    regular, singular = fitted(x * x, _K[n]), math.log(x) * _i_series(n, x)
    value = 1 / x + x * (regular + singular) if n else regular - singular
    return inf if x == 0 else value * math.exp(x) if is_scaled else value
