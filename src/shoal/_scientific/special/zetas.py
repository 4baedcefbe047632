"""The slopes of lgamma: digamma, and the zeta function that gives all the others."""

import math
from math import inf, nan
from typing import Any

import numpy as np

from shoal._frontend.library.reals import is_integer
from shoal._frontend.library.support import sloped
from shoal._scientific.special import coefficients as c
from shoal._scientific.special.elementary import parity, sin_pi
from shoal._scientific.special.expansions import BERNOULLI
from shoal._scientific.special.forms import bits_of, fitted, series, slope_by

_DIGAMMA = tuple(b / (2 * k) for k, b in enumerate(BERNOULLI, 1))
_EULER_MACLAURIN = tuple(b / math.factorial(2 * k) for k, b in enumerate(BERNOULLI, 1))
_SUMMED = 16  # the terms of zeta before Euler and Maclaurin's formula takes over


def is_pole(x: float) -> Any:
    """Whether gamma has a pole there."""
    return x <= 0 and np.floor(x) == x


def digamma(x: float) -> Any:
    return sloped(_digamma, lambda _, x, dx: _trigamma(x) * dx, x)


def _digamma(x: float) -> Any:
    a = 1 - x if x < 0 else x
    if a < c.DIGAMMA_FIT:
        root, rest = c.DIGAMMA_ROOT[bits_of(x)]
        ratio = 1 / (root + rest) + a * fitted(a, c.DIGAMMA_ABOVE, c.DIGAMMA_BELOW)
        value = (a - root - rest) * ratio / a
    else:
        value = math.log(a) - (0.5 + series(1 / (a * a), _DIGAMMA) / a) / a
    if x < 0:
        return nan if is_pole(x) else value - math.pi / math.tan(math.pi * (x - np.rint(x)))
    return value


def _trigamma(x: float) -> Any:
    value = _positive_zeta(2.0, 1 - x if x < 0 else x)
    return (math.pi / sin_pi(x)) ** 2 - value if x < 0 else value


def polygamma(n: float, x: float) -> Any:
    if n == 0:
        return digamma(x)
    return -parity(n) * math.gamma(n + 1) * hurwitz_zeta(n + 1, x) if is_integer(n) else nan


def hurwitz_zeta(s: float, q: float) -> Any:
    if s == 1 or (is_pole(q) and not s < 1):
        return inf
    if not s > 1 or (q < 0 and not is_integer(s)):
        return nan
    start = q - np.floor(q) if q < 0 else q
    value = _positive_zeta(s, start)
    if q < 0:  # the negative terms are a difference of two sums
        value += parity(s) * (_positive_zeta(s, np.ceil(q) - q) - _positive_zeta(s, 1 - q))
    return value


def riemann_zeta(s: float) -> Any:
    value = _positive_zeta(1 - s if s < -0.01 else s, 1.0)
    if s < -0.01:
        factor = math.gamma(1 - s) * math.tau**s
        if s < -170:
            factor = (
                0.0 if is_pole(s / 2) else math.exp(math.lgamma(1 - s) + s * math.log(math.tau))
            )
        return factor * sin_pi(s / 2) / math.pi * value
    return value


def _positive_zeta(s: float, q: float) -> Any:
    def tangent(_: float, s: float, q: float, ds: float, dq: float) -> Any:
        return slope_by(0, _zeta_sum, s, q) * ds - s * _positive_zeta(s + 1, q) * dq

    return sloped(_zeta_sum, tangent, s, q)


def _zeta_sum(s: float, q: float) -> Any:
    far = q + _SUMMED
    last, total = far**-s, 0.0
    if last > 0:
        factor, total = s / far, 0.5
        for k, coefficient in enumerate(_EULER_MACLAURIN):
            total += coefficient * factor
            factor *= (s + 2 * k + 1) * (s + 2 * k + 2) / (far * far)
    total = total * last + far ** (1 - s) / (s - 1)
    for k in range(_SUMMED - 1, -1, -1):
        total += (q + k) ** -s
    return total
