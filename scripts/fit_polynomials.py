"""Derives the constants of shoal's math routines: `python scripts/fit_polynomials.py`.

Each polynomial is the shortest whose minimax fit, by Remez's exchange, meets its tolerance.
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

    def erfc_exponent(t):
        a = 2 * (1 + t) / (1 - t)
        return mp.log(mp.erfc(a) * (1 + 2 * a)) + a * a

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
            "log((1 + 2 a) erfc(a)) + a**2, in (a - 2) / (a + 2)",
            erfc_exponent,
            (0.5 - 2) / (0.5 + 2),
            (erfc_vanishes - 2) / (erfc_vanishes + 2),
            lambda t: 1,
        ),
    } | (gamma_fits() if bits == 64 else {})


def gamma_fits():
    def near(zero):
        def ratio(d):
            return mp.loggamma(zero + d) / d

        return Fit(f"lgamma({zero} + d) / d", ratio, -0.125, 0.125, lambda d: 1 / abs(ratio(d)))

    def stirling(w):
        z = 1 / mp.sqrt(w)
        return z * (mp.loggamma(z) - (z - 0.5) * mp.log(z) + z - mp.log(2 * mp.pi) / 2)

    return {
        "LGAMMA_NEAR_1": near(1),
        "LGAMMA_NEAR_2": near(2),
        "SINC": Fit(
            "(sin(pi r) / (pi r) - 1) / r**2, in r**2",
            lambda z: (mp.sincpi(mp.sqrt(z)) - 1) / z,
            0,
            0.25,
            lambda z: z / mp.sincpi(mp.sqrt(z)),
        ),
        "STIRLING": Fit(
            "z times what Stirling's formula lacks of lgamma(z), in 1 / z**2",
            stirling,
            0,
            0.01,
            mp.sqrt,
            2**-10,
        ),
    }


def shortest_polynomial(fit, digits):
    middle, radius = mp.mpf(fit.low + fit.high) / 2, mp.mpf(fit.high - fit.low) / 2
    grid = [middle - radius * mp.cospi(mp.mpf(i + 0.5) / GRID) for i in range(GRID)]
    points = [(x, fit.function(x), fit.weight(x)) for x in grid]
    for terms in itertools.count(2):
        coefficients = remez(points, terms, fit.tolerance * 2.0**-digits)
        if coefficients:
            return [rounded(each, digits) for each in coefficients]


def remez(points, terms, tolerance):
    """The minimax coefficients on (x, y, weight) points, or None if they miss the tolerance."""
    chosen = [(2 * i + 1) * len(points) // (2 * terms + 2) for i in range(terms + 1)]
    while True:
        reference = [points[i] for i in chosen]
        rows = [
            [x**k for k in range(terms)] + [(-1) ** i / weight]
            for i, (x, _, weight) in enumerate(reference)
        ]
        *coefficients, level = mp.lu_solve(rows, [y for _, y, _ in reference])
        if abs(level) > tolerance:  # no polynomial does better on the reference
            return None
        errors = [(mp.polyval(coefficients[::-1], x) - y) * weight for x, y, weight in points]
        if max(map(abs, errors)) < 1.001 * abs(level):
            return coefficients
        chosen = alternating_peaks(errors, terms + 1)


def alternating_peaks(errors, count):
    runs = itertools.groupby(range(len(errors)), lambda i: errors[i] > 0)
    peaks = [max(run, key=lambda i: abs(errors[i])) for _, run in runs]
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def rounded(x, digits):
    with mp.workprec(digits):
        return float(+x)


def split(x, *digits):
    """Floats of so many digits each, whose sum is nearest to x."""
    parts = []
    for count in digits:
        parts.append(rounded(x - mp.fsum(parts), count))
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
        "TWELFTH": ("1 / 12", split(mp.mpf(1) / 12, digits, digits)),
        "HALF_PI": ("pi / 2", split(mp.pi / 2, digits, digits, digits)),
        "STIRLING_CONSTANT": (
            "(log(2 pi) - 1) / 2",
            split((mp.log(2 * mp.pi) - 1) / 2, digits, digits),
        ),
    }


def wrapped(text, hanging=4):
    return textwrap.fill(text, 100, initial_indent=" " * 4, subsequent_indent=" " * hanging)


def main():
    tables = {}
    for bits, digits in DIGITS.items():
        entries = constants(bits) | {
            name: (fit.meaning, shortest_polynomial(fit, digits))
            for name, fit in fits(bits).items()
        }
        for name, (meaning, numbers) in entries.items():
            lines = tables.setdefault(name, [f"# {meaning}", f"{name} = {{"])
            lines += [wrapped(f"{bits}: {tuple(numbers)},", hanging=9)]
    with mp.workprec(1400):
        words = [f"0x{int(mp.ldexp(2 / mp.pi, 64 * i)) % 2**64:016X}" for i in range(20)]
    table = f"# 2 / pi, in base 2**64\nTWO_OVER_PI_WORDS = (\n{wrapped(', '.join(words) + ',')}\n)"
    sections = {name: "\n".join([*lines, "}"]) for name, lines in tables.items()}
    write("_mathlib", [*sections.values(), table])
    write("_frontend/library/random", [sections[name] for name in FOR_RANDOM])


def write(folder, sections):
    heading = (
        '"""Written by scripts/fit_polynomials.py. Tables are keyed by the width of the float.\n\n'
        'A constant is the sum of its parts. A polynomial starts with its constant term.\n"""'
    )
    text = "\n\n".join([heading, "# fmt: off", *sections]) + "\n"
    (PACKAGE / folder / "coefficients.py").write_text(text)


if __name__ == "__main__":
    main()
