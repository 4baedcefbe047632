"""Discrete distributions. They always compute in float64, since counts are exact."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from shoal._frontend.library.random.elementary import minus_log, open_unit
from shoal._frontend.library.random.intrinsics import double, signed, unsigned
from shoal._frontend.library.random.philox import LOW_32, LOW_64
from shoal._frontend.library.random.stream import Stream
from shoal._frontend.library.support import without_slope

# Ten standard deviations short of overflow, as in NumPy.
_MAX_LAM = 2.0**63 - 10 * 2.0**31.5
# Rejection holds from this mean on. Below it, a search is short.
_LARGE_MEAN = 10
# Ends a search whose rounded probabilities add up to less than its uniform number.
_NEGLIGIBLE = 2.0**-60

# log(k! / (k / e)**k): a table, and Stirling's series where that has converged.
_SMALL_FACTORIALS: tuple[float, ...] = tuple(
    np.float64(math.log(math.factorial(k) / (k / math.e) ** k)) for k in range(16)
)
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188)
NO_SLOPE = (
    "A Poisson or a binomial draw is a whole number, as a choice is, so it has no slope by its "
    "mean or its probabilities. Draw with shoal.stop_gradient of those, and weigh the sample by "
    "its likelihood."
)


def integers(stream: Stream, low: Any, high: Any, dtype: Any, endpoint: bool) -> Any:
    dtype = np.dtype(dtype)
    least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if not (least <= low <= most and high <= (most if endpoint else most + 1)):
        raise ValueError("the bounds of integers are NaN or do not fit its dtype")
    first, last = unsigned(low), unsigned(high)
    if not low <= high or (first == last and high <= most and not endpoint):
        raise ValueError("integers needs low < high, or low <= high with endpoint=True")
    word = (first + up_to(stream, (last - first - unsigned(not endpoint)) & LOW_64)) & LOW_64
    if dtype == np.int64:
        return signed(word)
    return dtype.type(word if dtype.kind == "u" else signed(word))


def up_to(stream: Stream, largest: int) -> int:
    """Lemire's method: the top half of word * count, refusing the words that would bias it."""
    word = stream.word()
    if largest == LOW_64:
        return word
    count = largest + 1
    if (word * count) & LOW_64 < count:
        surplus = (LOW_64 - largest) % count
        while (word * count) & LOW_64 < surplus:
            word = stream.block()[0]
    return _high_product(word, count)


def _high_product(a: int, b: int) -> int:
    a_low, a_high, b_low, b_high = a & LOW_32, a >> 32, b & LOW_32, b >> 32
    middle = a_high * b_low + (a_low * b_low >> 32)
    return a_high * b_high + (middle >> 32) + (a_low * b_high + (middle & LOW_32) >> 32)


def poisson(stream: Stream, lam: float) -> int:
    lam = double(without_slope(lam, NO_SLOPE))
    if not 0 <= lam <= _MAX_LAM:
        raise ValueError("lam is negative, NaN or too large for int64")
    if lam < _LARGE_MEAN:
        return _search(stream, math.exp(-lam), lam, 0.0)
    b = 0.931 + 2.53 * math.sqrt(lam)
    hat = (-0.059 + 0.02483 * b, b, 0.43, 1.1239 + 1.1328 / (b - 3.4), 0.9277 - 3.6224 / (b - 2))
    return _reject(stream, lam, math.inf, hat, lambda k, excess: _log_poisson(k, excess, lam))


def binomial(stream: Stream, n: int, p: float) -> int:
    n, p = without_slope(n, NO_SLOPE), without_slope(p, NO_SLOPE)
    if not 0 <= n < 2**63:
        raise ValueError("n is negative, NaN or too large for int64")
    if not 0 <= p <= 1:
        raise ValueError("p is outside [0, 1] or NaN")
    n, p = signed(unsigned(n)), double(p)
    rarer = min(p, 1 - p)
    if double(n) * rarer < _LARGE_MEAN:
        odds = rarer / (1 - rarer)
        none = math.exp(double(n) * math.log1p(-rarer))
        count = min(_search(stream, none, (double(n) + 1) * odds, odds), n)
    else:
        count = _large_binomial(stream, double(n), rarer)
    return n - count if p > 0.5 else count


def geometric(stream: Stream, p: float) -> int:
    p = double(without_slope(p, NO_SLOPE))
    if not 0 < p <= 1:
        raise ValueError("p is outside (0, 1] or NaN")
    wait = minus_log(open_unit(stream.word())) / -math.log1p(-p) if p < 1 else 0.0
    return int(wait) + 1 if wait < 2.0**63 else 2**63 - 1


def _large_binomial(stream: Stream, n: float, p: float) -> int:
    mean = n * p

    def log_weight(k: float, excess: float) -> float:
        # A binomial count is one of two Poisson counts, given their sum.
        return _log_poisson(k, excess, mean) + _log_poisson(n - k, -excess, n - mean)

    spread, mode = math.sqrt(mean * (1 - p)), np.floor(mean + p)
    b, peak = 1.15 + 2.53 * spread, log_weight(mode, mode - mean)
    hat = (-0.0873 + 0.0248 * b + 0.01 * p, b, 0.5, (2.83 + 5.1 / b) * spread, 0.92 - 4.2 / b)
    return _reject(stream, mean, n, hat, lambda k, excess: log_weight(k, excess) - peak)


def _search(stream: Stream, probability: float, a: float, b: float) -> int:
    """Inversion, from the probability of 0, for a law with P(k) = P(k - 1) * (a / k - b)."""
    u, k = open_unit(stream.word()), 0
    while u > probability > _NEGLIGIBLE:
        u -= probability
        k += 1
        probability *= a / double(k) - b
    return k


def _reject(
    stream: Stream,
    mean: float,
    largest: float,
    hat: tuple[float, float, float, float, float],
    log_weight: Callable[[float, float], float],
) -> int:
    """Hörmann's transformed rejection with a squeeze: PTRS or BTRS (1993), by the `hat`.

    A count is kept as a step from the mean's whole part, so it stays exact beyond 2**53.
    """
    a, b, shift, height, squeeze = hat
    whole = np.floor(mean)
    fraction = mean - whole
    while True:
        first, second = stream.block()
        u, v = open_unit(first) - 0.5, open_unit(second)
        margin = 0.5 - abs(u)
        step = np.floor((2 * a / margin + b) * u + (fraction + shift))
        k = whole + step
        if 0 <= k <= largest and (
            (margin >= 0.07 and v <= squeeze)
            or math.log(v * height / (a / margin**2 + b)) <= log_weight(k, step - fraction)
        ):
            return int(whole) + int(step)


def _log_poisson(k: float, excess: float, mean: float) -> float:
    """log P(k) for k = mean + excess. Nothing of the size of k * log(k) is left to cancel."""
    if k == 0:
        return -mean
    if k < len(_SMALL_FACTORIALS):
        factorial = _SMALL_FACTORIALS[int(k)]
    else:
        series = 0.0
        for coefficient in _STIRLING[::-1]:
            series = series * (1 / (k * k)) + coefficient
        factorial = 0.5 * math.log(2 * math.pi * k) + series / k
    return excess - k * math.log1p(excess / mean) - factorial
