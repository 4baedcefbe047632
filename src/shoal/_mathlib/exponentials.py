"""Exponentials and hyperbolic functions. With x = n ln 2 + r, exp(x) is 2**n times exp(r)."""

from shoal._frontend.builtins.intrinsics import (
    copysign,
    fabs,
    fma,
    format_of,
    from_bits,
    polynomial,
    select,
    to_bits,
)
from shoal._mathlib.coefficients import EXP, LN2, LOG2_E, SINH
from shoal._mathlib.pairs import ordered_sum

# Beyond these, e**x and 2**x are zero or infinite.
_LIMIT = {32: 110.0, 64: 760.0}
_LIMIT_BASE_2 = {32: 160.0, 64: 1100.0}
# Beyond this, e**-x vanishes beside 1.
_NEGLIGIBLE = 40.0


def exp(x: float) -> float:
    return _scaled_exp(x, 0)


def exp2(x: float) -> float:
    f = format_of(x)
    x = _clamp(x, -_LIMIT_BASE_2[f.bits], _LIMIT_BASE_2[f.bits])
    n, first, second = _power_of_two(x, 1.0, 0)
    r = (x - n) * (LN2[f.bits][0] + LN2[f.bits][1])
    return fma(first, fma(r * r, polynomial(r, EXP[f.bits]), r), first) * second


def exp_of_pair(high: float, low: float) -> float:
    """exp(high + low). It errs by under half an ulp before it rounds, so exact results stay so."""
    limit = _LIMIT[format_of(high).bits]
    low = select(fabs(high) < limit, low, 0.0)
    head, tail, first, second = _expm1_reduced(_clamp(high, -limit, limit), low)
    total, error = ordered_sum(1.0, head)
    return (total + (error + tail)) * first * second


def expm1(x: float) -> float:
    clamped = _clamp(x, -_NEGLIGIBLE, _LIMIT[format_of(x).bits])
    head, tail, first, second = _expm1_reduced(clamped, 0.0)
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
    grown = expm1(_clamp(2.0 * fabs(x), 0.0, _NEGLIGIBLE))
    return copysign(grown / (grown + 2.0), x)


def _scaled_exp(x: float, doublings: int) -> float:
    """exp(x) * 2**doublings."""
    bits = format_of(x).bits
    x = _clamp(x, -_LIMIT[bits], _LIMIT[bits])
    n, first, second = _power_of_two(x, LOG2_E[bits][0], doublings)
    r = fma(n, -LN2[bits][1], fma(n, -LN2[bits][0], x))
    return fma(first, fma(r * r, polynomial(r, EXP[bits]), r), first) * second


def _expm1_reduced(high: float, low: float) -> tuple[float, float, float, float]:
    """exp(r) - 1 as an exact head and a smaller tail, and the two factors of 2**n."""
    bits = format_of(high).bits
    n, first, second = _power_of_two(high, LOG2_E[bits][0], 0)
    head, rest = fma(n, -LN2[bits][0], high), fma(n, -LN2[bits][1], low)
    r = head + rest
    return head, fma(r * r, polynomial(r, EXP[bits]), rest), first, second


def _power_of_two(x: float, factor: float, doublings: int) -> tuple[float, float, float]:
    """The whole number n nearest to `x * factor`, and two factors of 2**(n + doublings).

    Each factor is a normal number even where their product would overflow or be subnormal.
    """
    f = format_of(x)
    # Adding this rounds to a whole number, and leaves the sum of two exponents in the low bits.
    shift = 1.5 * 2.0**f.fraction + 2 * f.bias + doublings
    shifted = fma(x, factor, shift)
    both = to_bits(shifted)
    half = both >> 1
    return shifted - shift, from_bits(half << f.fraction), from_bits((both - half) << f.fraction)


def _reciprocal_of_power(power: float) -> float:
    f = format_of(power)
    return from_bits((2 * f.bias << f.fraction) - to_bits(power))


def _clamp(x: float, low: float, high: float) -> float:
    """NaN passes through."""
    x = select(x > high, high, x)
    return select(x < low, low, x)
