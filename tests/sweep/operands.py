"""The types of the sweep, and the values of each."""

import math

import ml_dtypes
import numpy as np

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
_CODES = "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16"
DTYPES = [*map(np.dtype, _CODES.split()), BFLOAT16]
PYTHON_TYPES = [bool, int, float, complex]
TYPES = [*DTYPES, *PYTHON_TYPES]

_FLOATS = [0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 1.5, 2.5, -3.5, 2.0, 3.0, 15.0, 25.0, -100.0, 0.125]
_FLOATS += [0.75, 200.0, math.inf, -math.inf, math.nan]
_PYTHON_VALUES = {
    bool: [False, True],
    int: [0, 1, -1, 2, 3, -7, 64, 127, 200, -300, 2**31, -(2**40), 2**63 - 1],
    float: [0.0, -0.0, 1.0, -1.0, 0.5, 2.0, 3.0, -2.5, 2.0**17, math.inf, -math.inf, math.nan],
    complex: [0j, 1j, 2 + 0j, -1.5 + 0.5j, complex(-4, -0.0), complex(math.inf, 1)],
}


def name_of(type):
    return type.name if isinstance(type, np.dtype) else f"Python {type.__name__}"


def is_python(type):
    return not isinstance(type, np.dtype)


def category(type):
    return "f" if np.dtype(type) == BFLOAT16 else np.dtype(type).kind


def edges(type):
    """Extremes, zeros of both signs, infinities, NaN, subnormals, ties, and ordinary values."""
    if is_python(type):
        return _PYTHON_VALUES[type]
    if type.kind == "b":
        return np.array([False, True])
    if type.kind in "iu":
        low, high = np.iinfo(type).min, np.iinfo(type).max
        small = (0, 1, -1, 2, 3, -2, -7, 7, 8, 12, 15, 20, 25, -35, 63, 64, 100)
        values = {*small, low, low + 1, high, high - 1, high // 2 + 1, math.isqrt(high) + 1}
        return np.array(sorted(each for each in values if each >= low), type)
    form = ml_dtypes.finfo(type)
    ends = [float(each) for each in (form.max, form.smallest_normal, form.smallest_subnormal)]
    reals = [*_FLOATS, 0.1, 1 + float(form.eps), 2.0**form.nmant + 1, 2.0**15, *ends]
    reals += [-each for each in ends]
    if type.kind != "c":
        return np.array(reals).astype(type)
    near = (0.0, -0.0, 1.0, -1.0, 0.5, -2.5)
    pairs = [(a, b) for a in near for b in near]
    pairs += [pair for a in reals[10:] for pair in ((a, 0.0), (-0.5, a), (a, a))]
    return np.array([complex(*pair) for pair in pairs], type)


def tame(type, shape, rng):
    """Small values with many ties, which every type holds and adds exactly."""
    values = rng.integers(-8, 9, shape)
    if category(type) in "fc":
        imaginary = 1j * rng.integers(-8, 9, shape) if type.kind == "c" else 0
        return ((values + imaginary) / 4).astype(type)
    return (
        values > 0
        if type.kind == "b"
        else (abs(values) if type.kind == "u" else values).astype(type)
    )


def vectors(type, count, length, rng):
    """Tame ones, those with one edge value, and those that are large throughout."""
    values, ends = tame(type, (count, length), rng), edges(type)
    for row in values[count // 4 :]:
        row[rng.integers(length)] = rng.choice(ends)
    if category(type) in "iu":
        values[-4:] = rng.choice(ends, (4, length))
        values[-5] = np.iinfo(type).max - abs(tame(type, length, rng))
    elif category(type) == "f":
        values[-1] = (200 + 4 * rng.integers(8, size=length)).astype(type)
        values[-2] = -0.0
    return values


def matrices(type, count, size, rng):
    """Well conditioned, with a heavy diagonal, which in every other one is out of place."""
    if type.kind == "b":
        values = np.triu(rng.random((count, size, size)) < 2 / size) | np.eye(size, dtype=bool)
    else:
        values = (tame(type, (count, size, size), rng) + 112 * np.eye(size)).astype(type)
    values[::2] = np.roll(values[::2], 1, axis=1)
    return values
