"""Orthogonal polynomials of whole degrees, by their recurrences."""

import math
from collections.abc import Callable
from math import nan
from typing import Any

from shoal._frontend.library.reals import is_integer
from shoal._frontend.library.support import limit, without_slope

_NO_SLOPE = (
    "A degree or an order is a whole number here, so it has no slope. Pass it as an integer."
)


def unvaried(n: float) -> Any:
    return without_slope(n, _NO_SLOPE)


def whole(n: float) -> int:
    n = unvaried(n)
    limit(
        is_integer(n) and abs(n) <= 1e7,
        ValueError,
        "the degree or the order must be whole, up to 1e7",
    )
    return int(n) if abs(n) <= 1e7 else 0


def _recurred(n: int, first: float, following: Callable[[int, float, float], float]) -> float:
    """`first` has degree 1. `following(k, p, q)` gives degree k + 1, from degrees k and k - 1."""
    before, value = 1.0, first
    for k in range(1, n):
        before, value = value, following(k, value, before)
    return value if n > 0 else 1.0 if n == 0 else 0.0


def eval_gegenbauer(n: float, a: float, x: float) -> float:
    return _gegenbauer(whole(n), a, x)


def _gegenbauer(n: int, a: float, x: float) -> float:
    return _recurred(
        n, 2 * a * x, lambda k, p, q: (2 * (k + a) * x * p - (k + 2 * a - 1) * q) / (k + 1)
    )


def eval_legendre(n: float, x: float) -> float:
    return _gegenbauer(max(whole(n), -1 - whole(n)), 0.5, x)


def eval_chebyt(n: float, x: float) -> float:
    return _recurred(abs(whole(n)), x, lambda _, p, q: 2 * x * p - q)


def eval_chebyu(n: float, x: float) -> float:
    value = _recurred(abs(whole(n) + 1) - 1, 2 * x, lambda _, p, q: 2 * x * p - q)
    return -value if n < -1 else value


def eval_hermite(n: float, x: float) -> float:
    return nan if n < 0 else _recurred(whole(n), 2 * x, lambda k, p, q: 2 * (x * p - k * q))


def eval_hermitenorm(n: float, x: float) -> float:
    return nan if n < 0 else _recurred(whole(n), x, lambda k, p, q: x * p - k * q)


def eval_genlaguerre(n: float, a: float, x: float) -> float:
    value = _recurred(
        whole(n), 1 + a - x, lambda k, p, q: ((2 * k + 1 + a - x) * p - (k + a) * q) / (k + 1)
    )
    return value if a > -1 else nan


def eval_laguerre(n: float, x: float) -> float:
    return eval_genlaguerre(n, 0.0, x)


def eval_jacobi(n: float, a: float, b: float, x: float) -> float:
    def following(k: int, p: float, q: float) -> float:
        c = 2 * k + a + b
        above = (c + 1) * (c * (c + 2) * x + (a - b) * (a + b)) * p
        return (above - 2 * (k + a) * (k + b) * (c + 2) * q) / (2 * (k + 1) * (k + a + b + 1) * c)

    return _recurred(whole(n), (a - b + (a + b + 2) * x) / 2, following)


def lpmv(order: float, degree: float, x: float) -> Any:
    """The associated function, from the derivative of Legendre's polynomial, a Gegenbauer one."""
    m, n = abs(whole(order)), max(whole(degree), -1 - whole(degree))
    value = _gegenbauer(n - m, m + 0.5, x) * math.pow((1 - x) * (1 + x), m / 2)
    for k in range(m):
        value *= (2.0 * k + 1) / (n - k) / (n + k + 1) if order < 0 else -(2.0 * k + 1)
    return value
