"""Sine, cosine and tangent. With |x| = n pi / 2 + r, each is a polynomial in r.

The sine and the cosine of one angle share all but their last few operations.
"""

import numpy as np

from shoal._frontend.builtins.intrinsics import (
    as_float,
    as_integer,
    fabs,
    fma,
    format_of,
    from_bits,
    lookup,
    polynomial,
    rarely,
    select,
    to_bits,
    to_signed,
)
from shoal._mathlib.coefficients import COS, HALF_PI, SIN, TAN, TWO_OVER_PI_WORDS

# Up to here, three floats hold enough of pi / 2 for the arguments closest to its multiples.
_MODERATE = {32: 2.0**17, 64: 2.0**40}
_LOW_HALF = 2**32 - 1


def sin(x: float) -> float:
    n, r = _reduce(fabs(x))
    return _times_sign_of(x, _sine(n, r))


def cos(x: float) -> float:
    n, r = _reduce(fabs(x))
    return _sine(n + 1, r)


def tan(x: float) -> float:
    n, r = _reduce(fabs(x))
    square = r * r
    tangent = fma(r * square, polynomial(square, TAN[format_of(x).bits]), r)
    return _times_sign_of(x, select(n & 1, -1.0 / tangent, tangent))


def _sine(n: int, r: float) -> float:
    """sin(n pi / 2 + r)."""
    bits, square = format_of(r).bits, r * r
    sine = fma(r * square, polynomial(square, SIN[bits]), r)
    cosine = fma(square, fma(square, polynomial(square, COS[bits]), -0.5), 1.0)
    return _times_sign_of(from_bits(n << (bits - 2)), select(n & 1, cosine, sine))


def _times_sign_of(sign: float, x: float) -> float:
    return from_bits(to_bits(x) ^ (to_bits(sign) & (1 << (format_of(x).bits - 1))))


def _reduce(a: float) -> tuple[int, float]:
    """n, of which only the last two bits count, and r."""
    f = format_of(a)
    first, second, third = HALF_PI[f.bits]
    shift = 1.5 * 2.0**f.fraction  # adding it leaves the nearest whole number in the low bits
    shifted = fma(a, 1 / (first + second), shift)
    whole = shifted - shift
    n, r = to_bits(shifted), fma(whole, -third, fma(whole, -second, fma(whole, -first, a)))
    if rarely(a > _MODERATE[f.bits]):
        quadrant, rest = _reduce_huge(as_float(a, np.float64))
        n, r = as_integer(quadrant, n), as_float(rest, a) + (a - a)  # infinity gives NaN
    return n, r


def _reduce_huge(a: float) -> tuple[int, float]:
    """Payne and Hanek's reduction: multiply by only those bits of 2 / pi that matter.

    Earlier bits add whole turns. The product is kept to 2 bits before its point and 126 after,
    since a float64 can lie within 2**-61 of a multiple of pi / 2.
    """
    significand = to_bits(a) & (2**52 - 1) | 2**52
    # The table starts with a word of zeros; the first bit to matter is worth 2 quadrants.
    start = (to_bits(a) >> 52) - (1023 + 52 + 2 - 64)
    at, skip = start >> 6, start & 63
    words = [lookup(TWO_OVER_PI_WORDS, at + i, np.uint64) for i in (0, 1, 2, 3)]
    first, second, third = [words[i] << skip | words[i + 1] >> 1 >> (63 - skip) for i in (0, 1, 2)]
    carried = _high_product(significand, third)
    low = significand * second + carried
    high = significand * first + _high_product(significand, second) + as_integer(low < carried, low)
    quadrant = (high + 2**61) >> 62
    units = to_signed(high - (quadrant << 62))
    head = as_float(units, a)
    tail = fma(as_float(low, a), 2.0**-64, as_float(units - as_integer(head, units), a))
    unit, unit_error, _ = HALF_PI[64]
    return quadrant, fma(head, unit, fma(head, unit_error, tail * unit)) * 2.0**-62


def _high_product(a: int, b: int) -> int:
    """The upper 64 bits of the product of two uint64s."""
    a_low, a_high, b_low, b_high = a & _LOW_HALF, a >> 32, b & _LOW_HALF, b >> 32
    middle = a_high * b_low + (a_low * b_low >> 32)
    return a_high * b_high + (middle >> 32) + ((a_low * b_high + (middle & _LOW_HALF)) >> 32)
