"""Lambert's W on any branch, by Halley's method. Real values take real arithmetic."""

import math
from fractions import Fraction
from math import inf
from typing import Any

import numpy as np

from shoal._frontend.library.support import sloped
from shoal._scientific.special.coefficients import INVERSE_E

# Iacono and Boyd's approximation of the principal branch.
_A = 2.036
_C = (math.exp(1 / _A) - 1 - math.sqrt(2) / _A) / (1 - math.log(2) * math.exp(1 / _A))
_B = math.sqrt(2) / _A + _C
_MOST_STEPS = 20


def _branch_series(count: int) -> tuple[float, ...]:
    """W in powers of sqrt(2 (e z + 1)), from the highest, by the recurrence of Corless et al."""
    mu, alpha = [Fraction(-1), Fraction(1)], [Fraction(2), Fraction(-1)]
    for k in range(2, count):
        alpha.append(sum((mu[j] * mu[k + 1 - j] for j in range(2, k)), Fraction(0)))
        earlier = Fraction(k - 1, k + 1) * (mu[k - 2] / 2 + alpha[k - 2] / 4)
        mu.append(earlier - alpha[k] / 2 - mu[k - 1] / (k + 1))
    return tuple(map(float, mu[::-1]))


_AT_BRANCH = _branch_series(20)


def lambertw(z: complex, k: float) -> Any:
    def tangent(w: complex, z: complex, dz: complex) -> Any:
        return (np.exp(-w) if abs(w) < 1 else w / z) / (1 + w) * dz

    return sloped(lambda z: _lambertw(z, k), tangent, z)


def _lambertw(z: complex, k: float) -> Any:
    x = z.real
    if z.imag == 0 and x > -INVERSE_E[64][0] and ((k == 0 and x < inf) or (k == -1 and x < 0)):
        return complex(_solved(x, k, True, math.log(-x) if k else 0.0), 0.0)
    if z == 0 or z != z:
        return complex(-inf if z == 0 else x, z.imag)
    turned = complex(math.log(abs(z)), math.atan2(z.imag, x) + 2 * math.pi * k)
    if np.isinf(z):
        return turned
    is_above = math.copysign(1.0, z.imag) > 0
    return _solved(z, k, k == 0 or k == (-1 if is_above else 1), turned)


def _solved(z: Any, k: float, meets_branch: bool, log: Any) -> Any:
    """`log` is the logarithm of z on the branch, or of -z for a real one."""
    is_real = not np.iscomplexobj(z)
    gap = z.real + INVERSE_E[64][0] + INVERSE_E[64][1]
    root = np.sqrt(gap if is_real else complex(gap, z.imag)) * math.sqrt(math.e)
    if meets_branch and abs(root) < 0.7:
        p, w = (root if k == 0 else -root) * math.sqrt(2), 0 * z
        for coefficient in _AT_BRANCH:
            w = w * p + coefficient
        if abs(p) < 0.2:  # where Halley's steps would only add rounding
            return w
    elif k == 0:
        w = z if abs(z) < 0.01 else _A * np.log((1 + _B * root) / (1 + _C * np.log(1 + root))) - 1
    else:
        w = log - np.log(-log if is_real else log)
    count = 0
    while count < _MOST_STEPS:
        half = np.exp(-0.5 * w)  # the whole may overflow
        excess = w - z * half * half
        step = excess / (w + 1 - (w + 2) * excess / (2 * w + 2))
        w -= step
        count = count + 1 if abs(step) > 1e-6 * min(abs(w), 1.0) else _MOST_STEPS
    return w
