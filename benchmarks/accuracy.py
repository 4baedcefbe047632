"""Measures each function's worst error against mpmath: `python -m benchmarks.accuracy`."""

import argparse
import math
import sys
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import mpmath as mp
import numpy as np

import shoal

DTYPES = (np.float64, np.float32)
# lgamma's zeros below -2 are too many to treat singly, so there an ulp is never less than this's.
LGAMMA_FLOOR = 2.0**-6


class Draws:
    """Seeded arguments of one type. Each method gives `count` of them."""

    def __init__(self, dtype, count, seed=0):
        self.dtype, self.count, self.rng = dtype, count, np.random.default_rng(seed)
        info = np.finfo(dtype)
        self.least, self.greatest = float(info.smallest_subnormal), float(info.max)
        self.least_normal, self.epsilon = float(info.smallest_normal), float(info.eps)

    def even(self, low, high):
        return self.rng.uniform(low, high, self.count).astype(self.dtype)

    def sizes(self, low=None, high=None):
        """Every positive float between the bounds is as likely as any other."""
        bounds = np.array([low or self.least, high or self.greatest], self.dtype)
        low, high = bounds.view(f"u{bounds.itemsize}")
        return self.rng.integers(low, high, self.count, low.dtype, endpoint=True).view(self.dtype)

    def signed(self, low=None, high=None):
        return np.copysign(self.sizes(low, high), self.even(-1, 1))

    def near(self, points):
        """At every relative distance from the points, down to their last digit."""
        centres = self.rng.choice(points, self.count)
        return (centres + centres * self.signed(self.epsilon / 4, 0.5)).astype(self.dtype)

    def logarithms(self, base=math.e):
        """Exponents whose powers run from below the subnormals to beyond overflow."""
        return self.even(math.log(self.least, base) - 2, math.log(self.greatest, base) + 1)


class Case(NamedTuple):
    """`ranges` gives a list of argument arrays, or of tuples of them."""

    compute: Callable
    exact: Callable
    ranges: Callable[[Draws], list]


def exponential(d, base=math.e):
    return [d.logarithms(base), d.signed(high=1000), d.even(-2, 2), d.even(-20, 20)]


def logarithmic(d):
    return [d.sizes(), d.sizes(high=d.least_normal), d.even(0.25, 4), d.near([1, 2**0.5, 0.5**0.5])]


def periodic(d):
    quarter_turns = np.rint(d.sizes(1, 2.0**42).astype(float)) * (math.pi / 2)
    return [d.signed(), d.even(-7, 7), d.signed(1, 2.0**42), quarter_turns.astype(d.dtype)]


def within_one(d):
    return [d.signed(high=1), d.even(-1, 1), np.clip(d.near([-1, -0.5, 0.5, 1]), -1, 1)]


def anywhere(d):
    return [d.signed(), d.even(-1, 1), d.even(-4, 4), d.signed(1e-9, 1e20)]


def error_function(d):
    return [d.signed(high=100), d.even(-1, 1), d.even(-6, 6), d.even(0.5, 28)]


def gamma_function(d):
    poles = -np.arange(1, 185)
    ranges = [d.signed(high=1e6), d.even(-22, 12), d.even(-190, 172), d.near(poles), d.near([1, 2])]
    return [x[(x > 0) | (x != np.floor(x))] for x in ranges]


def powers(d):
    bases = [x[x != 1] for x in (d.sizes(), d.even(0.5, 2), d.near([1]))]
    wide = [(x, (d.logarithms()[: x.size] / np.log(x)).astype(d.dtype)) for x in bases]
    return [*wide, (d.even(0, 10), d.even(-5, 5)), (d.even(-10, 0), np.rint(d.even(-30, 30)))]


def two_anywhere(d):
    x = d.signed(high=d.greatest / 4)
    comparable = x * np.copysign(d.even(1, 4), d.even(-1, 1))
    return [(d.signed(), d.signed()), (x, comparable), (d.even(-9, 9), d.even(-2, 2))]


def over_root(d):
    return [(d.signed(), d.sizes()), (d.even(-4, 4), d.even(0.25, 4))]


def over_cubed_root(d):
    """Where the divisor, as written, neither overflows nor loses digits."""
    x = d.sizes(d.least_normal ** (2 / 3) * 1.01, d.greatest ** (2 / 3) / 1.01)
    return [(d.signed(), x), (d.even(-4, 4), d.even(0.25, 4))]


def exact_remainder(to_whole):
    def remainder(x, y):
        x, y = Fraction(float(x)), Fraction(float(y))
        return mp.mpf(float(x - to_whole(x / y) * y))

    return remainder


def constant_power(exponent):
    ratio = Fraction(exponent)  # a float that differs between closures would be lifted
    return Case(lambda x: x ** float(ratio), lambda x: x**exponent, logarithmic)


