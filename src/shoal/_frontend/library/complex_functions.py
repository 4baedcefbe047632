"""Elementary functions of a complex number.

The sign of a zero chooses the side of a branch cut. The inverse functions and tanh use the
formulas of Kahan's "Branch cuts for complex elementary functions".
"""

import math

import numpy as np

from shoal._frontend.library.support import rarely

_LN2 = math.log(2)
# Beyond it, the inverse functions are logarithms to the last digit.
_FAR = 1e30


def conjugate(z: complex) -> complex:
    return complex(z.real, -z.imag)


def phase(z: complex) -> float:
    return math.atan2(z.imag, z.real)


def polar(z: complex) -> tuple[float, float]:
    return abs(z), phase(z)


def rect(size: float, angle: float) -> complex:
    # An infinite size must not turn the real axis into NaN.
    rise = math.copysign(1, size) * angle if angle == 0 else size * math.sin(angle)
    return complex(size * math.cos(angle), rise)


def sign(z: complex) -> complex:
    z = _times(z, _scale(z)[0])
    return complex(z.real / abs(z), z.imag / abs(z)) if z else 0j


def rint(z: complex) -> complex:
    return complex(np.rint(z.real), np.rint(z.imag))


def isnan(z: complex) -> bool:
    return z != z


def isinf(z: complex) -> bool:
    return math.isinf(z.real) | math.isinf(z.imag)


def isfinite(z: complex) -> bool:
    return math.isfinite(z.real) & math.isfinite(z.imag)


def exp(z: complex) -> complex:
    return rect(math.exp(z.real), z.imag)


def exp2(z: complex) -> complex:
    return rect(math.exp2(z.real), z.imag * _LN2)


def expm1(z: complex) -> complex:
    real = math.expm1(z.real) * math.cos(z.imag) - 2 * math.sin(z.imag / 2) ** 2
    return complex(real, exp(z).imag)


def log(z: complex) -> complex:
    large, small = max(abs(z.real), abs(z.imag)), min(abs(z.real), abs(z.imag))
    if 0.5 < large < 1.5:
        return complex(math.log1p((large - 1) * (large + 1) + small * small) / 2, phase(z))
    scale, halvings = _scale(z)
    return complex(math.log(math.hypot(z.real * scale, z.imag * scale)) + halvings * _LN2, phase(z))


def log2(z: complex) -> complex:
    return _times(log(z), 1 / _LN2)


def log10(z: complex) -> complex:
    return _times(log(z), 1 / math.log(10))


def log1p(z: complex) -> complex:
    x, y = z.real, z.imag
    moved = log(complex(1 + x, y))
    return complex(math.log1p(x * (2 + x) + y * y) / 2, moved.imag) if abs(z) < 0.5 else moved


def sqrt(z: complex) -> complex:
    if math.isinf(z.imag):
        return complex(math.inf, z.imag)
    scale, halvings = _scale(z)
    x, y = abs(z.real) * scale, abs(z.imag) * scale
    large = math.sqrt((x + math.hypot(x, y)) / 2)
    large *= 2.0**27 if halvings > 0 else 2.0**-27 if halvings < 0 else 1.0
    small = abs(z.imag) / (2 * large) if z else 0.0
    real, imag = (small, large) if z.real < 0 else (large, small)
    return complex(real, math.copysign(imag, z.imag))


def sinh(z: complex) -> complex:
    return complex(rect(math.sinh(z.real), z.imag).real, rect(math.cosh(z.real), z.imag).imag)


def cosh(z: complex) -> complex:
    return complex(rect(math.cosh(z.real), z.imag).real, rect(math.sinh(z.real), z.imag).imag)


def tanh(z: complex) -> complex:
    slope = math.tan(z.imag)
    secant2 = 1 + slope * slope
    if abs(z.real) > 20:
        return complex(math.copysign(1, z.real), 4 * slope / secant2 * math.exp(-2 * abs(z.real)))
    rise = math.sinh(z.real)
    scale = 1 + secant2 * rise * rise
    return complex(secant2 * math.sqrt(1 + rise * rise) * rise / scale, slope / scale)


def asin(z: complex) -> complex:
    a, b = sqrt(complex(1 - z.real, -z.imag)), sqrt(complex(1 + z.real, z.imag))
    run, height = a.real * b.real - a.imag * b.imag, math.asinh(a.real * b.imag - a.imag * b.real)
    if rarely(abs(z.real) + abs(z.imag) > _FAR):
        run, height = abs(z.imag), _far_height(z)
    return complex(math.atan2(z.real, run), height)


def acos(z: complex) -> complex:
    a, b = sqrt(complex(1 - z.real, -z.imag)), sqrt(complex(1 + z.real, z.imag))
    angle, height = 2 * math.atan2(a.real, b.real), math.asinh(a.imag * b.real - a.real * b.imag)
    if rarely(abs(z.real) + abs(z.imag) > _FAR):
        angle, height = abs(phase(z)), -_far_height(z)
    return complex(angle, height)


def acosh(z: complex) -> complex:
    angle = acos(z)
    return complex(abs(angle.imag), math.copysign(angle.real, z.imag))


def atanh(z: complex) -> complex:
    x, y = abs(z.real), z.imag
    gap = math.hypot(1 - x, y)
    if gap > 1e15:
        real, imag = x / gap / gap, math.copysign(math.pi / 2, y) - y / gap / gap
    else:
        is_near_pole = gap < 1e-15
        real = (_LN2 - math.log(gap)) / 2 if is_near_pole else math.log1p(4 * x / gap**2) / 4
        imag = math.atan2(2 * y, (1 - x) * (1 + x) - y * y) / 2
    return complex(math.copysign(real, z.real), imag)


def sin(z: complex) -> complex:
    return _mirrored(sinh(_mirrored(z)))


def cos(z: complex) -> complex:
    return cosh(complex(-z.imag, z.real))


def tan(z: complex) -> complex:
    return _mirrored(tanh(_mirrored(z)))


def asinh(z: complex) -> complex:
    return _mirrored(asin(_mirrored(z)))


def atan(z: complex) -> complex:
    return _mirrored(atanh(_mirrored(z)))


def _far_height(z: complex) -> float:
    return math.copysign(math.log(abs(_times(z, 0.25))) + 3 * _LN2, z.imag)


def _mirrored(z: complex) -> complex:
    return complex(z.imag, z.real)


def _times(z: complex, factor: float) -> complex:
    return complex(z.real * factor, z.imag * factor)


def _scale(z: complex) -> tuple[float, float]:
    """A power of two that keeps `abs(z)` finite and normal, and the negative of its exponent."""
    size = abs(z.real) + abs(z.imag)
    return (2.0**-54, 54.0) if size > 1e30 else (2.0**54, -54.0) if size < 1e-30 else (1.0, 0.0)
