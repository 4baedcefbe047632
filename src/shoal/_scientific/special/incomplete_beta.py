"""The regularised incomplete beta function, and its inverse, in the manner of the gamma's."""

import math
from math import inf, nan
from typing import Any

from shoal._frontend.library.support import fused, repeat, sloped
from shoal._scientific.special.error_functions import ndtri
from shoal._scientific.special.expansions import (
    continued_fraction,
    exp_rest,
    fading_integral,
    log_deficit,
)
from shoal._scientific.special.forms import slope_by
from shoal._scientific.special.gammas import beta, positive_rise
from shoal._scientific.special.incomplete_gamma import (
    LARGE_SHAPE,
    SMALL_SHAPE,
    front,
    inverted,
    small_shape_rest,
)


def _shortfall(a: float, b: float, x: float, y: float) -> Any:
    """a - (a + b) x, which cancels at the mean. Of x and y = 1 - x, the smaller is exact."""
    large, small = (a, b) if a > b else (b, a)
    total = large + small
    lost = small - (total - large)
    return fused(-total, x, a) - lost * x if x < y else fused(total, y, -b) + lost * y


def _front(a: float, b: float, x: float, y: float) -> Any:
    """x**a y**b / beta(a, b), from three gamma densities, as Loader writes a binomial law."""
    n, short, factors = a + b, _shortfall(a, b, x, y), [0.0, 0.0, 0.0]

    def find(at: int) -> None:
        factors[at] = front(*((a, n * x, -short), (b, n * y, short), (n, n, 0.0))[at])

    repeat(3, find)  # which compiles sooner than three copies
    first, second, both = factors
    return first / both * second if both < 1 else first * second / both


def _fraction(a: float, b: float, x: float, short: float) -> Any:
    """DiDonato and Morris's fraction for the front over the lower tail."""

    def term(m: float) -> tuple[float, float, float]:
        odd = a + (2 * m - 1)
        rest = (a + (m - 1)) / odd * ((a + b + (m - 1)) * x / odd) * (m * x)
        below = m + m * (b - m) * x / odd + (a + m) / (odd + 2) * (short + 1 + m * (2 - x))
        return b - m, rest, below

    return continued_fraction(a / (a + 1) * (short + 1), term)


def _integral(n: float, x: float, y: float, short: float) -> Any:
    """The lower tail over the front, as an integral over the logarithm of the odds."""
    least, side = (x, -1.0) if x < y else (y, 1.0)

    def bend(s: float) -> Any:
        rest = s * s * exp_rest(side * s)
        return n * (least * rest - log_deficit(least * (side * s + rest)))

    return fading_integral(short, n * x * y, bend)


def _inner_tail(a: float, b: float, x: float, y: float, is_upper: bool) -> Any:
    is_large, short = min(a, b) >= LARGE_SHAPE, _shortfall(a, b, x, y)
    if short < (0.0 if is_large else x - y):
        a, b, x, y, short, is_upper = b, a, y, x, -short, not is_upper
    if is_upper and a < SMALL_SHAPE:
        log_x = math.log(x) if x < y else math.log1p(-y)
        log_lead = a * log_x + positive_rise(b, a) - positive_rise(1.0, a)
        return small_shape_rest(a, log_lead, lambda n: (n - b) * x / n)
    factor = _integral(a + b, x, y, short) if is_large else 1 / _fraction(a, b, x, short)
    near = min(_front(a, b, x, y) * factor, 1.0)
    return 1 - near if is_upper else near


def _tail(a: float, b: float, x: float, is_upper: bool) -> Any:
    if 0 < a < inf and 0 < b < inf and 0 < x < 1:
        return _inner_tail(a, b, x, 1 - x, is_upper)
    if not (a >= 0 and b >= 0 and 0 <= x <= 1) or (a == b and (a == 0 or a == inf)):
        return nan
    is_past = x == 1 or (x > 0 and a < b)  # a law at one end, or an end of the law
    return 1.0 if is_past != is_upper else 0.0


def _density(a: float, b: float, x: float) -> Any:
    y = 1 - x
    if min(x, y) < 1e-20:  # where the front may underflow
        power = math.exp((b - 1) * math.log1p(-x)) if x < y else y ** (b - 1)
        powers = x ** (a - 1) * power
        return powers / beta(a, b) if min(a, b) < LARGE_SHAPE or powers > 0 else 0.0
    return _front(a, b, x, y) / (x * y)


def _by_shapes(a: float, b: float, x: float, is_upper: bool, da: float, db: float) -> Any:
    def of_shapes(a: float, b: float) -> Any:
        return _tail(a, b, x, is_upper)

    return slope_by(0, of_shapes, a, b) * da + slope_by(1, of_shapes, a, b) * db


def tail(is_upper: bool, a: float, b: float, x: float) -> Any:
    def tangent(_: float, a: float, b: float, x: float, da: float, db: float, dx: float) -> Any:
        by_x = (-1 if is_upper else 1) * _density(a, b, x)
        return _by_shapes(a, b, x, is_upper, da, db) + by_x * dx

    return sloped(lambda a, b, x: _tail(a, b, x, is_upper), tangent, a, b, x)


def quantile(is_upper: bool, a: float, b: float, p: float) -> Any:
    def tangent(x: float, a: float, b: float, _: float, da: float, db: float, dp: float) -> Any:
        by_p = (-1 if is_upper else 1) / _density(a, b, x)
        return by_p * (dp - _by_shapes(a, b, x, is_upper, da, db))

    return sloped(lambda a, b, p: _quantile(a, b, p, is_upper), tangent, a, b, p)


def _quantile(a: float, b: float, p: float, is_upper: bool) -> Any:
    if p > 0.5:
        p, is_upper = 1 - p, not is_upper
    if not (0 < a < inf and 0 < b < inf and p > 0):
        return (1.0 if is_upper else 0.0) if a > 0 and b > 0 and p == 0 else nan
    sign = -1.0 if is_upper else 1.0

    def tail_at(odds: float) -> tuple[float, float]:
        x, y = odds / (1 + odds), 1 / (1 + odds)
        return _inner_tail(a, b, x, y, is_upper), sign * _front(a, b, x, y)

    shift = sign * ndtri(p) * math.sqrt(min(1 / a + 1 / b, 10.0))
    odds = inverted(tail_at, p, a / b * math.exp(shift), a / b)
    return odds / (1 + odds) if odds < 1 else 1 - 1 / (1 + odds)
