"""The functions that turn bits into floats, each as the interpreter and as a kernel computes it.

Their arguments have a known range, so a kernel needs none of the math routines' special cases.
"""

import math

import numpy as np

from shoal._frontend.builtins.intrinsics import (
    as_float,
    fma,
    format_of,
    from_bits,
    polynomial,
    select,
    to_bits,
)
from shoal._frontend.library.random.coefficients import COS, LOG, SIN
from shoal._frontend.registry import FUNCTIONS

_BITS_OF_ONE = 1023 << 52
_LN2 = math.log(2)


def open_unit(word: int) -> float:
    """Uniform in (0, 1) and symmetric about a half, as a float64."""
    return (word >> 11 | 1) * 2.0**-53


def _open_unit(word: int) -> float:
    # Converting a 64-bit integer is slower on both devices.
    return from_bits(word >> 12 | _BITS_OF_ONE) - np.float64(1 - 2.0**-53)


def minus_log(u: float) -> float:
    """-log(u), for a normal number below 1."""
    return -math.log(u)


def _minus_log(u: float) -> float:
    """With u = 2**e * m and s = (1 - m) / (1 + m), it is 2 atanh(s) - e ln 2."""
    f = format_of(u)
    least, whole = to_bits(as_float(0.5**0.5, u)), as_float(2.0**f.fraction, u)
    shifted = to_bits(u) + ((f.bias << f.fraction) - least)
    m = from_bits((shifted & (2**f.fraction - 1)) + least)
    minus_e = (whole + f.bias) - from_bits(shifted >> f.fraction | to_bits(whole))
    s = (1.0 - m) / (1.0 + m)
    square = s * s
    return float(fma(s, fma(square, polynomial(square, LOG[f.bits]), 2.0), minus_e * _LN2))


def on_circle(radius: float, angle: float, quarter: int) -> tuple[float, float]:
    """The point at an angle of at most pi / 4 from the half axis that two low bits choose."""
    along, across = radius * math.cos(angle), radius * math.sin(angle)
    along = -along if quarter & 1 else along
    return (across, along) if quarter & 2 else (along, across)


def _on_circle(radius: float, angle: float, quarter: int) -> tuple[float, float]:
    bits, square = format_of(angle).bits, angle * angle
    sine = fma(angle * square, polynomial(square, SIN[bits]), angle)
    cosine = fma(square, fma(square, polynomial(square, COS[bits]), -0.5), 1.0)
    along, across = select(quarter & 1, -radius, radius) * cosine, radius * sine
    return select(quarter & 2, across, along), select(quarter & 2, along, across)


FUNCTIONS.update({open_unit: _open_unit, minus_log: _minus_log, on_circle: _on_circle})