FUNCTIONS = {
    "exp": Case(math.exp, mp.exp, exponential),
    "exp2": Case(math.exp2, lambda x: 2**x, lambda d: exponential(d, 2)),
    "expm1": Case(math.expm1, mp.expm1, exponential),
    "log": Case(math.log, mp.log, logarithmic),
    "log2": Case(math.log2, lambda x: mp.log(x, 2), logarithmic),
    "log10": Case(math.log10, mp.log10, logarithmic),
    "log1p": Case(math.log1p, mp.log1p, lambda d: [d.sizes(), d.even(0, 4), *within_one(d)]),
    "pow": Case(math.pow, mp.power, powers),
    "cbrt": Case(math.cbrt, lambda x: mp.sign(x) * mp.cbrt(abs(x)), anywhere),
    "hypot": Case(math.hypot, mp.hypot, two_anywhere),
    "sin": Case(math.sin, mp.sin, periodic),
    "cos": Case(math.cos, mp.cos, periodic),
    "tan": Case(math.tan, mp.tan, periodic),
    "asin": Case(math.asin, mp.asin, within_one),
    "acos": Case(math.acos, mp.acos, within_one),
    "atan": Case(math.atan, mp.atan, anywhere),
    "atan2": Case(math.atan2, mp.atan2, two_anywhere),
    "sinh": Case(math.sinh, mp.sinh, exponential),
    "cosh": Case(math.cosh, mp.cosh, exponential),
    "tanh": Case(math.tanh, mp.tanh, exponential),
    "asinh": Case(math.asinh, mp.asinh, anywhere),
    "acosh": Case(math.acosh, mp.acosh, lambda d: [1 + abs(x) for x in anywhere(d)]),
    "atanh": Case(math.atanh, mp.atanh, within_one),
    "erf": Case(math.erf, mp.erf, error_function),
    "erfc": Case(math.erfc, mp.erfc, error_function),
    "gamma": Case(math.gamma, mp.gamma, gamma_function),
    "lgamma": Case(
        math.lgamma, lambda x: mp.log(abs(mp.gamma(x))), lambda d: [d.sizes(), *gamma_function(d)]
    ),
    "fmod": Case(math.fmod, exact_remainder(math.trunc), two_anywhere),
    "remainder": Case(math.remainder, exact_remainder(round), two_anywhere),
}
# What math="fast" replaces.
SEQUENCES = {
    "a / x": Case(lambda a, x: a / x, lambda a, x: a / x, two_anywhere),
    "x / 3": Case(lambda x: x / 3, lambda x: x / 3, anywhere),
    "sqrt(x)": Case(math.sqrt, mp.sqrt, logarithmic),
    "a / sqrt(x)": Case(lambda a, x: a / math.sqrt(x), lambda a, x: a / mp.sqrt(x), over_root),
    "a / (x * sqrt(x))": Case(
        lambda a, x: a / (x * math.sqrt(x)), lambda a, x: a / x**1.5, over_cubed_root
    ),
    "a / sqrt(x)**3": Case(
        lambda a, x: a / math.sqrt(x) ** 3, lambda a, x: a / x**1.5, over_cubed_root
    ),
    **{
        f"x**{exponent}": constant_power(exponent)
        for exponent in (3, 4, 5, 6, 31, -1, -2, 1.5, -1.5, 0.5, -0.5, 0.25, -0.25, 0.125, -0.125)
    },
}
# A sine takes another path where the cosine is wanted too.
SEQUENCES |= {
    "sin(x), with cos(x)": Case(lambda x: math.sin(x) + 0 * math.cos(x), mp.sin, periodic),
    "cos(x), with sin(x)": Case(lambda x: math.cos(x) + 0 * math.sin(x), mp.cos, periodic),
}
CASES = FUNCTIONS | SEQUENCES


class Approximation(NamedTuple):
    """A row of `CASES` under math="approximate". On `ranges`, its error is at most `bound` times
    the size of the result, or times `floor` if that is more."""

    row: str
    ranges: Callable[[Draws], list]
    bound: float
    floor: float = 0.0


def up_to(limit):
    return lambda d: [d.even(-limit, limit), d.signed(1e-30, limit)]


def positive(d):
    return [d.sizes(1e-30, 1e30), d.even(0.25, 4), d.near([1, 2])]


def two_within(limit):
    return lambda d: [
        (d.signed(1 / limit, limit), d.signed(1 / limit, limit)),
        (d.even(-4, 4), d.even(-4, 4)),
    ]


def moderate_powers(d):
    return [(d.sizes(1e-3, 1e3), d.even(-4, 4)), (d.even(-9, -0.1), np.rint(d.even(-4, 4)))]


