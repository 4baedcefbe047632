"""Laws that are a formula in uniform, exponential, normal or gamma draws.

NumPy's functions stand where a result may overflow, since the interpreter must not raise there.
"""

import math
from typing import Any

import numpy as np

from shoal._frontend.library.random.continuous import checked_scale, gamma
from shoal._frontend.library.random.discrete import poisson
from shoal._frontend.library.random.elementary import minus_log, open_unit
from shoal._frontend.library.random.intrinsics import double
from shoal._frontend.library.random.stream import Stream, exponential
from shoal._frontend.library.support import require, without_slope

_NO_SLOPE = (
    "A von Mises or a Wald draw comes from a test of chance, so it has no slope by its shape. Draw "
    "with shoal.stop_gradient of the parameters, and weigh the sample by its likelihood."
)


def _positive(x: float, name: str) -> float:
    require(x > 0, f"{name} is not positive")
    return float(x)


def gamma_parts(stream: Stream, shape: float) -> tuple[float, float]:
    """A gamma draw as a factor and a logarithm, since for a small shape it would underflow."""
    factor = gamma(stream, shape + 1 if shape < 1 else shape, 1.0)
    return factor, -exponential(stream.word()) / shape if shape < 1 else 0.0


def beta(stream: Stream, a: float, b: float) -> float:
    first, log_first = gamma_parts(stream, _positive(a, "a"))
    second, log_second = gamma_parts(stream, _positive(b, "b"))
    if log_first < log_second:
        first *= math.exp(log_first - log_second)
    elif min(a, b) < 1:
        second *= math.exp(log_second - log_first)
    return first / (first + second)


def chisquare(stream: Stream, df: float) -> float:
    return gamma(stream, _positive(df, "df") / 2, 2.0)


def noncentral_chisquare(stream: Stream, df: float, nonc: float) -> float:
    df = _positive(df, "df")
    require(nonc >= 0, "nonc is negative or NaN")
    if df < 1:
        return chisquare(stream, df + 2 * poisson(stream, nonc / 2))
    return gamma(stream, (df - 1) / 2, 2.0) + (stream.normal() + math.sqrt(float(nonc))) ** 2


def _mean_square(stream: Stream, df: float) -> tuple[float, float]:
    """The `gamma_parts` of a chi-square draw over its degrees of freedom."""
    factor, log = gamma_parts(stream, df / 2)
    return factor / (df / 2) if df < math.inf else 1.0, log


def standard_t(stream: Stream, df: float) -> float:
    factor, log = _mean_square(stream, _positive(df, "df"))
    return stream.normal() / math.sqrt(factor) * float(np.exp(-log / 2))


def f(stream: Stream, dfnum: float, dfden: float) -> float:
    above, log_above = _mean_square(stream, _positive(dfnum, "dfnum"))
    below, log_below = _mean_square(stream, _positive(dfden, "dfden"))
    return above / below * float(np.exp(log_above - log_below))


def weibull(stream: Stream, a: float) -> float:
    require(a >= 0, "a is negative or NaN")
    return float(np.power(exponential(stream.word()), 1 / float(a))) if a > 0 else 0.0


def pareto(stream: Stream, a: float) -> float:
    return float(np.expm1(exponential(stream.word()) / _positive(a, "a")))


def power(stream: Stream, a: float) -> float:
    return math.exp(-exponential(stream.word()) / _positive(a, "a"))


def rayleigh(stream: Stream, scale: float) -> float:
    return checked_scale(scale) * math.sqrt(2 * exponential(stream.word()))


def laplace(stream: Stream, loc: float, scale: float) -> float:
    word = stream.word()  # whose lowest bit the exponential draw leaves unused
    return float(loc) + checked_scale(scale) * exponential(word) * (-1.0 if word & 1 else 1.0)


def logistic(stream: Stream, loc: float, scale: float) -> float:
    u = open_unit(stream.word())
    return float(loc) + checked_scale(scale) * math.log(float(u) / float(1 - u))


def gumbel(stream: Stream, loc: float, scale: float) -> float:
    return float(loc) - checked_scale(scale) * math.log(float(minus_log(open_unit(stream.word()))))


def standard_cauchy(stream: Stream) -> float:
    return float(math.tan(math.pi * (open_unit(stream.word()) - 0.5)))


def triangular(stream: Stream, left: float, mode: float, right: float) -> float:
    left, mode, right = float(left), float(mode), float(right)
    is_valid = left <= mode <= right and left < right
    require(is_valid, "triangular needs left <= mode <= right, and left < right")
    u, width = open_unit(stream.word()), right - left
    if u * width < mode - left:
        return left + math.sqrt(float(u) * width * (mode - left))
    return right - math.sqrt(float(1 - u) * width * (right - mode))


def wald(stream: Stream, mean: float, scale: float) -> Any:
    """Michael, Schucany and Haas's method, which picks one of two roots."""
    mean, scale = _positive(mean, "mean"), _positive(scale, "scale")
    shape = without_slope(mean / scale, _NO_SLOPE)
    half = shape * stream.normal() ** 2 / 2
    ratio = 1 + half + math.sqrt(half * (half + 2))
    return mean / ratio if open_unit(stream.word()) * (1 + ratio) < ratio else mean * ratio


def vonmises(stream: Stream, mu: float, kappa: float) -> float:
    """Best and Fisher's rejection from a wrapped Cauchy law, in the tangent of half the angle."""
    require(kappa >= 0, "kappa is negative or NaN")
    kappa = min(double(without_slope(kappa, _NO_SLOPE)), 1e300)
    root = math.hypot(0.5, kappa)
    least = 0.5 + 0.25 / (root + kappa)  # of kappa (r - cos(angle)), where kappa r = root + 1 / 2
    narrowing = math.sqrt(least / (least + 2 * kappa))
    while True:
        first, second = stream.block()
        tangent = narrowing * math.tan(math.pi * (open_unit(first) - 0.5))
        c = least + 2 * kappa * tangent**2 / (1 + tangent**2)
        if open_unit(second) <= c * math.exp(1 - c):
            return float((double(mu) + 2 * math.atan(tangent) + math.pi) % math.tau - math.pi)


def negative_binomial(stream: Stream, n: float, p: float) -> Any:
    require(0 < p <= 1, "p is outside (0, 1] or NaN")
    return poisson(stream, gamma(stream, _positive(n, "n"), (1 - p) / p))
