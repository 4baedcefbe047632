"""A sample's random bits, and the uniform and normal numbers that every law is made from."""

import math
from typing import Any

import numpy as np

from shoal._frontend.library.random import philox
from shoal._frontend.library.random.elementary import minus_log, on_circle, open_unit
from shoal._frontend.library.random.intrinsics import digits, signed, unsigned


class Stream:
    """One sample's random bits, in which block `n` is Philox of the counter (n, index).

    Words and normals are made two at a time, and the second is kept as a spare. Each spare has a
    flag of its own, so that a kernel which never needs it does not carry it.
    """

    def __init__(self, seed: int, epoch: int, index: int) -> None:
        self._key = philox.key_of(unsigned(seed), unsigned(epoch))
        self._index = unsigned(index)
        self._blocks = self._spare_word = unsigned(0)
        self._spare_normal = 0.0
        self._has_word = self._has_normal = False

    def state(self) -> tuple[Any, ...]:
        words = self._key, self._index, self._blocks, self._spare_word
        return *map(np.uint64, words), self._spare_normal, self._has_word, self._has_normal

    def restore(self, *state: Any) -> None:
        self._key, self._index, self._blocks, self._spare_word = map(unsigned, state[:4])
        self._spare_normal, self._has_word, self._has_normal = state[4:]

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
    top = word >> 64 - digits(dtype)
    whole = signed(top) if digits(dtype) > 31 else np.int32(top)  # the narrower converts faster
    return as_float(whole, dtype) * 2.0 ** -digits(dtype)


def as_float(x: Any, dtype: Any) -> Any:
    return float(x) if dtype is None else np.dtype(dtype).type(x)


def exponential(word: int) -> float:
    """A positive, finite exponential draw. A float32 uses 53 bits too, so its tail is as long."""
    u = float(open_unit(word))
    return minus_log(u if digits() == 53 else min(u, 1 - 2.0**-24))


def normal_pair(first: int, second: int) -> tuple[float, float]:
    """Box and Muller's method. The angle is drawn within an eighth of a turn of one of the four
    half axes, which spares sine and cosine their range reduction."""
    angle = float(open_unit(second) - 0.5) * (math.pi / 2)
    return on_circle(math.sqrt(2.0 * exponential(first)), angle, second)
