"""The exponential integrals and their kin, in float64: a series near 0, and a fraction beyond."""

import math
from math import inf, nan
from typing import Any

import numpy as np

from shoal._frontend.library.support import fused, sloped
from shoal._scientific.special.elementary import cos_pi, sin_pi
from shoal._scientific.special.expansions import series_sum
from shoal._scientific.special.incomplete_gamma import upper_fraction
from shoal._scientific.special.orthogonal import whole

_ASYMPTOTIC_FROM = 45.0


def expi(x: float) -> Any:
    return sloped(_expi, lambda _, x, dx: math.exp(x) / x * dx, x)


def exp1(x: float) -> Any:
    return nan if x < 0 else -expi(-x)


def _expi(x: float) -> Any:
    if x < -1:
        return -math.exp(x) / (upper_fraction(0.0, -x) if x > -800 else 1)
    if x > _ASYMPTOTIC_FROM:
        half = math.exp(0.5 * x)
        return x if x == inf else half / x * series_sum(lambda n: n / x) * half
    return np.euler_gamma + math.log(abs(x)) + x * series_sum(lambda n: n * x / (n + 1) ** 2)


def expn(n: float, x: float) -> Any:
    return nan if n < 0 or x < 0 else _expn(whole(n), x)


def _expn(n: int, x: float) -> Any:
    def value(x: float) -> Any:
        if n <= 0:  # as in a slope
            return math.exp(-x) / x * series_sum(lambda k: (1 - n - k) / x if k <= -n else 0.0)
        if x > 1 or n > 20:
            return math.exp(-x) / (upper_fraction(1.0 - n, x) if x < 800 else 1)
        found = exp1(x)
        for k in range(1, n):
            found = (math.exp(-x) - (x * found if x else 0.0)) / k
        return found

    return sloped(value, lambda _, x, dx: -_expn(n - 1, x) * dx, x)


def sici(is_cosine: bool, x: float) -> Any:
    def value(x: float) -> Any:
        a = abs(x)
        if a > 2:
            rest = complex(math.cos(a), -math.sin(a)) / upper_fraction(0.0, complex(0, a))
            si, ci = (math.pi / 2, 0.0) if a == inf else (math.pi / 2 + rest.imag, -rest.real)
        else:
            si = a * series_sum(lambda n: -a * a * (2 * n - 1) / (2 * n * (2 * n + 1) ** 2))
            ci = series_sum(lambda n: -a * a * n / ((2 * n + 1) * 2 * (n + 1) ** 2))
            ci = np.euler_gamma + math.log(a) - a * a / 4 * ci
        return (nan if x == -inf else ci) if is_cosine else math.copysign(si, x)

    def tangent(_: float, x: float, dx: float) -> Any:
        return (math.cos(x) / x if is_cosine else np.sinc(x / math.pi)) * dx

    return sloped(value, tangent, x)


def fresnel(is_cosine: bool, x: float) -> Any:
    def wave(x: float) -> complex:
        """exp(i pi x**2 / 2), with what rounding has taken from the square."""
        square = x * x
        lost = fused(x, x, -square) / 2
        return complex(cos_pi(square / 2), sin_pi(square / 2)) * complex(cos_pi(lost), sin_pi(lost))

    def value(x: float) -> Any:
        a, t = abs(x), math.pi / 2 * x * x
        if a > 1.2:
            rest = a / 2 * wave(a) / upper_fraction(0.5, complex(0, -t)) if a < 1e17 else 0j
            return math.copysign(0.5 - (rest.real if is_cosine else rest.imag), x)
        odd = 0 if is_cosine else 1  # the first power of t

        def ratio(n: float) -> float:
            k = 2 * n + odd
            return -t * t * (2 * k - 3) / (k * (k - 1) * (2 * k + 1))

        return x * (t / 3 if odd else 1) * series_sum(ratio)

    return sloped(value, lambda _, x, dx: (wave(x).real if is_cosine else wave(x).imag) * dx, x)
