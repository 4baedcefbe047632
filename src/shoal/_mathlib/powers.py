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
    normal_sqrt,
    polynomial,
    rarely,
    rint,
    select,
    to_signed,
)
from shoal._mathlib.coefficients import CBRT
from shoal._mathlib.exponentials import LIMIT, exp_parts, scaled, scaled_within_range
from shoal._mathlib.floats import is_within
from shoal._mathlib.logarithms import decompose, log_as_pair
from shoal._mathlib.pairs import exact_product

# Brings a number whose square is out of range to where it is well within.
_RESCALE = {32: 2.0**100, 64: 2.0**600}
# Up to here, e**x and e**-x are normal numbers.
_ORDINARY = {32: 86.0, 64: 706.0}


def pow(x: float, y: float) -> float:
    bits = format_of(x).bits
    # exp multiplies the logarithm's relative error by as much as 745.
    high, low = log_as_pair(*decompose(fabs(x)))
    product, error = exact_product(y, high)
    near_one, shifted = exp_parts(product, fma(y, low, error))
    power = scaled_within_range(near_one, shifted)
    if rarely(not (fabs(product) < _ORDINARY[bits]) & (x > 0.0)):
        power = completed_power(x, y, scaled(near_one, shifted, product, LIMIT[bits]))
    return power


def completed_power(x: float, y: float, size: float) -> float:
    """x**y, from exp(y log |x|)."""
    size = select((fabs(x) == 1.0) | (y == 0.0), 1.0, size)
    is_whole = rint(y) == y
    is_odd = is_whole & (rint(0.5 * y) != 0.5 * y)
    is_complex = (x < 0.0) & (x > -inf) & (not is_whole)
    return select(is_complex, nan, select(is_odd, copysign(size, x), size))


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
    square = x * x + y * y  # not fused, so that x and y may change places
    length = normal_sqrt(square)
    if rarely(not is_within(square, f.smallest_normal * 2.0 ** (f.fraction + 3))):
        up, down = _RESCALE[f.bits], 1 / _RESCALE[f.bits]
        scale, restore = select(square < 1.0, up, down), select(square < 1.0, down, up)
        a, b = x * scale, y * scale
        square = a * a + b * b
        length = select(square == 0.0, 0.0, normal_sqrt(square) * restore)
        length = select((fabs(x) == inf) | (fabs(y) == inf), inf, length)
    return length
