"""The error function and its complement."""

from shoal._frontend.builtins.intrinsics import (
    copysign,
    fabs,
    fma,
    format_of,
    from_bits,
    horner,
    normal_div,
    polynomial,
    select,
    to_bits,
    to_signed,
)
from shoal._mathlib.coefficients import ERF, ERFC_ABOVE, ERFC_BELOW, EXP, LN2, LOG2_E
from shoal._mathlib.floats import rounding_shift

# These must agree with the intervals in scripts/fit_polynomials.py.
_VANISHES = {32: 10.5, 64: 27.5}
# Times 2 to this power, erfc is a normal number until it vanishes.
_DOUBLINGS = 100


def erf(x: float) -> float:
    if fabs(x) < 1.0:
        return fma(x, polynomial(x * x, ERF[format_of(x).bits]), x)
    return copysign(fma(_raised_erfc(fabs(x)), -(2.0**-_DOUBLINGS), 1.0), x)


def erfc(x: float) -> float:
    offset = select(to_signed(x) < 0, 2.0, 0.0)
    return fma(_raised_erfc(fabs(x)), copysign(2.0**-_DOUBLINGS, x), offset)


def _raised_erfc(a: float) -> float:
    """2**_DOUBLINGS erfc(a). erfc(a) is exp(-a * a) (1 + m) / (1 + 2 a), with m below 0.3."""
    f = format_of(a)
    a = select(a > _VANISHES[f.bits], _VANISHES[f.bits], a)
    m = normal_div(a * horner(a, ERFC_ABOVE[f.bits]), horner(a, ERFC_BELOW[f.bits]))
    reciprocal = normal_div(1.0, a + 0.5)
    # The reciprocal's relative error joins the exponent.
    shortfall = fma(reciprocal, -0.5, fma(reciprocal, -a, 1.0))
    shift = rounding_shift(a) + f.bias + _DOUBLINGS - 1
    shifted = fma(a * a, -LOG2_E[f.bits][0], shift)
    n = shifted - shift
    r = fma(-a, a, n * -LN2[f.bits][0]) + fma(n, -LN2[f.bits][1], shortfall)
    factor = fma(reciprocal, m, reciprocal) * from_bits(to_bits(shifted) << f.fraction)
    return fma(factor, fma(r * r, horner(r, EXP[f.bits]), r), factor)
