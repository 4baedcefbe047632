"""The regularised incomplete gamma functions, and their inverses.

The smaller tail is a power and an exponential, times a series, a continued fraction or, for a
large shape, an integral.
"""

import math
from collections.abc import Callable
from math import inf, nan
from typing import Any

from shoal._frontend.library.support import sloped
from shoal._scientific.special.error_functions import ndtri
from shoal._scientific.special.expansions import (
    NEGLIGIBLE,
    STIRLING_FROM,
    continued_fraction,
    exp_rest,
    fading_integral,
    log_deficit,
    series_sum,
    stirling_rest,
)
from shoal._scientific.special.forms import slope_by
from shoal._scientific.special.gammas import positive_rise, rgamma

LARGE_SHAPE = 100.0
# Below it the lower tail is so near 1 that the upper one needs a series of its own.
SMALL_SHAPE = 0.25
_MOST_STEPS = 100


def front(a: float, x: float, excess: float) -> Any:
    """x**a exp(-x) / gamma(a), given x - a with all its digits."""
    if a < STIRLING_FROM:
        half = math.exp(-0.5 * x)
        return min(x, 2000.0) ** a * half / math.gamma(a + 1) * a * half
    deficit = excess / a - math.log(x / a) if x < 0.5 * a else log_deficit(excess / a)
    return math.sqrt(a / (2 * math.pi)) * math.exp(-a * deficit - stirling_rest(a))


def upper_fraction(a: float, x: complex) -> Any:
    """Legendre's fraction for x**a exp(-x), over the upper integral."""
    return continued_fraction(x - a + 1, lambda n: (a - n, n, x - a + (2 * n + 1)))


def small_shape_rest(a: float, log_lead: float, ratio: Callable[[float], float]) -> float:
    """1 - exp(log_lead) (1 + a sum(t(n) / (a + n))), where t(n) = t(n - 1) ratio(n) from 1."""
    n, term, total = 0.0, 1.0, 0.0
    # A term may be 0 while its slope is not, so the ratios' bound of about 1 / 2 ends the sum.
    while abs(term) > NEGLIGIBLE * abs(total) or n < 56:
        n += 1
        term *= ratio(n)
        total += term / (a + n)
    return -math.expm1(log_lead) - a * math.exp(log_lead) * total


def _tail(a: float, x: float, is_upper: bool) -> Any:
    if not (0 < a < inf and 0 < x < inf):
        is_valid = a >= 0 and x >= 0 and a != x
        return (1.0 if (x > a) != is_upper else 0.0) if is_valid else nan
    is_below = x < (a if a >= LARGE_SHAPE else a + 1)
    if is_upper and is_below and a < SMALL_SHAPE:
        return small_shape_rest(a, a * math.log(x) - positive_rise(1.0, a), lambda n: -x / n)
    if a >= LARGE_SHAPE:
        side = -1.0 if is_below else 1.0  # the variable of integration is x exp(side s)
        factor = fading_integral(side * (x - a), x, lambda s: x * s * s * exp_rest(side * s))
    elif is_below:
        factor = series_sum(lambda n: x / (a + n)) / a
    else:
        factor = 1 / upper_fraction(a, x)
    near = min(front(a, x, x - a) * factor, 1.0)
    return 1 - near if is_below == is_upper else near


def _density(a: float, x: float) -> Any:
    if x < 1:
        return x ** (a - 1) * math.exp(-x) * rgamma(a)
    return 0.0 if x == inf else front(a, x, x - a) / x


def _by_shape(a: float, x: float, is_upper: bool) -> Any:
    return slope_by(0, lambda a: _tail(a, x, is_upper), a)


def tail(is_upper: bool, a: float, x: float) -> Any:
    def tangent(_: float, a: float, x: float, da: float, dx: float) -> Any:
        return _by_shape(a, x, is_upper) * da + (-1 if is_upper else 1) * _density(a, x) * dx

    return sloped(lambda a, x: _tail(a, x, is_upper), tangent, a, x)


def quantile(is_upper: bool, a: float, p: float) -> Any:
    def tangent(x: float, a: float, _: float, da: float, dp: float) -> Any:
        return (-1 if is_upper else 1) / _density(a, x) * (dp - _by_shape(a, x, is_upper) * da)

    return sloped(lambda a, p: _quantile(a, p, is_upper), tangent, a, p)


def _quantile(a: float, p: float, is_upper: bool) -> Any:
    if p > 0.5:
        p, is_upper = 1 - p, not is_upper
    if not (0 < a < inf and p > 0):
        return (inf if is_upper else 0.0) if a >= 0 and p == 0 else nan
    log_lower = math.log1p(-p) if is_upper else math.log(p)
    least = math.exp((log_lower + positive_rise(1.0, min(a, 1e30))) / a)
    if least < NEGLIGIBLE:
        return least
    # Wilson and Hilferty's cube root is nearly normal.
    root = 1 - 1 / (9 * a) + (-1 if is_upper else 1) * ndtri(p) / (3 * math.sqrt(a))

    def tail_at(x: float) -> tuple[float, float]:
        return _tail(a, x, is_upper), (-1 if is_upper else 1) * front(a, x, x - a)

    return inverted(tail_at, p, max(least, a * root**3), a)


def inverted(
    tail_at: Callable[[float], tuple[float, float]], p: float, guess: float, centre: float
) -> float:
    """The positive x at which a tail is p. `tail_at` gives it, with its slope by log(x).

    Its logarithm is concave in log(x), so Newton's method converges from anywhere. A step to where
    the tail underflows is halved.
    """
    x, start, step, count = guess, centre, math.log(guess / centre), 0
    while count < _MOST_STEPS:
        found, slope = tail_at(x)
        gap = math.log(p / found)
        if abs(gap * (found / slope)) < inf:
            start, step = x, min(max(gap * (found / slope), -700.0), 700.0)
        else:
            step *= 0.5
        x = start * math.exp(step)
        count = _MOST_STEPS if abs(gap) < 1e-9 or x == start else count + 1
    return x
