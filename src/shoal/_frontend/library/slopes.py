"""The tangents of the built-ins whose own code would give wrong ones, if only at some points.

Each rule takes the value, the arguments and their tangents.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from shoal._frontend.library import arithmetic, complex_functions, complexes, reals
from shoal._frontend.library.support import sloped

_LN2 = math.log(2)
# The Bernoulli numbers B(2k) / 2k, from the highest, of the asymptotic series for digamma.
_DIGAMMA = (1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12)
_DIGAMMA_SHIFTS = tuple(range(10))
# The series of the slope of sin(u) / u, over u, in u * u, from the highest.
_SINC = tuple((-1) ** k * 2 * k / math.factorial(2 * k + 1) for k in range(9, 0, -1))


def digamma(x: Any) -> Any:
    is_mirrored = x < 0.5
    near = 1 - x if is_mirrored else x
    far = near + len(_DIGAMMA_SHIFTS)
    square, series = 1 / (far * far), 0.0
    for coefficient in _DIGAMMA:
        series = (series + coefficient) * square
    value = np.log(far) - 0.5 / far - series - sum(1 / (near + k) for k in _DIGAMMA_SHIFTS[::-1])
    return value - math.pi / np.tan(math.pi * (x - np.rint(x))) if is_mirrored else value


def _sinc(value: Any, x: Any, dx: Any) -> Any:
    u = math.pi * x
    if abs(u) < 1:  # the closed form cancels
        series: Any = 0.0
        for coefficient in _SINC:
            series = series * (u * u) + coefficient
        return math.pi * u * series * dx
    return (np.cos(u) - value) / x * dx


def _expit(x: Any) -> Any:
    return sloped(reals.expit, _logistic, x)


def _logistic(value: Any, x: Any, dx: Any) -> Any:
    return value * _expit(-x) * dx


def _weighted(a: Any, b: Any, da: Any, db: Any, scale: float) -> Any:
    gap = 0.0 if a == b and math.isinf(a) else (a - b) * scale
    return _expit(gap) * da + _expit(-gap) * db


def _power(value: Any, a: Any, b: Any, da: Any, db: Any) -> Any:
    by_base = 0j if a == 0 and b == 0 else b * a ** (b - 1)
    return by_base * da + value * np.log(a if a else 1 + 0j) * db


def _rect(value: Any, size: Any, angle: Any, grow: Any, turn: Any) -> Any:
    return complex(math.cos(angle), math.sin(angle)) * complex(grow, size * turn)


def _secant_squared(w: Any) -> Any:
    """Of the hyperbolic secant, with no overflow."""
    small = np.exp(2 * (w if w.real < 0 else -w))
    return 4 * small / ((1 + small) * (1 + small))


def _arcsine(z: Any) -> Any:
    """Its slope. The signs of the zeros keep it on the right side of a cut."""
    return 1 / (np.sqrt(complex(1 - z.real, -z.imag)) * np.sqrt(complex(1 + z.real, z.imag)))


def _area_cosine(z: Any) -> Any:
    return 1 / (np.sqrt(complex(z.real - 1, z.imag)) * np.sqrt(complex(z.real + 1, z.imag)))


RULES: dict[Any, Callable[..., Any]] = {
    "gamma": lambda value, x, dx: value * digamma(x) * dx,
    "lgamma": lambda value, x, dx: digamma(x) * dx,
    reals.sinc: _sinc,
    reals.expit: _logistic,
    reals.logaddexp: lambda value, a, b, da, db: _weighted(a, b, da, db, 1.0),
    reals.logaddexp2: lambda value, a, b, da, db: _weighted(a, b, da, db, _LN2),
    reals.modf: lambda value, x, dx: (dx, 0.0),
    reals.frexp: lambda value, x, dx: (math.ldexp(1.0, -value[1]) * dx, 0.0),
    reals.ldexp: lambda value, x, n, dx, dn: math.ldexp(1.0, n) * dx,
    reals.nextafter: lambda value, x, goal, dx, dgoal: dx,
    **dict.fromkeys((reals.spacing, reals.ulp), lambda value, x, dx: 0.0),
    arithmetic.float_divmod: lambda value, x, y, dx, dy: (0.0, dx - value[0] * dy),
    complexes.power: _power,
    complex_functions.rect: _rect,
    complex_functions.exp: lambda w, z, dz: w * dz,
    complex_functions.exp2: lambda w, z, dz: w * _LN2 * dz,
    complex_functions.expm1: lambda w, z, dz: np.exp(z) * dz,
    complex_functions.log: lambda w, z, dz: 1 / z * dz,
    complex_functions.log2: lambda w, z, dz: 1 / _LN2 / z * dz,
    complex_functions.log10: lambda w, z, dz: math.log10(math.e) / z * dz,
    complex_functions.log1p: lambda w, z, dz: 1 / (1 + z) * dz,
    complex_functions.sqrt: lambda w, z, dz: 0.5 / w * dz,
    complex_functions.sin: lambda w, z, dz: np.cos(z) * dz,
    complex_functions.cos: lambda w, z, dz: -np.sin(z) * dz,
    complex_functions.tan: lambda w, z, dz: _secant_squared(1j * z) * dz,
    complex_functions.sinh: lambda w, z, dz: np.cosh(z) * dz,
    complex_functions.cosh: lambda w, z, dz: np.sinh(z) * dz,
    complex_functions.tanh: lambda w, z, dz: _secant_squared(z) * dz,
    complex_functions.asin: lambda w, z, dz: _arcsine(z) * dz,
    complex_functions.acos: lambda w, z, dz: -_arcsine(z) * dz,
    complex_functions.atan: lambda w, z, dz: 1 / ((z + 1j) * (z - 1j)) * dz,
    complex_functions.asinh: lambda w, z, dz: _arcsine(complex(-z.imag, z.real)) * dz,
    complex_functions.acosh: lambda w, z, dz: _area_cosine(z) * dz,
    complex_functions.atanh: lambda w, z, dz: 1 / ((1 - z) * (1 + z)) * dz,
}
