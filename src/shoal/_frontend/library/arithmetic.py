"""The operators that take more than one operation."""

import math
from typing import Any

import numpy as np

from shoal._frontend.library.support import fused, limit, rarely, rough_quotient, varies


def float_divmod(x: Any, y: Any) -> tuple[Any, Any]:
    """The floor of the exact quotient, and a remainder with the sign of `y`."""
    if not varies(x, y):
        return _long_divmod(x, y)
    most, largest = (2.0**50, 2.0**1020) if x.itemsize == 8 else (2.0**21, 2.0**124)
    # The reciprocal is apart, so that it leaves a loop in which `y` stays the same.
    ratio = x * (rough_quotient(1, y) if varies(y) else 1 / y)
    # That is less than a half out, so the nearest whole number is the floor or one more.
    nearest = np.rint(ratio)
    is_over = fused(-nearest, y, x) * math.copysign(1, y) < 0
    quotient = nearest - 1 if is_over else nearest
    remainder = math.copysign(fused(-quotient, y, x), y)
    if rarely(not (abs(ratio) < most) & (abs(y) < largest)):
        quotient, remainder = _long_divmod(x, y)
    return quotient, remainder


def _long_divmod(x: Any, y: Any) -> tuple[Any, Any]:
    remainder = math.fmod(x, y)
    multiple = (x - remainder) / y
    if remainder == 0:
        remainder = math.copysign(0.0, y)
    elif (remainder < 0) != (y < 0):
        remainder += y
        multiple -= 1
    # `multiple` is whole but for rounding.
    quotient = np.floor(multiple)
    if multiple - quotient > 0.5:
        quotient += 1
    if multiple == 0:
        quotient = math.copysign(0.0, x) * math.copysign(1.0, y)
    return (x / y if y == 0 else quotient), remainder


def integer_power(x: Any, y: Any) -> Any:
    limit(y >= 0, ValueError, "an integer is raised to a negative integer; make the base a float")
    result = 1
    while y != 0:
        if y & 1:
            result *= x
        x *= x
        y >>= 1
    return result


def round_integer(x: Any, unit: int) -> Any:
    """The nearest multiple of `unit`, or the even multiple if two are as near."""
    below, excess = x // unit, x % unit
    rounds_up = excess > unit // 2 or (excess == unit // 2 and below & 1 == 1)
    return (below + rounds_up) * unit
