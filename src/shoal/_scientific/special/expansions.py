"""The series, fractions and quadrature that several functions share. They are for float64."""

import math
from collections.abc import Callable
from typing import Any

from shoal._frontend.library.support import order, stopped
from shoal._scientific.special.coefficients import GAUSS_POINTS, GAUSS_WEIGHTS
from shoal._scientific.special.forms import series

NEGLIGIBLE = 2.0**-56
# B(2), B(4), ...
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
STIRLING_FROM = 10.0
_STIRLING = tuple(b / (2 * k * (2 * k - 1)) for k, b in enumerate(BERNOULLI, 1))
_EXP = tuple(1 / math.factorial(k) for k in range(2, 23))
_ATANH = tuple(2 / k for k in range(3, 37, 2))
_FADED = 40.0  # the exponent beyond which an integrand counts for nothing


def exp_rest(s: float) -> Any:
    """(exp(s) - 1 - s) / s**2, for |s| up to 1.6."""
    return series(s, _EXP)


def log_deficit(u: float) -> Any:
    """u - log(1 + u), which cancels near 0."""
    if -0.5 < u < 1:
        s = u / (2 + u)
        return s * (u - s * s * series(s * s, _ATANH))
    return u - math.log1p(u)


def stirling_rest(x: float) -> Any:
    """What Stirling's formula lacks of lgamma(x), from `STIRLING_FROM` on."""
    return series(1 / (x * x), _STIRLING) / x


def stirling_rise(x: float, step: float) -> float:
    """stirling_rest(x + step) - stirling_rest(x), by a divided difference, for any small step."""
    u, v = 1 / x, 1 / (x + step)
    value = slope = 0.0
    for coefficient in _STIRLING[::-1]:
        value, slope = value * (u * u) + coefficient, slope * (v * v) + value
    return -step * u * v * (value + v * (u + v) * slope)


def series_sum(ratio: Callable[[float], float]) -> float:
    """1 + ratio(1) + ratio(1) ratio(2) + ..., whose terms must come to fall steadily."""
    n, term, total = 0.0, 1.0, 1.0
    while abs(term) > NEGLIGIBLE * abs(total):
        n += 1
        term *= ratio(n)
        total += term
    return total


def continued_fraction(first: Any, term: Callable[[float], tuple[float, float, Any]]) -> Any:
    """first + a(1) / (b(1) + a(2) / (b(2) + ...)), by Steed's sum.

    `term(n)` gives two factors of a(n), and b(n). Where the first factor is 0 the fraction ends,
    but its slope does not.
    """

    def reach(factor: float) -> float:
        return max(abs(factor), 1.0) if order() else abs(factor)

    factor, rest, b = term(1.0)
    n, inverse = 1.0, 1 / b
    step, size = factor * rest * inverse, reach(factor) * abs(rest * inverse)
    total = first + step
    while size > NEGLIGIBLE * abs(total):
        n += 1
        factor, rest, b = term(n)
        share = rest * inverse
        inverse = 1 / (b + factor * share)
        step *= -factor * share * inverse
        size *= reach(factor) * abs(share * inverse)
        total += step
    return total


def fading_integral(slope: float, curvature: float, bend: Callable[[float], float]) -> Any:
    """The integral of exp(-slope s - bend(s)) from 0 on, where bend(s) is about curvature s**2 / 2.

    It costs the same however narrow the peak is, where a series needs ever more terms.
    """
    end = 2 * _FADED / (slope + math.hypot(slope, math.sqrt(2 * _FADED) * math.sqrt(curvature)))
    end = stopped(end * max(1.0, _FADED / (slope * end + bend(end))))  # the exponent is convex
    total = 0.0
    for at in range(len(GAUSS_POINTS[64])):
        s = end * GAUSS_POINTS[64][at]
        total += GAUSS_WEIGHTS[64][at] * math.exp(-slope * s - bend(s))
    return end * total
