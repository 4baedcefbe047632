"""Small steps that many routines take."""

from math import inf

from shoal._frontend.builtins.intrinsics import as_float, format_of, from_bits, select, to_bits


def rounding_shift(like: float) -> float:
    """Adding this to a number leaves the nearest whole number in the low bits of the sum."""
    return 1.5 * 2.0 ** format_of(like).fraction


def is_within(x: float, low: float, high: float = inf) -> bool:
    """low <= x < high for positive bounds, in one comparison."""
    start = to_bits(as_float(low, x))
    return to_bits(x) - start < to_bits(as_float(high, x)) - start


def negated_if_odd(n: int, x: float) -> float:
    # A GPU shifts and adds in one instruction.
    return from_bits(to_bits(x) + (n << (format_of(x).bits - 1)))


def clamp(x: float, low: float, high: float) -> float:
    """x, kept between two bounds. NaN passes through."""
    x = select(x > high, high, x)
    return select(x < low, low, x)
