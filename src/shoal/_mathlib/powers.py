"""Powers and roots."""

from math import inf, nan

import numpy as np

from shoal._frontend.builtins.intrinsics import (
    as_integer,
    copysign,
    fabs,
    fma,
    format_of,
    from_bits,
    polynomial,
    rint,
    select,
    sqrt,
    to_signed,
)
from shoal._mathlib.coefficients import CBRT
from shoal._mathlib.exponentials import exp_of_pair
from shoal._mathlib.logarithms import decompose, log_as_pair, with_limits
from shoal._mathlib.pairs import exact_product

# Brings a number whose square is out of range to where it is well within.
_RESCALE = {32: 2.0**100, 64: 2.0**600}


def pow(x: float, y: float) -> float:
    a = fabs(x)
    # exp multiplies the logarithm's relative error by as much as 745.
    high, low = log_as_pair(a)
    product, error = exact_product(y, with_limits(a, high))
    power = select((a == 1.0) | (y == 0.0), 1.0, exp_of_pair(product, fma(y, low, error)))
    if to_signed(x) < 0:
        if rint(y) != y:
            return select((x < 0.0) & (x > -inf), nan, power)
        return select(rint(0.5 * y) == 0.5 * y, power, -power)
    return power


def cbrt(x: float) -> float:
    form, a = format_of(x), fabs(x)
    e, f = decompose(a)
    third = rint(e * (1 / 3))
    spare = fma(third, -3.0, e)
    cube = (1.0 + f) * select(spare == 0.0, 1.0, select(spare > 0.0, 2.0, 0.5))
    root = polynomial(f, CBRT[form.bits])
    root *= select(spare == 0.0, 1.0, select(spare > 0.0, 2 ** (1 / 3), 2 ** (-1 / 3)))
    # One Newton step with an exact residual doubles the polynomial's digits.
    square, error = exact_product(root, root)
    root -= fma(error, root, fma(square, root, -cube)) / (3.0 * square)
    exponent = as_integer(as_integer(third, np.int32), to_signed(x)) + form.bias
    root *= from_bits(exponent << form.fraction)
    return select((a > 0.0) & (a < inf), copysign(root, x), x)


def hypot(x: float, y: float) -> float:
    f = format_of(x)
    a, b = fabs(x), fabs(y)
    large, small = select(a < b, b, a), select(a < b, a, b)
    square = fma(large, large, small * small)
    length = sqrt(square)
    if not (square >= f.smallest_normal * 2.0**f.fraction) & (square < inf):
        up, down = _RESCALE[f.bits], 1 / _RESCALE[f.bits]
        scale, restore = select(large < 1.0, up, down), select(large < 1.0, down, up)
        large, small = large * scale, small * scale
        length = sqrt(fma(large, large, small * small)) * restore
        length = select((a == inf) | (b == inf), inf, length)
    return length
