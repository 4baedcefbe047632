"""Elliptic integrals, in float64."""

import math
from math import inf, nan
from typing import Any

import numpy as np

from shoal._frontend.library.support import sloped
from shoal._scientific.special.forms import slope_by


def _carlson(x: float, y: float) -> tuple[Any, Any]:
    """Carlson's RF(x, y, 1) and RD(x, y, 1), by his duplication and the first terms of a series."""
    z, total, weight = 1.0, 0.0, 1.0
    while abs(x - z) + abs(y - z) > 1e-3 * z and weight > 1e-20:
        a, b, c = math.sqrt(x) if x else 0.0, math.sqrt(y), math.sqrt(z)
        shift = a * b + c * (a + b)
        total += weight / (c * (z + shift))
        x, y, z, weight = (x + shift) / 4, (y + shift) / 4, (z + shift) / 4, weight / 4
    mean = (x + y + z) / 3
    u, v = 1 - x / mean, 1 - y / mean
    e2, e3 = u * v - (u + v) ** 2, -u * v * (u + v)
    first = (1 - e2 / 10 + e3 / 14 + e2 * e2 / 24 - 3 * e2 * e3 / 44) / math.sqrt(mean)
    mean = (x + y + 3 * z) / 5
    uv, w = (1 - x / mean) * (1 - y / mean), 1 - z / mean
    e2, e3, e4 = uv - 6 * w * w, (3 * uv - 8 * w * w) * w, 3 * (uv - w * w) * w * w
    rest = e3 / 6 - 3 * e2 / 14 + 9 * e2 * e2 / 88 - 3 * e4 / 22 - 9 * e2 * e3 / 52
    return first, 3 * total + weight * (1 + rest + 3 * uv * w**3 / 26) / (mean * math.sqrt(mean))


def _complete(is_second: bool, p: float) -> Any:
    """K, or else E, of the parameter 1 - p."""
    if not 0 < p < inf:
        at_zero, at_infinity = (1.0, inf) if is_second else (inf, 0.0)
        return at_zero if p == 0 else at_infinity if p == inf else nan
    first, second = _carlson(0.0, p)
    return first - (1 - p) / 3 * second if is_second else first


def complete(is_second: bool, p: float) -> Any:
    def tangent(_: float, p: float, dp: float) -> Any:
        first, second = _carlson(0.0, p)
        slope = second / 6 if is_second else (second / 3 - first) / (2 * p)
        return ((inf if is_second else -inf) if p == 0 else slope) * dp

    return sloped(lambda p: _complete(is_second, p), tangent, p)


def _incomplete(is_second: bool, angle: float, m: float) -> Any:
    if not (abs(angle) < inf and -inf < m <= 1):
        at_infinity = math.copysign(inf if is_second else 0.0, angle)
        return nan if not m <= 1 or angle != angle else angle if m > -inf else at_infinity
    half_turns, sine, cosine = np.rint(angle / math.pi), math.sin(angle), math.cos(angle)
    if cosine < 0:
        sine = -sine
    if sine * (angle - half_turns * math.pi) < -1:  # rounding has put it in the next half turn
        half_turns -= math.copysign(1.0, sine)
    first, second = _carlson(cosine * cosine, cosine * cosine + (1 - m) * sine * sine)
    value = sine * (first - m / 3 * sine * sine * second if is_second else first)
    return value + 2 * half_turns * _complete(is_second, 1 - m) if half_turns else value


def incomplete(is_second: bool, angle: float, m: float) -> Any:
    """F, or else E."""

    def form(angle: float, m: float) -> Any:
        return _incomplete(is_second, angle, m)

    def tangent(_: float, angle: float, m: float, turn: float, dm: float) -> Any:
        root = math.sqrt(math.cos(angle) ** 2 + (1 - m) * math.sin(angle) ** 2)
        return (root if is_second else 1 / root) * turn + slope_by(1, form, angle, m) * dm

    return sloped(form, tangent, angle, m)
