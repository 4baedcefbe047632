"""Products and quotients of gamma functions, whose factors may overflow or have poles."""

import math
from math import inf, nan
from typing import Any

import numpy as np

from shoal._frontend.library.reals import is_integer, isfinite
from shoal._frontend.library.support import sloped
from shoal._scientific.special.elementary import cos_pi, parity, sin_pi
from shoal._scientific.special.expansions import STIRLING_FROM, stirling_rise
from shoal._scientific.special.forms import slope_by
from shoal._scientific.special.zetas import digamma, is_pole

# Up to this size, gamma functions are divided as they are.
_MODERATE = 30.0
# Up to so many factors are multiplied out, which is exact for whole numbers.
_MOST_FACTORS = 30


def gammasgn(x: float) -> Any:
    if x < 0:
        return nan if is_pole(x) else parity(np.floor(x))
    return math.copysign(1.0, x) if x == x else x


def rgamma(x: float) -> Any:
    return sloped(_rgamma, lambda _, x, dx: _rgamma_slope(x) * dx, x)


def _rgamma(x: float) -> float:
    if abs(x) < 1e-20:
        return x
    return 0.0 if is_pole(x) else 1 / math.gamma(x)


def _rgamma_slope(x: float) -> Any:
    a = 1 - x if x < 0.5 else x
    gamma, psi = math.gamma(a), digamma(a)
    return gamma * (cos_pi(x) - psi * sin_pi(x) / math.pi) if x < 0.5 else -psi / gamma


def factorial(n: float) -> float:
    return 0.0 if n < 0 else math.gamma(n + 1)


def log_rising(a: float, m: float) -> Any:
    """lgamma(a + m) - lgamma(a), with no cancellation for a large a or a small m."""
    low, step = (a + m, -m) if m < 0 else (a, m)
    if not 0 < low < inf or step == inf or (low < STIRLING_FROM and step > 0.25 * low):
        return math.lgamma(a + m) - math.lgamma(a)
    rise = positive_rise(low, step)
    return -rise if m < 0 else rise


def positive_rise(low: float, step: float) -> float:
    """`log_rising` of two positive numbers. If the first is small, the second is below 1e30."""
    growth = 0.0  # the product of the factors 1 + step / low, less 1
    while low < STIRLING_FROM:
        growth += step / low * (1 + growth)
        low += 1
    rise = (low - 0.5) * math.log1p(step / low) + step * (math.log(low + step) - 1)
    return rise + stirling_rise(low, step) - math.log1p(growth)


def _digamma_rise(a: float, m: float) -> Any:
    """digamma(a + m) - digamma(a)."""
    return slope_by(0, log_rising, a, m)


def poch(a: float, m: float) -> Any:
    def tangent(value: float, a: float, m: float, da: float, dm: float) -> Any:
        by_a, by_m = value * _digamma_rise(a, m), value * digamma(a + m)
        if is_pole(a):
            by_a, by_m = math.gamma(a + m) * _rgamma_slope(a), 0.0 if value == 0 else nan
        if _is_few(m):
            by_a = slope_by(0, _rising_product, a, m)
        return by_a * da + by_m * dm

    return sloped(_poch, tangent, a, m)


def _is_few(m: float) -> Any:
    return is_integer(m) and abs(m) <= _MOST_FACTORS


def _rising_product(a: float, m: float) -> float:
    product, k = 1.0, 0.0
    while k < abs(m):
        product *= a - (k + 1) if m < 0 else a + k
        k += 1
    return 1 / (product if product else 0.0) if m < 0 else product


def _poch(a: float, m: float) -> Any:
    if _is_few(m):
        return _rising_product(a, m)
    sign = 1.0
    if is_pole(a) and is_pole(a + m) and is_integer(m):
        a, sign = 1 - a - m, parity(m)
    if is_pole(a) or is_pole(a + m):
        return 0.0 if is_pole(a) else inf
    if abs(a) < _MODERATE and abs(a + m) < _MODERATE:
        return sign * math.gamma(a + m) / math.gamma(a)
    return sign * gammasgn(a + m) * gammasgn(a) * math.exp(log_rising(a, m))


def betaln(a: float, b: float) -> Any:
    return sloped(lambda a, b: _beta_parts(a, b)[1], _betaln_tangent, a, b)


def _betaln_tangent(_: float, a: float, b: float, da: float, db: float) -> Any:
    return -_digamma_rise(a, b) * da - _digamma_rise(b, a) * db


def beta(a: float, b: float) -> Any:
    def tangent(value: float, a: float, b: float, da: float, db: float) -> Any:
        if is_pole(a + b):
            return math.gamma(a) * math.gamma(b) * _rgamma_slope(a + b) * (da + db)
        return value * _betaln_tangent(value, a, b, da, db)

    return sloped(_beta, tangent, a, b)


def _beta(a: float, b: float, factor: float = 1.0) -> Any:
    """Times a factor, without which it might underflow."""
    small, large = (a, b) if a < b else (b, a)
    if small > 0 and a + b < _MODERATE:
        return math.gamma(large) / math.gamma(a + b) * math.gamma(small) * factor
    sign, log = _beta_parts(a, b)
    half = math.exp(0.5 * log)
    return sign * half * factor * half


def _beta_parts(a: float, b: float) -> tuple[Any, Any]:
    """The sign of the beta function, and the logarithm of its size."""
    small, large = (a, b) if a < b else (b, a)
    sign = 1.0
    if is_pole(small) and is_integer(large) and large > 0 and a + b <= 0:  # two poles cancel
        small, large, sign = min(1 - a - b, large), max(1 - a - b, large), parity(large)
    if is_pole(small) or is_pole(large):
        return 1.0, inf
    if is_pole(small + large):
        return 1.0, -inf
    sign *= gammasgn(small) * gammasgn(large) * gammasgn(small + large)
    if large == inf and isfinite(small):
        return sign, -small * inf
    return sign, math.lgamma(small) - log_rising(large, small)


def binom(n: float, k: float) -> Any:
    def tangent(value: float, n: float, k: float, dn: float, dk: float) -> Any:
        rest = n - k + 1
        if is_pole(rest) or is_pole(k + 1):
            by_rest = math.gamma(n + 1) * _rgamma_slope(rest) * rgamma(k + 1)
            by_k = math.gamma(n + 1) * _rgamma_slope(k + 1) * rgamma(rest)
            return by_rest * (dn - dk) + by_k * dk
        return value * (_digamma_rise(rest, k) * dn + (digamma(rest) - digamma(k + 1)) * dk)

    return sloped(_binom, tangent, n, k)


def _binom(n: float, k: float) -> Any:
    if (n < 0 and is_pole(n)) or n != n:
        return nan
    if is_integer(n) and is_integer(k) and k > n / 2:
        k = n - k
    if _is_few(k) and k >= 0:
        product, at = 1.0, 0.0
        while at < k:
            product = product * (n - at) / (at + 1)
            at += 1
        return product
    is_past = k > n + 1  # where it is reflected, so that k - n rounds no small distance away
    size = _beta(*((k - n, n + 1, 1.0) if is_past else (n - k + 1, k + 1, n + 1)))
    if is_past:
        return size * parity(np.rint(k)) * sin_pi(k - np.rint(k) - n) / math.pi
    return 1 / size
