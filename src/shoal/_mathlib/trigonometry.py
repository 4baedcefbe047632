"""Sine, cosine and tangent. With x = n pi / 2 + r, each is a polynomial in r.

The sine and the cosine of one angle share all but their last few operations. In float32, one
of them alone is cheaper as a single polynomial over half a turn.
"""

import math

import numpy as np

from shoal._frontend.builtins.intrinsics import (
    as_float,
    as_integer,
    fabs,
    fma,
    format_of,
    from_bits,
    horner,
    lookup,
    normal_div,
    rarely,
    select,
    to_bits,
    to_signed,
)
from shoal._mathlib.coefficients import COS, HALF_PI, PI, SIN, TAN, TWO_OVER_PI_WORDS, WIDE_SIN
from shoal._mathlib.floats import negated_if_odd, rounding_shift

# Up to here, three floats hold enough of pi / 2 for the arguments closest to its multiples.
_MODERATE = {32: 2.0**17, 64: 2.0**40}
_LOW_HALF = 2**32 - 1


def sin(x: float) -> float:
    return _sine(*_reduce(x))


def cos(x: float) -> float:
    n, r = _reduce(x)
    return _sine(n + 1, r)


def lone_sin(x: float) -> float:
    shifted = fma(x, 1 / math.pi, rounding_shift(x))
    return _wide_sine(x, 0, to_bits(shifted), shifted - rounding_shift(x))


def lone_cos(x: float) -> float:
    a = fabs(x)
    # cos(a) is (-1)**n sin(a - (n - 1 / 2) pi).
    shifted = fma(a, 1 / math.pi, 0.5) + rounding_shift(x)
    return _wide_sine(a, 1, to_bits(shifted), (shifted - rounding_shift(x)) - 0.5)


def tan(x: float) -> float:
    n, r = _reduce(x)
    square = r * r
    tangent = fma(r * square, horner(square, TAN[format_of(x).bits]), r)
    return select(n & 1, normal_div(-1.0, tangent), tangent)


def _sine(n: int, r: float) -> float:
    """sin(n pi / 2 + r)."""
    bits, square = format_of(r).bits, r * r
    cosine = horner(square, (1.0, -0.5, *COS[bits]))
    size = select(n & 1, cosine, _odd_series(r, SIN[bits]))
    return from_bits(to_bits(size) ^ (n >> 1 << (bits - 1)))


def _wide_sine(x: float, quadrants: int, n: int, half_turns: float) -> float:
    """sin(x + quadrants pi / 2) in float32, as plus or minus sin(x - half_turns pi)."""
    r = _less(x, half_turns, PI[32])
    if rarely(fabs(x) > _MODERATE[32]):
        n, r = _reduce_any(x)
        n += quadrants
        n, r = n >> 1, select(n & 1, math.pi / 2 - fabs(r), r)
    return negated_if_odd(n, _odd_series(r, WIDE_SIN[32]))


def _odd_series(r: float, coefficients: tuple[float, ...]) -> float:
    square = r * r
    # The added zero keeps the sign of r = -0.0, since the first coefficient is negative.
    return fma(fma(r, square, 0.0), horner(square, coefficients), r)


def _less(x: float, count: float, unit: tuple[float, ...]) -> float:
    """x - count * unit. The unit's parts are positive, so that -0.0 stays as it is."""
    return fma(count, -unit[2], fma(count, -unit[1], fma(count, -unit[0], x)))


def _reduce(x: float) -> tuple[int, float]:
    """n, of which only the last two bits count, and r."""
    bits = format_of(x).bits
    shifted = fma(x, 2 / math.pi, rounding_shift(x))
    quarter_turn = tuple([part / 2 for part in PI[bits]])
    n, r = to_bits(shifted), _less(x, shifted - rounding_shift(x), quarter_turn)
    if rarely(fabs(x) > _MODERATE[bits]):
        n, r = _reduce_any(x)
    return n, r


def _reduce_any(x: float) -> tuple[int, float]:
    quadrant, rest = _reduce_huge(as_float(fabs(x), np.float64))
    n, r = as_integer(quadrant, to_bits(x)), as_float(rest, x) + (x - x)  # infinity gives NaN
    return select(x < 0.0, -n, n), select(x < 0.0, -r, r)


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
