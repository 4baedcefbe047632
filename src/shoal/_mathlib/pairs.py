"""Arithmetic on pairs: a float and a much smaller one, whose sum has about twice the digits."""

from typing import TypeAlias

from shoal._frontend.builtins.intrinsics import fma

Pair: TypeAlias = tuple[float, float]


def ordered_sum(large: float, small: float) -> Pair:
    """The sum and its rounding error, given that `large` is zero or the larger in size."""
    total = large + small
    return total, (large - total) + small


def exact_sum(a: float, b: float) -> Pair:
    total = a + b
    b_share = total - a
    return total, (a - (total - b_share)) + (b - b_share)


def exact_product(a: float, b: float) -> Pair:
    product = a * b
    return product, fma(a, b, -product)


def times(a: Pair, b: float) -> Pair:
    product, error = exact_product(a[0], b)
    return product, fma(a[1], b, error)
