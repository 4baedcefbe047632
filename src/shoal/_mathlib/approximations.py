"""Approximate math's float32 functions.

The first five stand in, on the CPU, for a GPU's instructions. The rest are built from those.
"""

from math import e, inf, log, log2, nan, pi

from shoal._frontend.builtins.intrinsics import (
    copysign,
    fabs,
    fma,
    from_bits,
    horner,
    operation,
    rarely,
    select,
    to_bits,
    to_signed,
)
from shoal._mathlib.coefficients import (
    ASIN,
    ROUGH_ACOS,
    ROUGH_ATAN,
    ROUGH_COS,
    ROUGH_ERFC,
    ROUGH_EXP2,
    ROUGH_LGAMMA,
    ROUGH_LOG2,
    ROUGH_SIN,
    SINH,
)
from shoal._mathlib.floats import clamp, is_within, negated_if_odd, rounding_shift
from shoal._mathlib.logarithms import decompose_normal
from shoal._mathlib.powers import completed_power

_reciprocal, _sqrt, _exp2, _log2, _sin, _cos = (
    operation(f"approximate_{op}") for op in ("reciprocal", "sqrt", "exp2", "log2", "sin", "cos")
)
_accurate_lgamma = operation("lgamma")
_LOG2_E, _BIAS, _LEAST_NORMAL = log2(e), 127, 2.0**-126


def approximate_exp2(x: float) -> float:
    # At the ends the power of two has the bits of zero and of infinity.
    power, f = _whole_power(clamp(x, -1.0 * _BIAS, _BIAS + 1.0), 1.0)
    return power * horner(f, (1.0, *ROUGH_EXP2[32]))


def approximate_log2(x: float) -> float:
    exponent, f = decompose_normal(x)
    if rarely(not is_within(x, _LEAST_NORMAL)):
        exponent = select(fabs(x) < _LEAST_NORMAL, -inf, select(x < 0.0, nan, x))
    return fma(f, horner(f, ROUGH_LOG2[32]), exponent)


def approximate_sin(x: float) -> float:
    n, r = _half_turns(x)
    return negated_if_odd(n, r * horner(r * r, ROUGH_SIN[32]))


def approximate_cos(x: float) -> float:
    n, r = _half_turns(x)
    return negated_if_odd(n, horner(r * r, (1.0, *ROUGH_COS[32])))


def approximate_tanh(x: float) -> float:
    power, f = _whole_power(clamp(x, -10.0, 10.0), 2 * _LOG2_E)
    grown = fma(power * f, horner(f, ROUGH_EXP2[32]), power - 1.0)
    return grown / (grown + 2.0)


def approximate_tan(x: float) -> float:
    return _sin(x) * _reciprocal(_cos(x))


def approximate_asin(x: float) -> float:
    is_small = fabs(x) <= 0.5
    square = select(is_small, x * x, fma(fabs(x), -0.5, 0.5))
    sine = select(is_small, x, _sqrt(square))
    angle = sine * horner(square, (1.0, *ASIN[32]))
    return copysign(select(is_small, angle, fma(angle, -2.0, pi / 2)), x)


def approximate_acos(x: float) -> float:
    angle = _sqrt(1.0 - fabs(x)) * horner(fabs(x), ROUGH_ACOS[32])
    return select(x < 0.0, pi - angle, angle)


def approximate_atan(x: float) -> float:
    a = fabs(x)
    return copysign(_arctangent(select(a > 1.0, _reciprocal(a), a), a > 1.0), x)


def approximate_atan2(y: float, x: float) -> float:
    is_steep = fabs(y) > fabs(x)
    # The addition keeps the origin from being 0 / 0.
    longer = fabs(select(is_steep, y, x)) + _LEAST_NORMAL
    angle = _arctangent(fabs(select(is_steep, x, y)) * _reciprocal(longer), is_steep)
    return copysign(select(to_signed(x) < 0, pi - angle, angle), y)


def approximate_sinh(x: float) -> float:
    half = _exp2(fma(fabs(x), _LOG2_E, -1.0))
    large = copysign(fma(_reciprocal(half), -0.25, half), x)
    return select(fabs(x) < 1.0, x * horner(x * x, (1.0, *SINH[32])), large)


def approximate_cosh(x: float) -> float:
    half = _exp2(fma(fabs(x), _LOG2_E, -1.0))
    return fma(_reciprocal(half), 0.25, half)


def approximate_cbrt(x: float) -> float:
    return copysign(_exp2(_log2(fabs(x)) * (1 / 3)), x)


def approximate_pow(x: float, y: float) -> float:
    return completed_power(x, y, _exp2(y * _log2(fabs(x))))


def approximate_erfc(x: float) -> float:
    t = _reciprocal(fma(fabs(x), 0.5, 1.0))
    tail = t * _exp2(fma(x * -_LOG2_E, x, horner(t, ROUGH_ERFC[32])))
    return select(x < 0.0, 2.0 - tail, tail)


def approximate_lgamma(x: float) -> float:
    """Stirling's formula for 1 + x, less log x."""
    z = x + 1.0
    rest = horner(_reciprocal(z), ROUGH_LGAMMA[32]) - x
    result = fma(fma(x + 0.5, _log2(z), -_log2(x)), log(2), rest)
    if rarely(not is_within(x, _LEAST_NORMAL, 2.0**115)):
        result = _accurate_lgamma(x)
    return result


def _whole_power(x: float, factor: float) -> tuple[float, float]:
    """2**n and x * factor - n, for the nearest whole number n."""
    shift = rounding_shift(x) + _BIAS
    shifted = fma(x, factor, shift)
    return from_bits(to_bits(shifted) << 23), fma(x, factor, shift - shifted)


def _half_turns(x: float) -> tuple[int, float]:
    """n and r, for x = (n + r) pi."""
    shifted = fma(x, 1 / pi, rounding_shift(x))
    return to_bits(shifted), fma(x, 1 / pi, rounding_shift(x) - shifted)


def _arctangent(slope: float, is_steep: bool) -> float:
    angle = slope * horner(slope * slope, ROUGH_ATAN[32])
    return select(is_steep, pi / 2 - angle, angle)