APPROXIMATIONS = {
    "a / x": Approximation("a / x", two_within(1e18), 3e-7),
    "sqrt(x)": Approximation("sqrt(x)", positive, 3e-7),
    "x**-0.5": Approximation("x**-0.5", positive, 3e-7),
    "x**-1.5": Approximation("x**-1.5", lambda d: [d.sizes(1e-20, 1e20)], 1e-6),
    "hypot": Approximation("hypot", two_within(1e18), 3e-7),
    "cbrt": Approximation("cbrt", up_to(1e30), 5e-6),
    "exp2": Approximation("exp2", up_to(126), 5e-7),
    "exp to 10": Approximation("exp", up_to(10), 1e-6),
    "exp to 87": Approximation("exp", up_to(87), 5e-6),
    **{name: Approximation(name, positive, 1e-6, 1.0) for name in ("log", "log2", "log10")},
    "pow": Approximation("pow", moderate_powers, 1e-5),
    **{
        f"{name} to {limit}": Approximation(name, up_to(limit), bound, 1.0)
        for name in ("sin", "cos")
        for limit, bound in ((4, 2e-6), (1000, 2e-4))
    },
    "tan": Approximation("tan", up_to(1.4), 5e-6, 1.0),
    **{name: Approximation(name, up_to(1), 2e-6) for name in ("asin", "acos")},
    "atan": Approximation("atan", lambda d: [*up_to(4)(d), *positive(d)], 2e-6),
    "atan2": Approximation("atan2", two_within(1e18), 2e-6),
    **{name: Approximation(name, up_to(10), 2e-6) for name in ("sinh", "cosh")},
    "tanh": Approximation("tanh", up_to(20), 5e-4),
    "erfc": Approximation("erfc", up_to(9), 2e-5),
    "lgamma": Approximation("lgamma", positive, 5e-6, 1.0),
}


@shoal.kernel
def apply(function: shoal.Static, x):
    return function(x)


@shoal.kernel
def apply_to_two(function: shoal.Static, x, y):
    return function(x, y)


def evaluate(function, *arguments, **options):
    """A function of one or two numbers, compiled, on arrays."""
    kernel = apply if len(arguments) == 1 else apply_to_two
    return kernel.options(**options)(function, *arguments)


def ulps(result, exact, info, floor=0.0):
    """The distance from the exact value, in units of its last place in a format.

    Infinity stands for the first power of two beyond the format's range, and all above it.
    """
    if math.isnan(result):
        return math.inf
    limit = mp.ldexp(1, info.maxexp)
    result, exact = (max(-limit, min(limit, x)) for x in (mp.mpf(result), exact))
    size = min(max(abs(exact), floor, float(info.smallest_normal)), float(info.max))
    return float(mp.ldexp(abs(result - exact), info.nmant + 1 - mp.frexp(size)[1]))


def worst_error(name, dtype, device, count):
    """The greatest error in ulps over `count` draws from each range, and the arguments it is at."""
    case, info = CASES[name], np.finfo(dtype)
    ranges = [np.atleast_2d(each) for each in case.ranges(Draws(dtype, count))]
    arguments = np.concatenate(ranges, axis=1)
    results = evaluate(case.compute, *arguments, device=device, math="fast")
    assert results.dtype == dtype
    errors = []
    with mp.workprec(160):
        for result, at in zip(results.tolist(), arguments.T.tolist(), strict=True):
            floor = LGAMMA_FLOOR if name == "lgamma" and info.bits == 64 and at[0] < 0 else 0.0
            errors.append((ulps(result, case.exact(*map(mp.mpf, at)), info, floor), at))
    return max(errors)


def worst_approximation(name, device, count):
    """The greatest error of a row of `APPROXIMATIONS`, and the arguments it is at."""
    row, ranges, _, floor = APPROXIMATIONS[name]
    arguments = np.hstack([np.atleast_2d(each) for each in ranges(Draws(np.float32, count))])
    results = evaluate(CASES[row].compute, *arguments, device=device, math="approximate")
    assert results.dtype == np.float32
    errors = []
    for result, at in zip(results.tolist(), arguments.T.tolist(), strict=True):
        exact = float(CASES[row].exact(*map(mp.mpf, at)))
        error = abs(result - exact) / max(abs(exact), floor, sys.float_info.min)
        errors.append((error if error == error else math.inf, at))
    return max(errors)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="rows to measure")
    parser.add_argument("--approximate", action="store_true", help='measure math="approximate"')
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--count", type=int, default=1500, help="draws from each range")
    options = parser.parse_args()
    rows = APPROXIMATIONS if options.approximate else CASES
    if unknown := [name for name in options.names if name not in rows]:
        parser.error(f"there is no row {unknown[0]!r}; choose from {', '.join(rows)}")
    if options.approximate:
        print("| function | bound | found |\n|---|--:|--:|")
        for name in options.names or rows:
            error = worst_approximation(name, options.device, options.count)[0]
            print(f"| `{name}` | {APPROXIMATIONS[name].bound:.0e} | {error:.1e} |", flush=True)
        return
    print("| function | float64 | float32 |\n|---|--:|--:|")
    for name in options.names or rows:
        errors = [worst_error(name, dtype, options.device, options.count)[0] for dtype in DTYPES]
        print(f"| `{name}` | {errors[0]:.2f} | {errors[1]:.2f} |", flush=True)


if __name__ == "__main__":
    main()
