"""Functions of floats that are not single operations. All operands have the working float type."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from shoal._frontend.library.support import inexact, is_large, long_hypot, require, sloped


def maximum(a: float, b: float) -> Any:
    return np.where((a > b) | (a != a), a, b)


def minimum(a: float, b: float) -> Any:
    return np.where((a < b) | (a != a), a, b)


def fmax(a: float, b: float) -> Any:
    return np.where((a > b) | (b != b), a, b)


def fmin(a: float, b: float) -> Any:
    return np.where((a < b) | (b != b), a, b)


def isnan(x: float) -> bool:
    return x != x


def isinf(x: float) -> bool:
    return abs(x) == math.inf


def isfinite(x: float) -> bool:
    return abs(x) < math.inf


def is_integer(x: float) -> Any:
    return np.isfinite(x) & (np.trunc(x) == x)


def signbit(x: float) -> Any:
    return _bits(x) < 0


def sign(x: float) -> float:
    return 1.0 if x > 0 else -1.0 if x < 0 else abs(x)


def heaviside(x: float, at_zero: float) -> float:
    return 1.0 if x > 0 else 0.0 if x < 0 else at_zero if x == 0 else x


def degrees(x: float) -> float:
    return x * (180 / math.pi)


def radians(x: float) -> float:
    return x * (math.pi / 180)


def logaddexp(a: float, b: float) -> Any:
    gap = 0.0 if a == b else abs(a - b)  # equal infinities have no difference
    return maximum(a, b) + math.log1p(math.exp(-gap))


def logaddexp2(a: float, b: float) -> Any:
    larger = maximum(a, b) + math.log1p(math.exp2(-abs(a - b))) * math.log2(math.e)
    return np.where(a == b, a + 1, larger)


def sinc(x: Any) -> Any:
    return np.sin(math.pi * x) / (math.pi * x) if x else 1 + x


def expit(x: float) -> float:
    small = math.exp(-abs(x))
    return (small if x < 0 else 1) / (1 + small)


def modf(x: float) -> tuple[float, float]:
    whole = np.trunc(x)
    return math.copysign(0.0 if isinf(x) else x - whole, x), whole


def frexp(x: Any) -> tuple[Any, int]:
    if x == 0 or not isfinite(x):
        return x, 0
    form = np.finfo(x.dtype)
    is_subnormal = abs(x) < form.smallest_normal
    bits = _bits(x * 2.0**form.nmant if is_subnormal else x)
    exponent = (bits >> form.nmant & 2 * form.maxexp - 1) + form.minexp
    fraction = (bits - (exponent << form.nmant)).view(x.dtype)
    return fraction, int(exponent) - is_subnormal * form.nmant


def ldexp(x: Any, n: int) -> Any:
    # From a fraction the first of two factors is exact, so a subnormal result is rounded once.
    fraction, exponent = frexp(x)
    limit = 2 * np.finfo(x.dtype).maxexp - 8
    exponent = min(max(n, -limit - exponent), limit - exponent) + exponent
    half = exponent >> 1
    return fraction * _power_of_two(half, x) * _power_of_two(exponent - half, x)


def nextafter(x: Any, goal: float) -> Any:
    if x == goal:
        return goal
    if x != x or goal != goal:
        return math.nan
    if x == 0:
        return math.copysign(np.finfo(x.dtype).smallest_subnormal, goal)
    bits = _bits(x)
    return (bits + 1 if (goal > x) == (x > 0) else bits - 1).view(x.dtype)


def spacing(x: float) -> Any:
    return nextafter(x, -math.inf if x < 0 else math.inf) - x


def ulp(x: float) -> Any:
    size = abs(x)
    above = nextafter(size, math.inf)
    return size - nextafter(size, 0.0) if isinf(above) else above - size


def hypot(*sides: Any) -> Any:
    return abs(sides[0]) if len(sides) == 1 else length_of(sides)


def length_of(sides: Any) -> Any:
    """The length of a vector, scaled by a power of two where squares would leave the range."""
    longest = 0.0
    for side in sides:
        longest = fmax(abs(side), longest)
    span = np.finfo(sides[0].dtype).maxexp
    edge, factor = 2.0 ** (span * 5 // 16), 2.0 ** (span * 3 // 4)
    scale = back = 1.0
    if not 1 / edge <= longest <= edge:
        scale, back = (1 / factor, factor) if longest > 1 else (factor, 1 / factor)
    length = root_of_squares(sum((side * scale) ** 2 for side in sides)) * back
    return longest if isinf(longest) else length


def root_of_squares(total: Any) -> Any:
    """A square root whose slope at 0 is 0, as that of a length is."""
    return sloped(np.sqrt, lambda root, _, rise: (0.5 / root if root else root) * rise, total)


def dist(p: Any, q: Any) -> Any:
    require(len(p) == len(q), "both points must have the same number of dimensions")
    if is_large(p) or is_large(q):
        return long_hypot(inexact(p) - q)
    return math.hypot(*[inexact(a) - b for a, b in zip(p, q, strict=False)])


def log(x: Any, base: Any) -> Any:
    return np.log(x) / np.log(base)


def isclose(a: complex, b: complex, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    require(not (rel_tol < 0 or abs_tol < 0), "tolerances must be non-negative")
    gap = abs(inexact(a) - b)
    is_near = gap <= abs(rel_tol * a) or gap <= abs(rel_tol * b) or gap <= abs_tol
    return a == b or (is_near and not np.isinf(a) and not np.isinf(b))


def fsum(items: Iterable[float], /) -> float:
    """A sum that carries its rounding errors, and theirs: as if with three times the digits."""
    total = error = rest = 0.0
    for item in items:
        total, lost = _two_sum(total, item)
        error, lost = _two_sum(error, lost)
        rest += lost
    rounded, lost = _two_sum(total, error)
    return rounded + (lost + rest) if isfinite(total) else total


def prod(items: Iterable[Any], /, *, start: Any = 1) -> Any:
    for item in items:
        start = start * item
    return start


def sumprod(p: Iterable[Any], q: Iterable[Any], /) -> Any:
    return sum(a * b for a, b in zip(p, q, strict=True))


def _two_sum(a: float, b: float) -> tuple[float, float]:
    total = a + b
    taken = total - a
    return total, (a - (total - taken)) + (b - taken)


def _bits(x: Any) -> Any:
    return x.view(f"i{x.itemsize}")


def _power_of_two(exponent: int, like: Any) -> Any:
    form = np.finfo(like.dtype)
    biased = _bits(like).dtype.type(exponent + form.maxexp - 1)
    return (biased << form.nmant).view(like.dtype)
