"""Expressions in exp and log that would cancel, overflow or give NaN as they are written."""

import math
from math import inf, nan
from typing import Any

import numpy as np

from shoal._frontend.library import reals
from shoal._frontend.library.support import order, sloped, with_slope_of
from shoal._scientific.special.expansions import exp_rest


def logit(p: float) -> float:
    # Near one half the quotient is near 1, where its logarithm would lose digits.
    return 2 * math.atanh(2 * p - 1) if p > 0.25 else math.log(p / (1 - p))


def softplus(x: float) -> Any:
    return np.logaddexp(0.0, x)


def log_expit(x: float) -> Any:
    return -softplus(-x)


def xlogy(x: float, y: float) -> Any:
    return _times_log(math.log, 0.0, x, y)


def xlog1py(x: float, y: float) -> Any:
    return _times_log(math.log1p, -1.0, x, y)


def _times_log(log: Any, pole: float, x: float, y: float) -> Any:
    def tangent(_: float, x: float, y: float, dx: float, dy: float) -> Any:
        # The root's slope is as infinite as log(0), but a tangent of zero does not make it NaN.
        by_x = -np.sqrt(dx) if y == pole else log(y) * dx
        return by_x + (0.0 if x == 0 and y == pole else x / (y - pole)) * dy

    return sloped(lambda x, y: 0.0 if x == 0 and y == y else x * log(y), tangent, x, y)


def entr(x: float) -> Any:
    return -inf if x < 0 else 0 - xlogy(x, x)


def rel_entr(x: float, y: float) -> Any:
    if x != x or y != y:
        return nan
    if x < 0 or y < 0:
        return inf
    if 0.5 * y < x < 2 * y:
        return x * math.log1p((x - y) / y)
    if 1e-30 < x / y < 1e30:
        return x * math.log(x / y)
    return xlogy(x, x) - xlogy(x, y) if x == 0 else x * (math.log(x) - math.log(y))


def kl_div(x: float, y: float) -> Any:
    return inf if (x < 0 or y < 0) and x == x and y == y else rel_entr(x, y) - x + y


def exprel(x: float) -> Any:
    value = 1.0 if x == 0 else x if x == inf else math.expm1(x) / x
    # The quotient's slope cancels near 0.
    return with_slope_of(value, 1 + x * exp_rest(x)) if order() and abs(x) < 1 else value


def boxcox(x: float, power: float) -> Any:
    return _box_cox(math.log(x), power)


def boxcox1p(x: float, power: float) -> Any:
    return _box_cox(math.log1p(x), power)


def _box_cox(log: float, power: float) -> Any:
    exponent = power * log
    if abs(exponent) < 1:
        return log * exprel(exponent)
    return log if power == 0 and reals.isinf(log) else math.expm1(exponent) / power


def powm1(x: float, y: float) -> Any:
    exponent = y * math.log(x)
    return math.expm1(exponent) if abs(exponent) < 1 else math.pow(x if x else 0.0, y) - 1


def cosm1(x: float) -> float:
    return -2 * math.sin(x / 2) ** 2


def exp10(x: float) -> float:
    return math.pow(10.0, x)


def sin_pi(x: float) -> Any:
    """sin(pi x), which is 0 at whole numbers."""
    whole = np.rint(x)
    return parity(whole) * math.sin(math.pi * (x - whole))


def cos_pi(x: float) -> Any:
    return sin_pi(0.5 - (x - np.rint(x))) * parity(np.rint(x))


def parity(whole: float) -> float:
    """(-1) ** whole."""
    return 1.0 if reals.is_integer(0.5 * whole) else -1.0
