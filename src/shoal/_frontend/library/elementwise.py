"""NumPy's elementwise functions that are made of others, for numbers and arrays alike."""

import math
from typing import Any

import numpy as np

from shoal._frontend.library.support import constant, each, inexact, is_python_int, require
from shoal._ir.types import FLOAT16, FLOAT32, FLOAT64

_POWERS_OF_TEN = (*(10.0**n for n in range(309)), math.inf)
_LARGEST = {t.name: float(np.finfo(t).max) for t in (FLOAT16, FLOAT32, FLOAT64)}
_LARGEST["bfloat16"] = (2 - 2.0**-7) * 2.0**127


def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    require(a_min is None or min is None, "clip takes a_min or min, not both")
    require(a_max is None or max is None, "clip takes a_max or max, not both")
    a = np.copy(a) if np.ndim(a) else a
    for limit, bound in (
        (np.maximum, a_min),
        (np.maximum, min),
        (np.minimum, a_max),
        (np.minimum, max),
    ):
        if bound is not None:
            a = limit(a, _within_reach(limit, bound, np.result_type(a)))
    return a


def _within_reach(limit: Any, bound: Any, dtype: Any) -> Any:
    """A bound for `clip`. A Python int beyond the type's range clips nothing, and is no error."""
    if dtype.kind not in "iu" or dtype == np.int64 or not is_python_int(bound):
        return bound
    if limit is np.maximum:
        return max(bound, np.iinfo(dtype).min)
    return bound if dtype == np.uint64 else min(bound, np.iinfo(dtype).max)


def around(a: Any, decimals: int = 0) -> Any:
    if np.iscomplexobj(a):
        return each(complex, around(np.real(a), decimals), around(np.imag(a), decimals))
    scale = _POWERS_OF_TEN[min(abs(decimals), len(_POWERS_OF_TEN) - 1)]
    dtype = np.result_type(a)
    if dtype.kind in "biu":
        if decimals >= 0:
            return np.copy(a)
        # By way of 64 bits, so that a multiple beyond a narrower type wraps on every device.
        whole = np.rint(np.float64(a) / scale) * scale
        return whole.astype(dtype if dtype.itemsize == 8 else np.int64).astype(dtype)
    return (
        np.rint(np.divide(a, scale)) * scale
        if decimals < 0
        else np.rint(np.multiply(a, scale)) / scale
    )


def divmod(a: Any, b: Any, /) -> tuple[Any, Any]:
    return np.floor_divide(a, b), np.remainder(a, b)


def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    # As in NumPy, its integers are compared in float64, and Python's yield to the other's type.
    is_whole = np.result_type(b).kind in "iu" and not is_python_int(b)
    b = np.float64(b) if is_whole else inexact(b)
    is_near = (np.abs(a - b) <= atol + rtol * np.abs(b)) & np.isfinite(b)
    return is_near | (a == b) | (np.isnan(a) & np.isnan(b) & bool(equal_nan))


def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    return np.all(isclose(a, b, rtol, atol, equal_nan))


def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    a, b = np.array(a1), np.array(a2)
    return a.shape == b.shape and np.all((a == b) | (np.isnan(a) & np.isnan(b) & bool(equal_nan)))


def nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    dtype = np.result_type(x)
    if dtype.kind in "biu":
        return np.copy(x)
    if dtype.kind == "c":
        real, imag = [
            nan_to_num(part, nan=nan, posinf=posinf, neginf=neginf)
            for part in (np.real(x), np.imag(x))
        ]
        return each(complex, real, imag)
    largest = _LARGEST[dtype.name]
    finite = np.where(np.isnan(x), nan, x)
    finite = np.where(isposinf(x), largest if posinf is None else posinf, finite)
    return np.where(isneginf(x), -largest if neginf is None else neginf, finite).astype(dtype)


def isposinf(x: Any) -> Any:
    return np.equal(x, math.inf)


def isneginf(x: Any) -> Any:
    return np.equal(x, -math.inf)


def angle(z: Any, deg: bool = False) -> Any:
    radians = np.arctan2(np.imag(z), np.real(z))
    return np.degrees(radians) if deg else radians


def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    require(len(condlist) == len(choicelist), "select needs as many choices as conditions")
    for condition, choice in list(zip(condlist, choicelist, strict=False))[::-1]:
        default = np.where(condition, choice, default)
    return default


def diff(a: Any, n: int = 1, axis: int = -1) -> Any:
    require(constant(n, "The order of diff") >= 0, "the order of diff must be non-negative")
    a = np.swapaxes(np.array(a), axis, 0)
    for _ in tuple(range(n)):
        a = difference(a[1:], a[:-1])
    return np.swapaxes(a, axis, 0)


def difference(a: Any, b: Any) -> Any:
    return a != b if a.dtype.kind == "b" else a - b


def fill(a: Any, value: Any) -> None:
    for at in range(len(a)):
        a[at] = value
