"""Bessel functions of any real order, in float64.

K and J + i Y of two orders near 0 are integrals, for which the trapezoid rule converges
geometrically. A recurrence raises the order. I, and J where it decays, then follow from a
Wronskian and the continued fraction for the ratio of two neighbours.
"""

import math
from collections.abc import Callable
from math import inf, nan
from typing import Any

import numpy as np

from shoal._frontend.library.reals import is_integer
from shoal._frontend.library.support import limit, sloped, stopped
from shoal._scientific.special.elementary import cos_pi, parity, sin_pi
from shoal._scientific.special.expansions import continued_fraction, series_sum, stirling_rest
from shoal._scientific.special.forms import slope_by

_HIGHEST_ORDER = 1e6
_LEAST_ARGUMENT = 1e-305  # below which the integrands would overflow
_HUGE = 2.0**500


def _trapezoid(x: float, term: Callable[[float], tuple[float, Any, Any]]) -> tuple[Any, Any]:
    """Two integrals from 0 on. `term(s)` gives an exponent, and two factors of exp(-exponent)."""
    step = stopped(0.5 / math.sqrt(14 + x))
    n = 0.0
    exponent = first = second = 0.0 if x > _LEAST_ARGUMENT else nan
    while exponent < 46:
        exponent, a, b = term(n * step)
        weight = math.exp(-exponent) * (step if n else 0.5 * step)
        n, first, second = n + 1, first + weight * a, second + weight * b
    return first, second


def _raised(v: float, x: float, pair: tuple[Any, Any], sign: float) -> tuple[Any, Any, float]:
    """A pair for orders v and v + 1, and how many factors of `_HUGE` have been taken out."""
    low, high = pair
    at, factors = v - np.rint(v), 0.0
    while at < v - 0.5:
        at += 1
        if abs(high) > _HUGE:
            low, high, factors = low / _HUGE, high / _HUGE, factors + 1
        low, high = high, high if abs(high) == inf else 2 * at / x * high + sign * low
    return low, high, factors


def _times_exp(value: float, exponent: float) -> float:
    half = math.exp(0.5 * exponent)
    return value * half * half


def _power_series(v: float, x: float, sign: float) -> Any:
    """I, or with a sign of -1, J."""
    is_high = v > 170  # where gamma overflows
    below = math.sqrt(math.tau * v) * math.exp(stirling_rest(v)) if is_high else math.gamma(v + 1)
    lead = (x / 2 * (math.e / v if is_high else 1)) ** v / below
    return lead * series_sum(lambda n: sign * (x * x / 4) / (n * (n + v)))


def _scaled_k(v: float, x: float) -> tuple[float, float, float]:
    """exp(x) K of orders v and v + 1, and the logarithm of a factor that both lack."""
    base = v - np.rint(v)

    def term(s: float) -> tuple[float, float, float]:
        half = math.sinh(s / 2)
        return 2 * (x * half) * half, math.cosh(base * s), math.cosh((base + 1) * s)

    low, high, factors = _raised(v, x, _trapezoid(x, term), 1.0)
    return low, high, factors * math.log(_HUGE)


def _k(is_scaled: bool, v: float, x: float) -> Any:
    if not 0 < x < inf:
        return inf if x == 0 else 0.0 if x == inf and not is_scaled else nan
    value, _, log = _scaled_k(-v if v < 0 else v, x)
    return _times_exp(value, log if is_scaled else log - x)


def _i(is_scaled: bool, v: float, x: float) -> Any:
    a, size = abs(x), -v if v < 0 else v
    if not a < inf or (x < 0 and not is_integer(v)):
        return nan
    low, high, log = _scaled_k(size, a)
    if a * a < 4 * (size + 1):
        value = _power_series(size, a, 1.0) * (math.exp(-a) if is_scaled else 1)
    else:  # Perron's fraction needs few terms for any argument
        below = continued_fraction(
            1 + (2 * size + 2) / a,
            lambda n: (1.0, -(2 * (size + n) + 1) / a, 2 + (2 * size + 2 + n) / a),
        )
        value = _times_exp(1 / (a * (high + low / below)), -log if is_scaled else a - log)
    if v < 0:
        mirrored = inf if a == 0 else _times_exp(low, log - (2 * a if is_scaled else a))
        value += _weighted(2 / math.pi * sin_pi(size), mirrored)
    return parity(v) * value if x < 0 else value


