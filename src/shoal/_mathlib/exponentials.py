"""Exponentials and hyperbolic functions. With x = n ln 2 + r, exp(x) is 2**n times exp(r)."""

from math import inf

from shoal._frontend.builtins.intrinsics import (
    copysign,
    fabs,
    fma,
    format_of,
    from_bits,
    horner,
    polynomial,
    rarely,
    select,
    to_bits,
)
from shoal._mathlib.coefficients import EXP, LN2, LOG2_E, SINH
from shoal._mathlib.floats import clamp, rounding_shift

# Beyond these, e**x and 2**x are zero or infinite.
LIMIT = {32: 110.0, 64: 760.0}
_LIMIT_BASE_2 = {32: 160.0, 64: 1100.0}
# Beyond this, e**-x vanishes beside 1.
_NEGLIGIBLE = 40.0


def exp(x: float) -> float:
    return _scaled_exp(x, 0)


def exp2(x: float) -> float:
    f = format_of(x)
    shifted = x + rounding_shift(x)
    r = (x - (shifted - rounding_shift(x))) * (LN2[f.bits][0] + LN2[f.bits][1])
    near_one = fma(r, fma(r, horner(r, EXP[f.bits]), 1.0), 1.0)
    power = scaled_within_range(near_one, shifted)
    if rarely(not fabs(x) < f.bias - 2):
        power = scaled(near_one, shifted, x, _LIMIT_BASE_2[f.bits])
    return power


def exp_parts(high: float, low: float) -> tuple[float, float]:
    """exp(r), and n plus the rounding shift, for x = high + low.

    It errs by under half an ulp before it rounds, so exact results stay so.
    """
    bits = format_of(high).bits
    shifted = fma(high + low, LOG2_E[bits][0], rounding_shift(high))
    n = shifted - rounding_shift(high)
    head, rest = fma(n, -LN2[bits][0], high), fma(n, -LN2[bits][1], low)
    r = head + rest
    return 1.0 + (head + fma(r * r, horner(r, EXP[bits]), rest)), shifted


def scaled_within_range(near_one: float, shifted: float) -> float:
    """near_one * 2**n, if that is a normal number. `shifted` is n plus the rounding shift."""
    return from_bits(to_bits(near_one) + (to_bits(shifted) << format_of(shifted).fraction))


def scaled(near_one: float, shifted: float, x: float, limit: float) -> float:
    """near_one * 2**n for any n, or zero or infinity where the argument x is beyond a limit."""
    first, second = _factors(to_bits(shifted) + 2 * format_of(x).bias, x)
    return select(fabs(x) < limit, near_one * first * second, select(x < 0.0, 0.0, x * inf))


def expm1(x: float) -> float:
    bits = format_of(x).bits
    clamped = clamp(x, -_NEGLIGIBLE, LIMIT[bits])
    n, first, second = _power_of_two(clamped, 0)
    head, rest = fma(n, -LN2[bits][0], clamped), n * -LN2[bits][1]
    r = head + rest
    tail = fma(r * r, polynomial(r, EXP[bits]), rest)
    # This is (2**n * (1 + head + tail) - 1) / second, which cannot overflow.
    offset = first - _reciprocal_of_power(second)
    return copysign(fma(first, tail, fma(first, head, offset)) * second, x)


def sinh(x: float) -> float:
    if fabs(x) < 1.0:
        square = x * x
        return fma(x * square, polynomial(square, SINH[format_of(x).bits]), x)
    half = _scaled_exp(fabs(x), -1)
    return copysign(half - 0.25 / half, x)


def cosh(x: float) -> float:
    half = _scaled_exp(fabs(x), -1)
    return half + 0.25 / half


def tanh(x: float) -> float:
    grown = expm1(clamp(2.0 * fabs(x), 0.0, _NEGLIGIBLE))
    return copysign(grown / (grown + 2.0), x)


def _scaled_exp(x: float, doublings: int) -> float:
    """exp(x) * 2**doublings."""
    bits = format_of(x).bits
    x = clamp(x, -LIMIT[bits], LIMIT[bits])
    n, first, second = _power_of_two(x, doublings)
    r = fma(n, -LN2[bits][1], fma(n, -LN2[bits][0], x))
    return fma(first, fma(r * r, polynomial(r, EXP[bits]), r), first) * second


def _power_of_two(x: float, doublings: int) -> tuple[float, float, float]:
    """The whole number n nearest to x / ln 2, and two factors of 2**(n + doublings)."""
    f = format_of(x)
    shift = rounding_shift(x) + 2 * f.bias + doublings
    shifted = fma(x, LOG2_E[f.bits][0], shift)
    first, second = _factors(to_bits(shifted), x)
    return shifted - shift, first, second


def _factors(both: int, like: float) -> tuple[float, float]:
    """Two powers of two, from low bits that hold the sum of their biased exponents.

    Each is a normal number even where their product would overflow or be subnormal.
    """
    half, fraction = both >> 1, format_of(like).fraction
    return from_bits(half << fraction), from_bits((both - half) << fraction)


def _reciprocal_of_power(power: float) -> float:
    f = format_of(power)
    return from_bits((2 * f.bias << f.fraction) - to_bits(power))
