"""The gamma function and its logarithm.

Each is a fit below 3 and Stirling's formula above. A negative argument is reflected, by
gamma(x) gamma(-x) = -pi / (x sin(pi x)).
"""

from collections.abc import Callable
from math import inf, nan

import numpy as np

from shoal._frontend.builtins.intrinsics import (
    as_float,
    copysign,
    fabs,
    fast_div,
    fma,
    format_of,
    horner,
    normal_div,
    rarely,
    rint,
    select,
)
from shoal._mathlib.coefficients import (
    GAMMA,
    LGAMMA_ABOVE,
    LGAMMA_BELOW,
    LGAMMA_CENTRE,
    LGAMMA_FIRST,
    LGAMMA_SECOND,
    LGAMMA_TAIL,
    LN2,
    SINC,
    STIRLING,
    STIRLING_CONSTANT,
)
from shoal._mathlib.exponentials import exp_parts, scaled, scaled_within_range
from shoal._mathlib.floats import is_within, rounding_shift
from shoal._mathlib.logarithms import (
    decompose,
    decompose_normal,
    log_as_pair,
    log_reduced,
    log_rest,
)
from shoal._mathlib.pairs import Pair, exact_product, exact_sum, ordered_sum, times

# These must agree with the intervals in scripts/fit_polynomials.py.
_QUOTIENT_FROM, _STIRLING_FROM = 0.7, 3.0
# Up to the first, gamma(x) is finite. Beyond the second, it is infinite and gamma(-x) is zero.
_FINITE, _EXTREME = {32: 35.0, 64: 171.0}, {32: 45.0, 64: 200.0}
# Below this, the two terms of lgamma's reflection hardly cancel for any float64.
_REFLECT_BELOW = -40.0


def gamma(x: float) -> float:
    bits, a = format_of(x).bits, fabs(x)
    # Within a half of zero, the fit serves for both signs.
    reflects = x < -0.5
    if a <= _STIRLING_FROM:
        factor, shifted = _small_gamma(select(reflects, a, x)), as_float(rounding_shift(x), x)
    else:
        factor, shifted = exp_parts(*_log_of_large_gamma(a))
    result = scaled_within_range(factor, shifted)
    if rarely(not (x >= -0.5) & (x <= _FINITE[bits])):
        large = scaled(factor, shifted, x, _EXTREME[bits])
        result = select(reflects, _reflected(x, factor, shifted), large)
    return result


def _small_gamma(x: float) -> float:
    """gamma(2 + r), times or over the factors between 2 + r and x."""
    n = rint(x)
    r = x - n
    excess = r * horner(r, GAMMA[format_of(x).bits])
    above = select(n > 2.0, x - 1.0, 1.0)
    below = select(n > 1.0, 1.0, select(n == 1.0, x, copysign(fma(x, x, x), x)))
    return fast_div(fma(above, excess, above), below)


def _log_of_large_gamma(x: float) -> Pair:
    bits = format_of(x).bits
    log_high, log_low = log_as_pair(*decompose_normal(x))
    leading, error = exact_product(x - 0.5, log_high - 1.0)
    high, low = exact_sum(leading, STIRLING_CONSTANT[bits][0])
    low += _series(x, STIRLING[bits], STIRLING_CONSTANT[bits][1])
    return high, low + fma(x - 0.5, log_low, error)


def _reflected(x: float, factor: float, shifted: float) -> float:
    """gamma(x), from the two parts of gamma(-x)."""
    high, low = times(_reflection(x), factor)
    reciprocal = normal_div(1.0, high)
    reciprocal = fma(reciprocal, fma(-reciprocal, low, fma(-reciprocal, high, 1.0)), reciprocal)
    size = scaled(reciprocal, 2.0 * rounding_shift(x) - shifted, x, _EXTREME[format_of(x).bits])
    n = rint(x)
    sign = select(rint(0.5 * n) == 0.5 * n, x - n, n - x)
    return select(fabs(sign) > 0.0, copysign(size, sign), nan)


def _reflection(x: float) -> Pair:
    """x sin(pi x) / pi, but for its sign."""
    r = x - rint(x)
    sinc = ordered_sum(1.0, r * r * horner(r * r, SINC[format_of(x).bits]))
    return times(times(sinc, r), x)


def lgamma(x: float) -> float:
    return _lgamma(x, _paired_lgamma if format_of(x).bits == 64 else _widened_lgamma)


def _lgamma(x: float, otherwise: Callable[[float, float], float] | None) -> float:
    """lgamma(x). For an x that is not positive and normal, it is `otherwise(x, found)`.

    If |x| is large, `found` is lgamma(|x|).
    """
    f, a = format_of(x), fabs(x)
    is_small, is_large = x < _QUOTIENT_FROM, not a <= _STIRLING_FROM
    result = x
    if not is_large:
        # With both zeros taken out, what is left is smooth. A small x takes lgamma(1 + x).
        z = select(is_small, x + 1.0, x)
        slope = normal_div(horner(z, LGAMMA_ABOVE[f.bits]), horner(z, LGAMMA_BELOW[f.bits]))
        past_one = select(is_small, x, x - 1.0)
        zeros = fma(past_one, past_one, -past_one)
        result = zeros * fma(z - LGAMMA_CENTRE[f.bits][0], slope, 0.5)
    if is_small | is_large:
        e, fraction = decompose_normal(a)
        rest = log_rest(e, fraction)
        series = _series(a, STIRLING[f.bits], STIRLING_CONSTANT[f.bits][0])
        large = fma(a - 0.5, fma(e, LN2[f.bits][0], -1.0) + rest, series)
        result = select(is_large, large, fma(e, -LN2[f.bits][0], result - rest))
        if otherwise and rarely(not is_within(x, f.smallest_normal)):
            result = select(rint(x) == x, inf, otherwise(x, result))
    return result


def _widened_lgamma(x: float, _: float) -> float:
    """A float32 lgamma by reflection. Beside a zero its terms cancel, so it works in float64."""
    wide = as_float(x, np.float64)
    result = _lgamma(fabs(wide), None)
    if x < 0.0:
        result = -result - log_reduced(*decompose_normal(fabs(_reflection(wide)[0])))
    return select(x == x, as_float(result, x), x)


def _paired_lgamma(x: float, mirrored: float) -> float:
    """lgamma(2 + r), less the logarithm of the factors between x and 2 + r.

    The two cancel beside a zero, so both are pairs. Far from the zeros, x is reflected.
    """
    r = x - rint(x)
    factor, product = x, ordered_sum(1.0, r)
    while (factor > _REFLECT_BELOW) & (factor < r + 0.5):
        factor, product = factor + 1.0, times(product, factor)
    terms = r * horner(r, LGAMMA_TAIL[64]), 0.0
    for coefficient in (LGAMMA_SECOND[64], LGAMMA_FIRST[64]):
        high, low = ordered_sum(coefficient[0], terms[0])
        terms = times((high, low + (coefficient[1] + terms[1])), r)
    if not x > _REFLECT_BELOW:
        terms, product = (-mirrored, 0.0), (_reflection(x)[0], 0.0)
    high, low = log_as_pair(*decompose(fabs(product[0])))
    return (terms[0] - high) + (terms[1] - low - fast_div(product[1], product[0]))


def _series(z: float, coefficients: tuple[float, ...], constant: float) -> float:
    """The constant + 1 / (12 z) - 1 / (360 z**3) + ..."""
    reciprocal = normal_div(1.0, z)
    return fma(reciprocal, horner(reciprocal * reciprocal, coefficients), constant)
