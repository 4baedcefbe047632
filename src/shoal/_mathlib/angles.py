"""The inverse trigonometric functions: each is some quarter turns and an odd polynomial."""

from shoal._frontend.builtins.intrinsics import (
    copysign,
    fabs,
    fma,
    format_of,
    polynomial,
    select,
    sqrt,
    to_signed,
)
from shoal._mathlib.coefficients import ASIN, ATAN, HALF_PI
from shoal._mathlib.pairs import Pair


def asin(x: float) -> float:
    is_small, head, tail = _small_arcsine(fabs(x))
    return copysign(select(is_small, head + tail, _turned(1.0, -2.0, (head, tail))), x)


def acos(x: float) -> float:
    is_small, head, tail = _small_arcsine(fabs(x))
    quarters = select(is_small, 1.0, select(x < 0.0, 2.0, 0.0))
    return _turned(quarters, select(is_small, -1.0, 2.0) * copysign(1.0, x), (head, tail))


def atan(x: float) -> float:
    a = fabs(x)
    is_steep = a > 1.0
    angle = _small_arctangent(select(is_steep, -1.0 / a, a))
    return copysign(_turned(select(is_steep, 1.0, 0.0), 1.0, angle), x)


def atan2(y: float, x: float) -> float:
    rise, run = fabs(y), fabs(x)
    is_steep, is_leftward = rise > run, to_signed(x) < 0
    slope = select(is_steep, run, rise) / select(is_steep, rise, run)
    slope = select(rise == run, select(run == 0.0, 0.0, 1.0), slope)  # 0 / 0 and inf / inf
    quarters = select(is_steep, 1.0, select(is_leftward, 2.0, 0.0))
    direction = select(is_steep ^ is_leftward, -1.0, 1.0)
    return copysign(_turned(quarters, direction, _small_arctangent(slope)), y)


def _small_arcsine(a: float) -> tuple[bool, float, float]:
    """Whether a is at most 1/2, and then asin(a), or else acos(a) / 2, in two terms."""
    is_small = a <= 0.5
    square = select(is_small, a * a, fma(a, -0.5, 0.5))
    sine = select(is_small, a, sqrt(square))
    return is_small, sine, sine * square * polynomial(square, ASIN[format_of(a).bits])


def _small_arctangent(slope: float) -> Pair:
    square = slope * slope
    return slope, slope * square * polynomial(square, ATAN[format_of(slope).bits])


def _turned(quarters: float, factor: float, angle: Pair) -> float:
    """quarters * pi / 2 + factor * angle."""
    head, tail = angle
    high, low, _ = HALF_PI[format_of(head).bits]
    return fma(factor, head, quarters * high) + fma(factor, tail, quarters * low)
