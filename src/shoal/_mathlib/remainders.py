"""The remainders of division. Every step is exact."""

from math import inf

from shoal._frontend.builtins.intrinsics import (
    copysign,
    fabs,
    floor,
    fma,
    format_of,
    rarely,
    select,
)


def fmod(x: float, y: float) -> float:
    return copysign(_modulo(fabs(x), fabs(y)), x)


def remainder(x: float, y: float) -> float:
    divisor = fabs(y)
    rest = _modulo(fabs(x), 2.0 * divisor)
    is_odd = rest >= divisor
    rest = select(is_odd, rest - divisor, rest)
    rounds_up = select(is_odd, rest >= divisor - rest, rest > divisor - rest)
    return select(rounds_up, rest - divisor, rest) * copysign(1.0, x)


def _modulo(a: float, divisor: float) -> float:
    """Long division, in digits small enough for a float to hold."""
    base = 2.0 ** (format_of(a).fraction - 1)
    if rarely((a > divisor * base) & (a < inf) & (divisor > 0.0)):
        place = divisor
        while a > place * base:
            place *= base
        while place > divisor:
            a = _take_digit(a, place)
            place *= 1 / base
    return select(a < divisor, a, _take_digit(a, divisor))


def _take_digit(a: float, place: float) -> float:
    rest = fma(-floor(a / place), place, a)
    return select(rest < 0.0, rest + place, rest)  # the quotient may have been rounded up
