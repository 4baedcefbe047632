"""Functions of integers. Where Python's result would outgrow 64 bits, the sample fails."""

import math
from typing import Any

import numpy as np

from shoal._frontend.library.support import limit, require_as_python

_LARGEST = 2**63 - 1
_FACTORIALS = tuple(map(math.factorial, range(21)))
_TOO_LARGE = "the result does not fit 64 bits; use floats, with math.gamma or math.lgamma"


def maximum(a: int, b: int) -> Any:
    return np.where(a > b, a, b)


def minimum(a: int, b: int) -> Any:
    return np.where(a < b, a, b)


def sign(n: int) -> int:
    return int(n > 0) - int(n < 0)


def fmod(a: int, b: int) -> int:
    remainder = a % b
    return remainder - b if remainder and (a < 0) != (b < 0) else remainder


def reciprocal(n: int) -> int:
    return 1 // n + (n < -1)


def gcd(*numbers: int) -> int:
    a = numbers[0]
    for b in numbers[1:]:
        while b:
            a, b = b, a % b
    return abs(a)


def checked_gcd(*numbers: int) -> int:
    return _size(gcd(*numbers))


def wrapping_lcm(a: int, b: int) -> int:
    return abs(a) // gcd(a, b) * abs(b) if a else a


def lcm(*numbers: int) -> int:
    a = numbers[0]
    for b in numbers[1:]:
        a = _product(_size(a) // gcd(a, b), _size(b)) if a and b else 0
    return _size(a)


def isqrt(n: Any) -> Any:
    require_as_python(n >= 0, "isqrt() argument must be nonnegative")
    # The float's root is off by one at most, and the cap keeps its square in range.
    whole = np.uint64(n)
    root = np.minimum(np.uint64(np.sqrt(np.float64(n))), 2**32 - 1)
    root -= root * root > whole
    return int(root + (whole - root * root > 2 * root))


def factorial(n: int) -> int:
    require_as_python(n >= 0, "factorial() is not defined for negative values")
    limit(n < len(_FACTORIALS), OverflowError, _TOO_LARGE)
    return _FACTORIALS[n]


def comb(n: int, k: int) -> int:
    require_as_python(n >= 0 and k >= 0, "comb() takes non-negative integers")
    if k > n:
        return 0
    ways = 1
    for taken in range(1, min(k, n - k) + 1):
        # Dividing first keeps every product within the final result.
        shared = gcd(ways, taken)
        ways = _product(ways // shared, (n - taken + 1) // (taken // shared))
    return ways


def perm(n: int, k: int) -> int:
    require_as_python(n >= 0 and k >= 0, "perm() takes non-negative integers")
    if k > n:
        return 0
    ways = 1
    for taken in range(k):
        ways = _product(ways, n - taken)
    return ways


def bit_count(n: int) -> int:
    return _ones(np.uint64(n) if n >= 0 else -np.uint64(n))


def narrow_bit_count(n: int) -> Any:
    return np.uint8(bit_count(n))


def bit_length(n: int) -> int:
    bits = np.uint64(n) if n >= 0 else -np.uint64(n)
    for shift in (1, 2, 4, 8, 16, 32):
        bits |= bits >> shift
    return _ones(bits)


def _ones(bits: Any) -> int:
    for width, mask in ((1, 0x5555555555555555), (2, 0x3333333333333333), (4, 0x0F0F0F0F0F0F0F0F)):
        bits = (bits & mask) + (bits >> width & mask)
    return int(bits * 0x0101010101010101 >> 56)


def _size(n: int) -> int:
    """abs(n), which fails for the least int64."""
    limit(n != -_LARGEST - 1, OverflowError, _TOO_LARGE)
    return abs(n)


def _product(a: int, b: int) -> int:
    limit(a <= _LARGEST // b, OverflowError, _TOO_LARGE)
    return a * b
