"""Derives the constants of shoal's math routines: `python scripts/fit_polynomials.py`.

Each polynomial, or quotient of two, is the shortest whose minimax fit, by Remez's exchange, meets
its tolerance.
"""

import itertools
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import mpmath as mp

PACKAGE = Path(__file__).parents[1] / "src/shoal"
# The generator is in a layer below the math routines, so it gets a copy of what it needs.
FOR_RANDOM = ("LOG", "SIN", "COS")
DIGITS = {32: 24, 64: 53}
GRID = 600
mp.mp.prec = 320


class Fit(NamedTuple):
    """`function` on an interval. An error in it, times `weight`, is a relative error of the
    routine's result, which must be under `tolerance` times 2**-digits."""

    meaning: str
    function: Callable
    low: float
    high: float
    weight: Callable
    tolerance: float = 0.25
    is_rational: bool = False


def odd_series(name, function, limit, tolerance=0.25):
    """The fit of p in function(x) = x + x**3 p(x**2)."""
    return Fit(
        f"({name}(x) - x) / x**3, in x**2",
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        0,
        limit**2,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
        tolerance,
    )


def fits(bits):
    half_ln2, eighth_turn = 0.3467, mp.pi / 4 * (1.012 if bits == 32 else 1.001)
    s_limit = 0.1716  # (sqrt(2) - 1) / (sqrt(2) + 1)
    erfc_vanishes = 10.5 if bits == 32 else 27.5

    def atanh_ratio(z):
        return mp.atanh(mp.sqrt(z)) / mp.sqrt(z)

    def scaled_erfc(a):
        return (1 + 2 * a) * mp.erfc(a) * mp.exp(a * a)

    return {
        "EXP": Fit(
            "(exp(r) - 1 - r) / r**2",
            lambda r: (mp.expm1(r) - r) / r**2,
            -half_ln2,
            half_ln2,
            lambda r: r**2 / abs(mp.expm1(r)),
            0.4,
        ),
        "SINH": odd_series("sinh", mp.sinh, 1),
        "LOG": Fit(
            "(2 atanh(s) - 2 s) / s**3, in s**2",
            lambda z: 2 * (atanh_ratio(z) - 1) / z,
            0,
            s_limit**2,
            lambda z: z / 2,
        ),
        "LOG_TAIL": Fit(
            "(2 atanh(u / 2) - u - u**3 / 12) / u**5, in u**2",
            lambda z: (atanh_ratio(z / 4) - 1 - z / 12) / z**2,
            0,
            4 * s_limit**2,
            lambda z: z**2,
            0.25 / (104 if bits == 32 else 745),  # pow's greatest logarithm
        ),
        "CBRT": Fit(
            "cbrt(1 + f), to half the digits",
            lambda f: mp.cbrt(1 + f),
            -0.293,
            0.4143,
            lambda f: 1 / mp.cbrt(1 + f),
            0.25 * 2 ** (DIGITS[bits] / 2),
        ),
        "SIN": odd_series("sin", mp.sin, eighth_turn),
        "COS": Fit(
            "(cos(x) - 1 + x**2 / 2) / x**4, in x**2",
            lambda z: (mp.cos(mp.sqrt(z)) - 1 + z / 2) / z**2,
            0,
            eighth_turn**2,
            lambda z: z**2 / mp.cos(mp.sqrt(z)),
        ),
        "TAN": odd_series("tan", mp.tan, eighth_turn),
        "ASIN": odd_series("asin", mp.asin, 0.5),
        "ATAN": odd_series("atan", mp.atan, 1),
        "ERF": Fit(
            "erf(x) / x - 1, in x**2",
            lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
            0,
            1,
            lambda z: 1,
        ),
        "ERFC": Fit(
            "((1 + 2 a) erfc(a) exp(a**2) - 1) / a",
            lambda a: (scaled_erfc(a) - 1) / a,
            0,
            erfc_vanishes,
            lambda a: a / scaled_erfc(a),
            is_rational=True,
        ),
    } | gamma_fits(bits)


def lgamma_ratio(x):
    return mp.loggamma(x) / ((x - 1) * (x - 2))


def lgamma_centre():
    return mp.findroot(lambda x: lgamma_ratio(x) - 0.5, 1.4)


def gamma_fits(bits):
    centre = lgamma_centre()

    def stirling(w):
        z = 1 / mp.sqrt(w)
        return z * (mp.loggamma(z) - (z - 0.5) * mp.log(z) + z - mp.log(2 * mp.pi) / 2)

    return {
        "LGAMMA": Fit(
            "(lgamma(x) / ((x - 1) (x - 2)) - 1 / 2) / (x - LGAMMA_CENTRE)",
            lambda x: (lgamma_ratio(x) - 0.5) / (x - centre),
            0.7,
            3,
            lambda x: (0.1 + abs(x - centre)) / lgamma_ratio(x),
            is_rational=True,
        ),
        "STIRLING": Fit(
            "z times what Stirling's formula lacks of lgamma(z), in 1 / z**2",
            stirling,
            0,
            1 / 3**2,
            mp.sqrt,
            0.15,
        ),
        "GAMMA": Fit(
            "(gamma(2 + r) - 1) / r",
            lambda r: (mp.gamma(2 + r) - 1) / r,
            -0.5,
            0.5,
            lambda r: abs(r) / mp.gamma(2 + r),
        ),
        "SINC": Fit(
            "(sin(pi r) / (pi r) - 1) / r**2, in r**2",
            lambda z: (mp.sincpi(mp.sqrt(z)) - 1) / z,
            0,
            0.25,
            lambda z: z / mp.sincpi(mp.sqrt(z)),
        ),
    }


