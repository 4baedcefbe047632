"""Logarithms and inverse hyperbolic functions.

With x = 2**e * (1 + f) and u = 2 f / (2 + f), log(x) is e ln 2 + u + u**3 / 12 + u**5 / 80 + ...
"""

from math import inf, nan

import numpy as np

from shoal._frontend.builtins.intrinsics import (
    as_float,
    as_integer,
    copysign,
    fabs,
    fast_sqrt,
    fma,
    format_of,
    from_bits,
    horner,
    normal_div,
    rarely,
    select,
    sqrt,
    to_signed,
)
from shoal._mathlib.coefficients import LN2, LOG, LOG2_E, LOG10_2, LOG10_E, LOG_TAIL, TWELFTH
from shoal._mathlib.floats import is_within
from shoal._mathlib.pairs import Pair, exact_product

# Beyond this, 1 vanishes beside x, and x * x is close to overflowing in float32.
_LARGE = 2.0**60
# The root of 1 / 2, cut short so that a GPU need not look at the low word of a float64.
_HALF_ROOT = round(0.5**0.5 * 2**20) / 2**20


def log(x: float) -> float:
    return log_reduced(*decompose(x))


def log2(x: float) -> float:
    e, f = decompose(x)
    return e + _log_times(f, LOG2_E[format_of(x).bits], 0.0)


def log10(x: float) -> float:
    e, f = decompose(x)
    high, low = LOG10_2[format_of(x).bits]
    return fma(e, high, _log_times(f, LOG10_E[format_of(x).bits], e * low))


def log1p(x: float) -> float:
    e, exponent_bits = _exponent(1.0 + x)
    # f comes from x itself, since 1 + x has lost digits. Unlike 2**-e, 4 * 2**-e is always normal.
    scale = from_bits(to_signed(as_float(4.0, x)) - exponent_bits)
    f = 0.25 * fma(x, scale, scale - 4.0)
    logarithm = log_reduced(e, f)
    if rarely(not is_within(1.0 + x, format_of(x).smallest_normal)):
        logarithm = _with_limits(1.0 + x, logarithm)
    return copysign(logarithm, x)


def asinh(x: float) -> float:
    a = fabs(x)
    return copysign(_log_of_root_sum(a, a + a * a / (1.0 + sqrt(fma(a, a, 1.0)))), x)


def acosh(x: float) -> float:
    excess = select(x < 1.0, nan, x - 1.0)
    return _log_of_root_sum(x, excess + fast_sqrt(fma(excess, excess, 2.0 * excess)))


def atanh(x: float) -> float:
    a = fabs(x)
    return copysign(0.5 * log1p(2.0 * a / (1.0 - a)), x)


def log_as_pair(e: float, f: float) -> Pair:
    """log(2**e * (1 + f)), with ten or more bits to spare. The parts overlap by a few digits."""
    bits, half = format_of(f).bits, 0.5 * f
    reciprocal = normal_div(1.0, 1.0 + half)
    u = f * reciprocal
    u_error = fma(u, -half, f - u) * reciprocal
    square, square_error = exact_product(u, u)
    cube, cube_error = exact_product(square, u)
    twelfth, twelfth_error = TWELFTH[bits]
    head = fma(cube, twelfth, u)
    tail = fma(fma(square_error, u, cube_error), twelfth, fma(cube, twelfth, u - head))
    # The series' derivative.
    tail = fma(u_error, horner(square, (1.0, 1 / 4, 1 / 16)[: 2 + (bits == 64)]), tail)
    total = fma(e, LN2[bits][0], head)
    error = fma(e, LN2[bits][0], -total) + head
    rest = horner(square, (twelfth_error, *LOG_TAIL[bits]))
    return total, fma(cube, rest, fma(e, LN2[bits][1], tail + error))


def log_reduced(e: float, f: float) -> float:
    """log(2**e * (1 + f))."""
    return fma(e, LN2[format_of(f).bits][0], log_rest(e, f))


def log_rest(e: float, f: float) -> float:
    """What `log_reduced` has beyond the exact product of e and the first part of ln 2."""
    return f + fma(*_log_terms(f), e * LN2[format_of(f).bits][1])


def decompose(x: float) -> tuple[float, float]:
    """The whole number e, and the f between -0.3 and 0.42, for which x = 2**e * (1 + f).

    Where x is not positive and finite, e is its logarithm.
    """
    form = format_of(x)
    e, f = decompose_normal(x)
    if rarely(not is_within(x, form.smallest_normal)):
        e, f = decompose_normal(x * 2.0**form.fraction)
        e = _with_limits(x, e - form.fraction)
    return e, f


def decompose_normal(x: float) -> tuple[float, float]:
    e, exponent_bits = _exponent(x)
    return e, from_bits(to_signed(x) - exponent_bits) - 1.0


def _with_limits(x: float, logarithm: float) -> float:
    """A logarithm of x, put right where x is not positive and finite."""
    limit = select(x == 0.0, -inf, select(x < 0.0, nan, x))
    return select((x > 0.0) & (x < inf), logarithm, limit)


def _exponent(x: float) -> tuple[float, int]:
    """The e of a normal number, as a float and in the place of a float's exponent."""
    fraction = format_of(x).fraction
    offset = to_signed(x) - to_signed(as_float(_HALF_ROOT, x))
    # Only AVX-512 converts 64-bit integers.
    return as_float(as_integer(offset >> fraction, np.int32), x), offset & -(1 << fraction)


def _log_terms(f: float) -> Pair:
    """Two factors of log(1 + f) - f."""
    # With s = u / 2, u is f - s f: the leading term is exact, and s scales only a correction.
    s = normal_div(f, 2.0 + f)
    square = s * s
    return s, fma(square, horner(square, LOG[format_of(f).bits]), -f)


def _log_times(f: float, factor: Pair, small: float) -> float:
    """log(1 + f) * factor + small."""
    s, other = _log_terms(f)
    return fma(f, factor[0], fma(s * other, factor[0], fma(f, factor[1], small)))


def _log_of_root_sum(x: float, sum_less_one: float) -> float:
    """The logarithm of x + sqrt(x * x + 1) or of x + sqrt(x * x - 1), which tend to 2 x."""
    is_large = x > _LARGE
    logarithm = log1p(select(is_large, x, sum_less_one))
    high, low = LN2[format_of(x).bits]
    return select(is_large, logarithm + (high + low), logarithm)
