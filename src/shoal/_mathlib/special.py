"""The error and gamma functions."""

from math import inf, nan

import numpy as np

from shoal._frontend.builtins.intrinsics import (
    as_float,
    copysign,
    fabs,
    floor,
    fma,
    format_of,
    operation,
    polynomial,
    rint,
    select,
)
from shoal._mathlib.coefficients import (
    ERF,
    ERFC,
    LGAMMA_NEAR_1,
    LGAMMA_NEAR_2,
    SINC,
    STIRLING,
    STIRLING_CONSTANT,
)
from shoal._mathlib.exponentials import exp_of_pair
from shoal._mathlib.logarithms import log_as_pair
from shoal._mathlib.pairs import Pair, add, exact_product, exact_sum, multiply, ordered_sum

# These must agree with the intervals in scripts/fit_polynomials.py.
_ERFC_VANISHES = {32: 10.5, 64: 27.5}
_STIRLING_FROM = 10.0
_NEAR_ZERO_OF_LGAMMA = 0.125
# Below this, no float64 is near a zero of lgamma, so the reflection's sine is accurate enough.
_REFLECT_BELOW = -20.0

_wide_gamma, _wide_lgamma = operation("gamma"), operation("lgamma")


def erf(x: float) -> float:
    if fabs(x) < 1.0:
        return fma(x, _erf_excess(x), x)
    return copysign(1.0 - _erfc_tail(fabs(x)), x)


def erfc(x: float) -> float:
    if fabs(x) < 0.5:
        return fma(-x, _erf_excess(x), 1.0 - x)
    tail = _erfc_tail(fabs(x))
    return select(x < 0.0, 2.0 - tail, tail)


def _erf_excess(x: float) -> float:
    """erf(x) / x - 1."""
    return polynomial(x * x, ERF[format_of(x).bits])


def _erfc_tail(a: float) -> float:
    """erfc(a) for a >= 1/2, as exp(p - a * a) / (1 + 2 a), where p is small and smooth."""
    bits = format_of(a).bits
    a = select(a > _ERFC_VANISHES[bits], _ERFC_VANISHES[bits], a)
    p = polynomial((a - 2.0) / (a + 2.0), ERFC[bits])
    square, square_error = exact_product(a, a)
    high, low = ordered_sum(-square, p)
    divisor, divisor_error = ordered_sum(2.0 * a, 1.0)
    return exp_of_pair(high, low - square_error - divisor_error / divisor) / divisor


def gamma(x: float) -> float:
    if format_of(x).bits == 32:
        return as_float(_wide_gamma(as_float(x, np.float64)), x)
    high, low = _log_gamma(x)
    size = exp_of_pair(high, low)
    if x <= 0.0:
        whole = floor(x)
        if whole == x:
            return select(x == 0.0, copysign(inf, x), nan)
        return select(rint(0.5 * whole) == 0.5 * whole, size, -size)
    return size


def lgamma(x: float) -> float:
    if format_of(x).bits == 32:
        return as_float(_wide_lgamma(as_float(x, np.float64)), x)
    if fabs(x - 1.0) < _NEAR_ZERO_OF_LGAMMA:
        return _through_zero(x - 1.0, LGAMMA_NEAR_1[64])
    if fabs(x - 2.0) < _NEAR_ZERO_OF_LGAMMA:
        return _through_zero(x - 2.0, LGAMMA_NEAR_2[64])
    return select((x <= 0.0) & (floor(x) == x), inf, _log_gamma(x)[0])


def _through_zero(distance: float, coefficients: tuple[float, ...]) -> float:
    higher_terms = distance * distance * polynomial(distance, coefficients[1:])
    return fma(distance, coefficients[0], higher_terms)


def _log_gamma(x: float) -> Pair:
    """log |gamma(x)| in float64, away from the poles, to within about 2**-58 where it is small."""
    reflects = x < _REFLECT_BELOW
    z, divisor = (select(reflects, -x, x), 0.0), (1.0, 0.0)
    if reflects:
        # gamma(x) gamma(-x) = -pi / (x sin(pi x)).
        r = x - rint(x)
        sinc = ordered_sum(1.0, r * r * polynomial(r * r, SINC[64]))
        divisor = multiply(exact_product(x, r), sinc)
    while z[0] < _STIRLING_FROM:
        divisor = multiply(divisor, z)
        z = add(z, (1.0, 0.0))
    log_high, log_low = _log_of_size(divisor)
    high, low = _stirling(z)
    sign = select(reflects, -1.0, 1.0)
    high, low = add((sign * high, sign * low), (-log_high, -log_low))
    # An overflow shows as NaN in a pair.
    return select(fabs(high) < inf, high, select(x == x, inf, x)), low


def _stirling(z: Pair) -> Pair:
    """(z - 1/2) (log z - 1) + (log(2 pi) - 1) / 2 + 1 / (12 z) - ..."""
    high, low = exact_sum(z[0], -0.5)
    leading = multiply((high, low + z[1]), add(_log_of_size(z), (-1.0, 0.0)))
    reciprocal = 1.0 / z[0]
    series = reciprocal * polynomial(reciprocal * reciprocal, STIRLING[64])
    return add(leading, add(STIRLING_CONSTANT[64], (series, 0.0)))


def _log_of_size(x: Pair) -> Pair:
    high, low = log_as_pair(fabs(x[0]))
    return high, low + x[1] / x[0]