def lgamma_terms():
    """The factors of r and r**2 in lgamma(2 + r)."""
    return mp.digamma(2), mp.polygamma(1, 2) / 2


def float64_fits():
    first, second = lgamma_terms()
    return {
        "LGAMMA_TAIL": Fit(
            "(lgamma(2 + r) - LGAMMA_FIRST r - LGAMMA_SECOND r**2) / r**3",
            lambda r: (mp.loggamma(2 + r) - first * r - second * r**2) / r**3,
            -0.5,
            0.5,
            lambda r: abs(r) ** 3,
            2**-7,
        )
    }


def float32_fits():
    """The sine over half a turn, and what approximate math needs."""

    def rough(meaning, function, low, high, weight, error):
        return Fit(meaning, function, low, high, weight, error * 2 ** DIGITS[32])

    def of_root(function):
        return lambda z: function(mp.sqrt(z))

    def relative(meaning, function, low, high, error):
        return rough(meaning, function, low, high, lambda x: 1 / abs(function(x)), error)

    def erfc_exponent(t):
        a = 2 / t - 2
        return mp.log(mp.erfc(a) * mp.exp(a * a) / t, 2)

    def lgamma_rest(t):
        z = 1 / t
        return mp.loggamma(z) - (z - 0.5) * mp.log(z) + z - 1

    return {
        "WIDE_SIN": odd_series("sin", mp.sin, mp.pi / 2 * 1.004),
        "ROUGH_SIN": relative(
            "sin(pi r) / r, in r**2", of_root(lambda r: mp.sinpi(r) / r), 0, 0.25, 2e-6
        ),
        "ROUGH_COS": rough(
            "(cos(pi r) - 1) / r**2, in r**2",
            of_root(lambda r: (mp.cospi(r) - 1) / r**2),
            0,
            0.25,
            lambda z: z,
            1e-6,
        ),
        "ROUGH_EXP2": relative("(2**f - 1) / f", lambda f: (2**f - 1) / f, -0.5, 0.5, 1e-6),
        "ROUGH_LOG2": relative(
            "log2(1 + f) / f", lambda f: mp.log(1 + f, 2) / f, -0.293, 0.4143, 2e-6
        ),
        "ROUGH_ATAN": relative(
            "atan(x) / x, in x**2", of_root(lambda x: mp.atan(x) / x), 0, 1, 1e-6
        ),
        "ROUGH_ACOS": relative(
            "acos(x) / sqrt(1 - x)", lambda x: mp.acos(x) / mp.sqrt(1 - x), 0, 1, 1e-6
        ),
        "ROUGH_ERFC": rough(
            "log2(erfc(a) exp(a**2) / t), in t = 2 / (2 + a)",
            erfc_exponent,
            2 / 12.5,
            1,
            lambda t: 1,
            2e-6,
        ),
        "ROUGH_LGAMMA": rough(
            "lgamma(z) - (z - 1 / 2) log(z) + z - 1, in 1 / z",
            lgamma_rest,
            0,
            1,
            lambda t: 1,
            1e-6,
        ),
    }


def shortest_fit(fit, digits):
    """The coefficients of the numerator and of the denominator."""
    middle, radius = mp.mpf(fit.low + fit.high) / 2, mp.mpf(fit.high - fit.low) / 2
    grid = [middle - radius * mp.cospi(mp.mpf(i + 0.5) / GRID) for i in range(GRID)]
    if fit.is_rational:  # its error swings fastest near the poles, which lie below the interval
        grid = [fit.low + (x - fit.low) ** 2 / (2 * radius) for x in grid]
    points = [(x, fit.function(x), fit.weight(x)) for x in grid]
    for terms in itertools.count(2):
        above = (terms + 1) // 2 if fit.is_rational else terms
        if found := remez(points, above, terms - above, fit.tolerance * 2.0**-digits):
            return [[rounded(each, digits) for each in part] for part in found]