def _weighted(weight: float, value: float) -> float:
    return 0.0 if weight == 0 and not abs(value) < inf else weight * value


def _cosh(size: float, turn: complex) -> complex:
    """cosh(t), where exp(t) has this size and this direction."""
    return complex((size + 1 / size) / 2 * turn.real, (size - 1 / size) / 2 * turn.imag)


def _hankel(v: float, x: float) -> tuple[Any, Any]:
    """J + i Y of the two lowest orders, on the path t = s + i atan(sinh(s)) of steepest descent."""
    base = v - np.rint(v)

    def term(s: float) -> tuple[float, Any, Any]:
        sinh, growth = math.sinh(s), math.exp(s)
        sech, angle, size = 1 / (sinh + 1 / growth), base * math.atan(sinh), math.exp(base * s)
        turn, along = complex(math.cos(angle), math.sin(angle)), complex(1, sech)
        further = _cosh(size * growth, turn * complex(sech, sinh * sech))
        return x * sinh * (sinh * sech), _cosh(size, turn) * along, further * along

    low, high = _trapezoid(x, term)
    turn = complex(math.cos(x), math.sin(x)) * complex(-sin_pi(base / 2), -cos_pi(base / 2))
    return 2 / math.pi * turn * low, -2j / math.pi * turn * high


def _j_and_y(v: float, x: float) -> tuple[Any, Any]:
    """For an order and an argument that are not negative."""
    low, high = _hankel(v, x)
    y, next_y, factors = _raised(v, x, (low.imag, high.imag), -1.0)
    log = factors * math.log(_HUGE)
    if x * x < 2 * (v + 1):
        j = _power_series(v, x, -1.0)
    elif v < x:
        j = _raised(v, x, (low.real, high.real), -1.0)[0]
    else:
        below = continued_fraction(2 * (v + 1) / x, lambda n: (1.0, -1.0, 2 * (v + 1 + n) / x))
        j = _times_exp(2 / (math.pi * x * (y / below - next_y)), -log)
    is_beyond = x == 0 or (y != y and v > 1)  # the integral has overflowed
    return j, -inf if is_beyond else _times_exp(y, log)


def _wave(is_second: bool, v: float, x: float) -> Any:
    if not abs(x) < inf or (x < 0 and (is_second or not is_integer(v))):
        return nan
    j, y = _j_and_y(-v if v < 0 else v, abs(x))
    if v < 0:
        cosine, sine = cos_pi(v), sin_pi(v)
        j, y = cosine * j + _weighted(sine, y), _weighted(cosine, y) - sine * j
    return y if is_second else parity(v) * j if x < 0 else j


def _of_any_order(form: Any, by_x: Any, v: float, x: float) -> Any:
    """`by_x` gives the slope from the value, x and the values of the two neighbouring orders."""

    def checked(v: float, x: float) -> Any:
        limit(
            not _HIGHEST_ORDER < abs(v) < inf, ValueError, "a Bessel function's order is beyond 1e6"
        )
        return form(v, x) if abs(v) <= _HIGHEST_ORDER else nan

    def tangent(value: float, v: float, x: float, dv: float, dx: float) -> Any:
        below, above = _of_any_order(form, by_x, v - 1, x), _of_any_order(form, by_x, v + 1, x)
        return slope_by(0, checked, v, x) * dv + by_x(value, x, below, above) * dx

    return sloped(checked, tangent, v, x)


def wave(is_second: bool, v: float, x: float) -> Any:
    """J, or else Y."""
    return _of_any_order(
        lambda v, x: _wave(is_second, v, x), lambda _, x, below, above: (below - above) / 2, v, x
    )


def i(is_scaled: bool, v: float, x: float) -> Any:
    def by_x(value: float, x: float, below: float, above: float) -> Any:
        return (below + above) / 2 - (np.sign(x) * value if is_scaled else 0)

    return _of_any_order(lambda v, x: _i(is_scaled, v, x), by_x, v, x)


def k(is_scaled: bool, v: float, x: float) -> Any:
    def by_x(value: float, x: float, below: float, above: float) -> Any:
        return (value if is_scaled else 0) - (below + above) / 2

    return _of_any_order(lambda v, x: _k(is_scaled, v, x), by_x, v, x)
