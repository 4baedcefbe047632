"""Conversions between float32 and the uint16 that holds a 16-bit float. They round to even."""

import numpy as np

from shoal._frontend.builtins.intrinsics import (
    as_float,
    as_integer,
    fabs,
    from_bits,
    select,
    to_bits,
    to_signed,
)

_SIGN = 0x8000
# Of float16:
_INFINITY, _NAN, _SMALLEST_NORMAL = 0x7C00, 0x7E00, 0x0400
_EXTRA_BITS = 23 - 10
_EXTRA_BIAS = (127 - 15) << 23


def from_bfloat16(bits: int) -> float:
    return from_bits(as_integer(bits, np.uint32) << 16)


def to_bfloat16(x: float) -> int:
    # Rounding could turn a NaN into an infinity or a zero.
    quiet = to_bits(x) >> 16 | 0x40
    return as_integer(select(x != x, quiet, _drop_bits(to_bits(x), 16)), np.uint16)


def from_float16(bits: int) -> float:
    bits = as_integer(bits, np.uint32)
    size = bits & (_SIGN - 1)
    normal = (size << _EXTRA_BITS) + _EXTRA_BIAS
    normal = select(size >= _INFINITY, normal + _EXTRA_BIAS, normal)
    subnormal = to_bits(as_float(to_signed(size), np.float32) * 2.0**-24)
    return from_bits(select(size < _SMALLEST_NORMAL, subnormal, normal) | (bits & _SIGN) << 16)


def to_float16(x: float) -> int:
    a = fabs(x)
    # The ulp of 0.5 in float32 is the smallest float16, so the addition does the rounding.
    subnormal = to_bits(a + 0.5) - to_bits(as_float(0.5, x))
    size = select(a < 2.0**-14, subnormal, _drop_bits(to_bits(a) - _EXTRA_BIAS, _EXTRA_BITS))
    size = select(a < 2.0**16, size, select(x != x, _NAN, as_integer(_INFINITY, size)))
    return as_integer(size | to_bits(x) >> 16 & _SIGN, np.uint16)


def _drop_bits(bits: int, count: int) -> int:
    return (bits + ((1 << (count - 1)) - 1) + (bits >> count & 1)) >> count