def remez(points, above, below, tolerance):
    """The minimax quotient on (x, y, weight) points, or None if it misses the tolerance.

    The numerator has `above` coefficients, and the denominator a leading 1 and `below` more.
    """
    terms = above + below
    chosen = [(2 * i + 1) * len(points) // (2 * terms + 2) for i in range(terms + 1)]
    while True:
        numerator, denominator, level = levelled([points[i] for i in chosen], above, below)
        if abs(level) > tolerance:  # nothing does better on the reference
            return None
        errors = [
            (value_at(numerator, x) / value_at(denominator, x) - y) * weight
            for x, y, weight in points
        ]
        if max(map(abs, errors)) < 1.001 * abs(level):
            return numerator, denominator
        chosen = alternating_peaks(errors, terms + 1)


def levelled(reference, above, below):
    """The quotient whose errors at the points are equal and alternate, and their size.

    The equations are linear once the error is multiplied by the last round's denominator.
    """
    denominator = [1]
    for _ in range(6 if below else 1):
        rows = [
            [x**k for k in range(above)]
            + [-y * x ** (k + 1) for k in range(below)]
            + [(-1) ** i / weight * value_at(denominator, x)]
            for i, (x, y, weight) in enumerate(reference)
        ]
        *coefficients, level = mp.lu_solve(rows, [y for _, y, _ in reference])
        denominator = [1, *coefficients[above:]]
    return coefficients[:above], denominator, level


def value_at(coefficients, x):
    return mp.polyval(coefficients[::-1], x)


def alternating_peaks(errors, count):
    runs = itertools.groupby(range(len(errors)), lambda i: errors[i] > 0)
    peaks = [max(run, key=lambda i: abs(errors[i])) for _, run in runs]
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def rounded(x, digits, rounding="n"):
    return float(mp.fadd(x, 0, prec=digits, rounding=rounding))


def split(x, *digits, rounding="n"):
    """Floats of so many digits each, whose sum is nearest to x, or with "d", all positive."""
    parts = []
    for count in digits:
        parts.append(rounded(x - mp.fsum(parts), count, rounding))
    return parts


def constants(bits):
    digits, exponent_bits = DIGITS[bits], bits - DIGITS[bits]
    return {
        "LN2": (
            "ln 2, with a first part whose product with any exponent is exact",
            split(mp.ln2, digits - exponent_bits, digits),
        ),
        "LOG2_E": ("1 / ln 2", split(1 / mp.ln2, digits, digits)),
        "LOG10_E": ("1 / ln 10", split(1 / mp.ln10, digits, digits)),
        "LOG10_2": (
            "log10(2), in positive parts",
            split(mp.log10(2), digits, digits, rounding="d"),
        ),
        "TWELFTH": ("1 / 12", split(mp.mpf(1) / 12, digits, digits)),
        "HALF_PI": ("pi / 2", split(mp.pi / 2, digits, digits, digits)),
        "PI": ("pi, in positive parts", split(mp.pi, digits, digits, digits, rounding="d")),
        "LGAMMA_CENTRE": (
            "where lgamma(x) / ((x - 1) (x - 2)) is 1 / 2",
            split(lgamma_centre(), digits),
        ),
        "LGAMMA_FIRST": ("of r in lgamma(2 + r)", split(lgamma_terms()[0], digits, digits)),
        "LGAMMA_SECOND": ("of r**2 in lgamma(2 + r)", split(lgamma_terms()[1], digits, digits)),
        "STIRLING_CONSTANT": (
            "(log(2 pi) - 1) / 2",
            split((mp.log(2 * mp.pi) - 1) / 2, digits, digits),
        ),
    }


def wrapped(text, hanging=4):
    return textwrap.fill(text, 100, initial_indent=" " * 4, subsequent_indent=" " * hanging)


def tables(constants_for, fits_for):
    """The text of each table, by its name. Both functions take the width of a float."""
    found = {}
    for bits, digits in DIGITS.items():
        entries = constants_for(bits)
        for name, fit in fits_for(bits).items():
            numerator, denominator = shortest_fit(fit, digits)
            if fit.is_rational:
                entries[f"{name}_ABOVE"] = f"the numerator of {fit.meaning}", numerator
                entries[f"{name}_BELOW"] = "its denominator", denominator
            else:
                entries[name] = fit.meaning, numerator
        for name, (meaning, numbers) in entries.items():
            lines = found.setdefault(name, [f"# {meaning}", f"{name} = {{"])
            lines += [wrapped(f"{bits}: {tuple(numbers)},", hanging=9)]
    return {name: "\n".join([*lines, "}"]) for name, lines in found.items()}


def main():
    sections = tables(
        constants, lambda bits: fits(bits) | (float32_fits() if bits == 32 else float64_fits())
    )
    with mp.workprec(1400):
        words = [f"0x{int(mp.ldexp(2 / mp.pi, 64 * i)) % 2**64:016X}" for i in range(20)]
    table = f"# 2 / pi, in base 2**64\nTWO_OVER_PI_WORDS = (\n{wrapped(', '.join(words) + ',')}\n)"
    write("_mathlib", [*sections.values(), table])
    write("_frontend/library/random", [sections[name] for name in FOR_RANDOM])


def write(folder, sections, script="fit_polynomials"):
    heading = (
        f'"""Written by scripts/{script}.py. Tables are keyed by the width of the float.\n\n'
        'A constant is the sum of its parts. A polynomial starts with its constant term.\n"""'
    )
    text = "\n\n".join([heading, "# fmt: off", *sections]) + "\n"
    (PACKAGE / folder / "coefficients.py").write_text(text)


if __name__ == "__main__":
    main()
