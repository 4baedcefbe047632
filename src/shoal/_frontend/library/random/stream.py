"""A sample's random bits, and the uniform and normal numbers that every law is made from."""

import math
from typing import Any

import numpy as np

from shoal._frontend.library.random import philox
from shoal._frontend.library.random.intrinsics import digits, double, signed, unsigned

# Taylor's series of sin(x) / x and of cos(x), in powers of x**2.
_SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(8))
_COSINE = tuple((-1) ** k / math.factorial(2 * k) for k in range(9))
# How many terms of each reach a float's last digit at pi / 4.
_TERMS = {24: (5, 5), 53: (8, 9)}


class Stream:
    """Block `n` is Philox of the counter (n, index). Words and normals are made two at a time.

    Each spare has a flag of its own, so that a kernel which never needs it does not carry it.
    """

    def __init__(self, seed: int, epoch: int, index: int) -> None:
        self._key = philox.key_of(unsigned(seed), unsigned(epoch))
        self._index = unsigned(index)
        self._blocks = self._spare_word = unsigned(0)
        self._spare_normal = 0.0
        self._has_word = self._has_normal = False

    def block(self) -> tuple[int, int]:
        words = philox.block(self._key, self._blocks, self._index)
        self._blocks += 1
        return words

    def word(self) -> int:
        had_word, word = self._has_word, self._spare_word
        if not had_word:
            word, self._spare_word = self.block()
        self._has_word = not had_word
        return word

    def normal(self) -> float:
        had_normal, normal = self._has_normal, self._spare_normal
        if not had_normal:
            normal, self._spare_normal = normal_pair(*self.block())
        self._has_normal = not had_normal
        return normal


def unit(word: int, dtype: Any = None) -> Any:
    """Uniform in [0, 1): as many of the top bits as the float holds, so nothing is rounded."""
    top = signed(word >> 64 - digits(dtype))
    return as_float(top, dtype) * 2.0 ** -digits(dtype)


def as_float(x: Any, dtype: Any) -> Any:
    return float(x) if dtype is None else np.dtype(dtype).type(x)


def open_unit(word: int) -> float:
    """Uniform in (0, 1) and symmetric about a half, as a float64."""
    return double(signed(word >> 11 | 1)) * 2.0**-53


def exponential(word: int) -> float:
    """Positive and finite. A float32 is made from 53 bits too, so that its tail is as long."""
    u = float(signed(word >> 11 | 1)) * 2.0**-53
    return -math.log(u if digits() == 53 else min(u, 1 - 2.0**-24))


def normal_pair(first: int, second: int) -> tuple[float, float]:
    """Box and Muller's method. The angle is drawn within an eighth of a turn of one of the four
    axes, which spares sine and cosine their range reduction."""
    radius = math.sqrt(2.0 * exponential(first))
    angle = float(signed(second) >> 11 | 1) * (math.pi / 4 * 2.0**-52)
    square, (sine_terms, cosine_terms) = angle * angle, _TERMS[digits()]
    across = radius * angle * polynomial(_SINE[:sine_terms], square)
    along = (-radius if second & 1 else radius) * polynomial(_COSINE[:cosine_terms], square)
    return (across, along) if second & 2 else (along, across)


def polynomial(coefficients: tuple[float, ...], x: float) -> float:
    total = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total
