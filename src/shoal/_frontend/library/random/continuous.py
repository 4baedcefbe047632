"""Continuous distributions. Each check is written so that NaN fails it."""

import math

import numpy as np

from shoal._frontend.library.random.intrinsics import double
from shoal._frontend.library.random.stream import Stream, exponential, unit
from shoal._frontend.library.slopes import digamma
from shoal._frontend.library.support import sloped, stopped

# Beyond this shape, the slope of a normal law's draw is within a millionth of a gamma law's.
_NEARLY_NORMAL = 1e7


def uniform(stream: Stream, low: float, high: float) -> float:
    width = float(high) - float(low)
    if not 0.0 <= width < math.inf:
        raise ValueError("uniform needs finite bounds, with low <= high")
    return float(low) + width * float(unit(stream.word()))


def normal(stream: Stream, loc: float, scale: float) -> float:
    return float(loc) + checked_scale(scale) * stream.normal()


def lognormal(stream: Stream, mean: float, sigma: float) -> float:
    if not sigma >= 0:
        raise ValueError("sigma is negative or NaN")
    return math.exp(float(mean) + float(sigma) * stream.normal())


def scaled_exponential(stream: Stream, scale: float) -> float:
    return checked_scale(scale) * exponential(stream.word())


def gamma(stream: Stream, shape: float, scale: float) -> float:
    shape, scale = float(shape), checked_scale(scale)
    if not shape >= 0:
        raise ValueError("shape is negative or NaN")
    if shape == 0:
        return 0.0
    fixed = stopped(shape)
    draw = _gamma_from_one(stream, fixed + 1.0 if fixed < 1 else fixed)
    if fixed < 1:
        draw *= math.exp(-exponential(stream.word()) / fixed)
    return scale * float(sloped(lambda _: draw, _gamma_tangent, shape))


def _gamma_tangent(draw: float, shape: float, rise: float) -> float:
    """How a draw moves with the shape if its probability stays, from that probability's series."""
    x, a = double(draw), double(shape)
    if a > _NEARLY_NORMAL:
        return float(1 + (x - a) / (2 * a)) * rise
    term, weight, total = x / a, digamma(a + 1) - np.log(x), double(0)
    while term > 1e-20 * abs(total) or (a < x and term > 0):
        total += term * weight
        a += 1
        term, weight = term * x / a, weight + 1 / a
    return float(total) * rise


def _gamma_from_one(stream: Stream, shape: float) -> float:
    """Marsaglia and Tsang's method, which accepts at least 95% of its tries."""
    d = shape - 1 / 3
    c = 1 / 3 / math.sqrt(d)
    while True:
        x, height = stream.normal(), exponential(stream.word())
        y = c * x
        if y > -1:
            # With (1 + y)**3 - 1 written out, a large d does not magnify the rounding of 1 + y.
            shortfall = d * (y * (3 + y * (3 + y)) - 3 * math.log1p(y)) - 0.5 * x * x
            if not height < shortfall:  # an infinite shape gives NaN, and must not loop for ever
                return d * (1 + y) ** 3


def checked_scale(scale: float) -> float:
    if not scale >= 0:
        raise ValueError("scale is negative or NaN")
    return float(scale)
