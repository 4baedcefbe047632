"""The gamma function and its logarithm.

Ordinary arguments take short paths in their own type. The rest go through pairs of float64.
"""

from math import inf, nan

import numpy as np

from shoal._frontend.builtins.intrinsics import (
    as_float,
    copysign,
    fabs,
    fast_div,
    floor,
    fma,
    format_of,
    horner,
    normal_div,
    operation,
    rarely,
    rint,
    select,
)
from shoal._mathlib.coefficients import (
    GAMMA,
    LGAMMA_ABOVE,
    LGAMMA_BELOW,
    LGAMMA_CENTRE,
    LGAMMA_TAIL,
    LN2,
    SINC,
    STIRLING,
    STIRLING_CONSTANT,
)
from shoal._mathlib.exponentials import exp_of_pair
from shoal._mathlib.floats import is_within
from shoal._mathlib.logarithms import decompose, decompose_normal, log_as_pair, log_rest
from shoal._mathlib.pairs import Pair, add, exact_product, exact_sum, multiply, ordered_sum

# These must agree with the intervals in scripts/fit_polynomials.py.
_STIRLING_FROM = 10.0
_QUOTIENT_FROM, _QUOTIENT_TO = 0.7, 3.0
# Below this, no float64 is near a zero of lgamma, so the reflection's sine is accurate enough.
_REFLECT_BELOW = -20.0
_OVERFLOWS = 200.0

_wide_gamma, _wide_lgamma = operation("gamma"), operation("lgamma")


def gamma(x: float) -> float:
    is_pole = (x <= 0.0) & (rint(x) == x)
    if rarely(is_pole | (not (x > _REFLECT_BELOW) & (x < _OVERFLOWS))):
        return _any_gamma(x)
    return _large_gamma(x) if x > _STIRLING_FROM else _small_gamma(x)


def _small_gamma(x: float) -> float:
    """gamma(2 + r), times or over the factors between 2 + r and x."""
    r, rises = x - rint(x), rint(x) > 1.0
    # These are all exact, unlike 1 + r, which comes last.
    factor, end = select(rises, r + 2.0, x), select(rises, x - 0.5, r + 0.5)
    high, low = as_float(1.0, x), as_float(0.0, x)
    while factor < end:
        high, error = exact_product(high, factor)
        low = fma(low, factor, error)
        factor += 1.0
    excess = r * horner(r, GAMMA[format_of(x).bits])
    last = select(rises, excess, r)
    product = high + fma(high, last, fma(low, last, low))
    return product if rises else fast_div(1.0 + excess, product)


def _large_gamma(x: float) -> float:
    bits = format_of(x).bits
    log_high, log_low = log_as_pair(*decompose_normal(x))
    leading, error = exact_product(x - 0.5, log_high - 1.0)
    high, low = ordered_sum(leading, STIRLING_CONSTANT[bits][0])
    low += _series(x, STIRLING[bits], STIRLING_CONSTANT[bits][1])
    return exp_of_pair(high, low + fma(x - 0.5, log_low, error))


def _any_gamma(x: float) -> float:
    if format_of(x).bits == 32:
        return as_float(_wide_gamma(as_float(x, np.float64)), x)
    size, whole = exp_of_pair(*_log_gamma(x)), floor(x)
    if x <= 0.0:
        if whole == x:
            return select(x == 0.0, copysign(inf, x), nan)
        return select(rint(0.5 * whole) == 0.5 * whole, size, -size)
    return size


def lgamma(x: float) -> float:
    f = format_of(x)
    is_small, is_large = x < _QUOTIENT_FROM, x > _QUOTIENT_TO
    result = x
    if not is_large:
        # With both zeros taken out, what is left is smooth. A small x takes lgamma(1 + x).
        z = select(is_small, x + 1.0, x)
        slope = normal_div(horner(z, LGAMMA_ABOVE[f.bits]), horner(z, LGAMMA_BELOW[f.bits]))
        past_one = select(is_small, x, x - 1.0)
        zeros = fma(past_one, past_one, -past_one)
        result = zeros * fma(z - LGAMMA_CENTRE[f.bits][0], slope, 0.5)
    if is_small | is_large:
        e, fraction = decompose_normal(x)
        rest = log_rest(e, fraction)
        series = _series(x, LGAMMA_TAIL[f.bits], STIRLING_CONSTANT[f.bits][0])
        large = fma(x - 0.5, fma(e, LN2[f.bits][0], -1.0) + rest, series)
        result = select(is_large, large, fma(e, -LN2[f.bits][0], result - rest))
    if rarely(not is_within(x, f.smallest_normal, 2.0 ** (f.bias - 12))):
        result = _any_lgamma(x)
    return result


def _any_lgamma(x: float) -> float:
    if format_of(x).bits == 32:
        return as_float(_wide_lgamma(as_float(x, np.float64)), x)
    return select((x <= 0.0) & (floor(x) == x), inf, _log_gamma(x)[0])


def _series(z: float, coefficients: tuple[float, ...], constant: float) -> float:
    """The constant + 1 / (12 z) - 1 / (360 z**3) + ..."""
    reciprocal = normal_div(1.0, z)
    return fma(reciprocal, horner(reciprocal * reciprocal, coefficients), constant)


def _log_gamma(x: float) -> Pair:
    """log |gamma(x)| in float64, away from the poles, to within about 2**-58 where it is small."""
    reflects = x < _REFLECT_BELOW
    z, divisor = (select(reflects, -x, x), 0.0), (1.0, 0.0)
    if reflects:
        # gamma(x) gamma(-x) = -pi / (x sin(pi x)).
        r = x - rint(x)
        sinc = ordered_sum(1.0, r * r * horner(r * r, SINC[64]))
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
    series = _series(z[0], STIRLING[64], 0.0)
    return add(leading, add(STIRLING_CONSTANT[64], (series, 0.0)))


def _log_of_size(x: Pair) -> Pair:
    high, low = ordered_sum(*log_as_pair(*decompose(fabs(x[0]))))
    return high, low + x[1] / x[0]
