"""Measures `scipy.special` in kernels against mpmath: `python -m benchmarks.special_accuracy`."""

import argparse
import functools
from collections.abc import Callable
from typing import NamedTuple

import mpmath as mp
import numpy as np
from scipy import special

import shoal
from benchmarks.accuracy import DTYPES, Draws, ulps


class Case(NamedTuple):
    """A row of the table. Its error is at most `bound` ulps of the result, or of `floor` if that
    is more. `ranges` gives a list of argument arrays, or of tuples of them."""

    compute: Callable
    exact: Callable
    ranges: Callable[[Draws], list]
    bound: float
    floor: Callable = lambda *_: 0


def inverse_erfc(q):
    if q > 1:
        return -inverse_erfc(2 - q)
    guess = mp.sqrt(-mp.log(q))
    return mp.erfinv(1 - q) if q > 0.1 else mp.findroot(lambda y: mp.log(mp.erfc(y) / q), guess)


def erfcx(x):
    return mp.hyperu(0.5, 0.5, x * x) / mp.sqrt(mp.pi) if x > 1e3 else mp.erfc(x) * mp.exp(x * x)


def log_ndtr(x):
    return mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x))


def by_quadrature(log_density, x, centre, width, is_upper):
    """A tail of a narrow peak, for which mpmath's own series take too long."""
    side = 1 if x > centre else -1
    reach = width / (1 + abs(x - centre) / width)
    at_x = log_density(x)
    ends = [0, 4 * reach, 16 * reach, min(64 * reach, 14 * width)]
    with mp.workprec(110):
        near = mp.quad(
            lambda s: mp.exp(log_density(x + side * s) - at_x), ends, method="gauss-legendre"
        )
    near *= mp.exp(at_x)
    return near if (side > 0) == is_upper else 1 - near


def gamma_tail(a, x, is_upper):
    if a < 1e4:
        return mp.gammainc(a, *((x, mp.inf) if is_upper else (0, x)), regularized=True)
    whole = mp.loggamma(a)
    return by_quadrature(lambda t: (a - 1) * mp.log(t) - t - whole, x, a, mp.sqrt(a), is_upper)


def beta_tail(a, b, x, is_upper):
    n, whole = a + b, mp.log(mp.beta(a, b))
    if min(a, b) >= 1e4:
        width = mp.sqrt(a * b / n**3)
        return by_quadrature(
            lambda t: (a - 1) * mp.log(t) + (b - 1) * mp.log1p(-t) - whole,
            x,
            a / n,
            width,
            is_upper,
        )
    if x > 0.5:
        a, b, x, is_upper = b, a, 1 - x, not is_upper
    with mp.workprec(400 if b * x < 150 else 1500):  # the upper tail is a difference
        lower = (
            x**a * (1 - x) ** b / (a * mp.beta(a, b)) * mp.hyp2f1(n, 1, a + 1, x, maxterms=10**5)
        )
        return 1 - lower if is_upper else lower


def root_of(tail, start):
    """The inverse of a tail, by secant steps from SciPy's."""

    def inverse(*arguments):
        *shapes, p = arguments
        x = mp.mpf(start(*map(float, arguments)))
        if not 0 < x < 1e300 or x == 1:
            return x
        a, b = (mp.log(tail(*shapes, each) / p) for each in (x, x * (1 - mp.mpf(1e-25))))
        return x - a * x * 1e-25 / (a - b)

    return inverse


def cast(d, *arrays):
    return tuple(x.astype(d.dtype) for x in arrays)


def probabilities(d):
    return [d.sizes(high=1), d.even(0, 1), d.sizes(1e-12, 1), np.minimum(d.near([0.5, 1]), 0.9999)]


def positive(d):
    return [d.sizes(d.least_normal), d.even(0, 3), d.even(0, 30), d.sizes(1e-3, 800)]


def real(d):
    return [np.copysign(x, d.even(-1, 1)) for x in positive(d)]


def small_gammas(d):
    a = d.sizes(1e-10, 100)
    return [
        (a, d.sizes(1e-10, 300)),
        (d.even(0, 3), d.even(0, 5)),
        (d.even(0, 100), d.even(0, 150)),
    ]


def large_gammas(d):
    return [
        cast(d, a, a + np.sqrt(a) * d.even(-9, 9)) for a in (d.sizes(100, 1e4), d.sizes(1e4, 1e8))
    ]


def around_mean(d, a, b, reach):
    odds = a / b * np.exp(np.sqrt(1 / a + 1 / b) * d.even(-reach, reach))
    return cast(d, a, b, odds / (1 + odds))


def small_betas(d):
    anywhere = d.sizes(1e-8, 100), d.sizes(1e-8, 100), d.even(0, 1)
    return [anywhere, around_mean(d, d.even(0.3, 100), d.even(0.3, 100), 5)]


def large_betas(d):
    few, many = d.sizes(0.1, 100), d.sizes(100, 1e8)
    alike = [(d.sizes(*span), d.sizes(*span), 8) for span in ((100, 1e3), (1e4, 1e8))]
    return [around_mean(d, *each) for each in (*alike, (few, many, 1), (many, few, 1))]


def levels(d):
    return np.concatenate([d.even(0, 1)[::2], d.sizes(1e-30, 1)[1::2]])


def orders(d):
    wide = [(d.even(-6, 6), d.sizes(1e-6, 500)), (np.rint(d.even(2, 30)), d.even(0, 40))]
    return [*wide, (d.even(0, 150), d.even(0, 200))]


def on_plane(function):
    return lambda x, y: function(x + 1j * y)


def plane(d):
    near_branch = cast(d, d.signed(1e-12, 1) - 1 / np.e, d.signed(1e-12, 1))
    return [
        (d.signed(1e-30, 1e30), d.signed(1e-30, 1e30)),
        (d.even(-4, 4), d.even(-4, 4)),
        near_branch,
    ]


def above_branch(d):
    return (d.sizes(1e-7, 0.36) - 1 / np.e).astype(d.dtype)


def envelope(v, x):
    """The height of the waves of J and Y."""
    return mp.sqrt(2 / (mp.pi * abs(x))) if abs(x) > abs(v) + 0.5 else 0


def bessel_cases(n):
    def scaled(function, sign):
        return lambda x: function(n, x) * mp.exp(sign * abs(x))

    def waves(x):
        return envelope(n, x)

    return {
        f"j{n}": Case(getattr(special, f"j{n}"), scaled(mp.besselj, 0), real, 8, waves),
        f"y{n}": Case(getattr(special, f"y{n}"), scaled(mp.bessely, 0), positive, 8, waves),
        f"i{n}": Case(getattr(special, f"i{n}"), scaled(mp.besseli, 0), real, 10),
        f"i{n}e": Case(getattr(special, f"i{n}e"), scaled(mp.besseli, -1), real, 10),
        f"k{n}": Case(getattr(special, f"k{n}"), scaled(mp.besselk, 0), positive, 8),
        f"k{n}e": Case(getattr(special, f"k{n}e"), scaled(mp.besselk, 1), positive, 8),
    }


def tail_cases(name, exact, small, large, shapes):
    found = {}
    for is_upper, full in ((False, name), (True, f"{name}c")):
        compute, inverse = getattr(special, full), getattr(special, f"{full}inv")

        def tail(*arguments, is_upper=is_upper):
            return exact(*arguments, is_upper)

        found[f"{full}, small shapes"] = Case(compute, tail, small, 1000)
        found[f"{full}, large shapes"] = Case(compute, tail, large, 500)
        found[f"{full}inv"] = Case(
            inverse,
            root_of(tail, inverse),
            lambda d: [(*(d.sizes(0.1, 1e3) for _ in range(shapes)), levels(d))],
            1000,
        )
    return found


def two(low, high):
    return lambda d: [(d.sizes(low, high), d.sizes(low, high)), (d.even(0, 30), d.even(0, 30))]


def parameters(d):
    return [d.even(-3, 1), 1 - d.sizes(1e-7, 1), -d.sizes(1, 1e30)]


def amplitudes(d):
    return [(d.even(-10, 10), m) for m in parameters(d)[:2]]


def degrees(d):
    return np.rint(d.even(0, 30))


def one(*_):
    return 1


CASES = {
    "ndtri": Case(special.ndtri, lambda p: -mp.sqrt(2) * inverse_erfc(2 * p), probabilities, 6),
    "erfinv": Case(special.erfinv, mp.erfinv, probabilities, 6),
    "erfcinv": Case(special.erfcinv, inverse_erfc, lambda d: [*probabilities(d), d.even(1, 2)], 6),
    "erfcx": Case(special.erfcx, erfcx, lambda d: [*positive(d), d.even(-27, 0)], 6),
    "log_ndtr": Case(
        special.log_ndtr,
        log_ndtr,
        lambda d: [d.signed(high=1e15), d.even(-3, 3), d.even(-40, 40)],
        8,
    ),
    "exprel": Case(special.exprel, lambda x: mp.expm1(x) / x, lambda d: [d.signed(high=80)], 4),
    "digamma": Case(
        special.digamma,
        mp.digamma,
        lambda d: [*positive(d), d.near([1.4616321449683622]), d.even(-30, 0)],
        10,
        lambda x: mp.log(2 - x) if x < 0 else 0,
    ),
    **bessel_cases(0),
    **bessel_cases(1),
    "jv": Case(special.jv, mp.besselj, orders, 300, envelope),
    "yv": Case(special.yv, mp.bessely, orders, 300, envelope),
    "iv": Case(special.iv, mp.besseli, orders, 100, lambda v, x: mp.besseli(abs(v), x)),
    "kv": Case(special.kv, mp.besselk, orders, 100),
    "lambertw(x)": Case(special.lambertw, mp.lambertw, lambda d: [*real(d), above_branch(d)], 30),
    "lambertw(x, -1)": Case(
        lambda x: special.lambertw(x, -1),
        lambda x: mp.lambertw(x, -1),
        lambda d: [*real(d), above_branch(d)],
        30,
    ),
    "lambertw(z)": Case(on_plane(special.lambertw), on_plane(mp.lambertw), plane, 30),
    **tail_cases("gammainc", gamma_tail, small_gammas, large_gammas, 1),
    **tail_cases("betainc", beta_tail, small_betas, large_betas, 2),
    "beta": Case(special.beta, mp.beta, two(1e-3, 100), 1000),
    "betaln": Case(
        special.betaln, lambda a, b: mp.log(abs(mp.beta(a, b))), two(1e-8, 1e8), 100, one
    ),
    "poch": Case(special.poch, mp.rf, two(1e-3, 50), 1000),
    "binom": Case(special.binom, mp.binomial, two(1e-3, 100), 1000),
    "rgamma": Case(special.rgamma, mp.rgamma, lambda d: [d.signed(high=170), d.even(-30, 30)], 5),
    "polygamma": Case(
        special.polygamma, mp.psi, lambda d: [(np.rint(d.even(1, 9)), d.sizes(1e-3, 1e4))], 30
    ),
    "zeta": Case(special.zeta, mp.zeta, lambda d: [d.even(-30, 60), d.even(-2, 3)], 100),
    "exp1": Case(special.exp1, mp.e1, positive, 30),
    "expi": Case(special.expi, mp.ei, real, 30, lambda x: float(0.2 < x < 0.6)),
    "expn": Case(special.expn, mp.expint, lambda d: [(degrees(d), d.sizes(1e-4, 300))], 30),
    "sici": Case(
        lambda x: complex(*special.sici(x)), lambda x: mp.mpc(mp.si(x), mp.ci(x)), positive, 10
    ),
    "fresnel": Case(
        lambda x: complex(*special.fresnel(x)),
        lambda x: mp.mpc(mp.fresnels(x), mp.fresnelc(x)),
        lambda d: [d.signed(1e-9, 1e9), d.even(-4, 4)],
        10,
    ),
    "airy": Case(
        lambda x: complex(*special.airy(x)[::2]),
        lambda x: mp.mpc(mp.airyai(x), mp.airybi(x)),
        lambda d: [d.signed(1e-12, 20), d.even(-20, 20)],
        300,
    ),
    "spherical_jn": Case(
        special.spherical_jn,
        lambda n, x: mp.sqrt(mp.pi / 2 / x) * mp.besselj(n + 0.5, x),
        lambda d: [(degrees(d), d.sizes(1e-3, 300))],
        40,
        lambda n, x: 1 / x if x > n + 1 else 0,
    ),
    "ellipk": Case(special.ellipk, mp.ellipk, parameters, 10),
    "ellipe": Case(special.ellipe, mp.ellipe, parameters, 60),
    "ellipkinc": Case(special.ellipkinc, mp.ellipf, amplitudes, 30),
    "ellipeinc": Case(special.ellipeinc, mp.ellipe, amplitudes, 100),
}


@shoal.kernel
def apply(function: shoal.Static, count: shoal.Static, x, y, z):
    return function(*(x, y, z)[:count])


def evaluate(function, *arguments, **options):
    """A function of up to three numbers, compiled, on arrays."""
    arguments = [*map(np.ascontiguousarray, arguments)]
    return apply.options(**options)(function, len(arguments), *(arguments * 3)[:3])


def worst_error(name, dtype, count, run):
    """The greatest error in ulps over `count` draws from each range, and the arguments it is at.

    `run` takes the arrays of arguments.
    """
    case, info = CASES[name], np.finfo(dtype)
    ranges = [np.atleast_2d(each) for each in case.ranges(Draws(dtype, count))]
    arguments = np.concatenate(ranges, axis=1)
    results = run(*arguments)
    assert results.real.dtype == dtype
    errors = []
    with mp.workprec(160):
        for result, at in zip(results.tolist(), arguments.T.tolist(), strict=True):
            exact = case.exact(*map(mp.mpf, at))
            floor = max(abs(exact), case.floor(*at))
            parts = (result.real, mp.re(exact)), (result.imag, mp.im(exact))
            errors.append((max(ulps(*part, info, floor) for part in parts), at))
    return max(errors)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="rows to measure")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--count", type=int, default=200, help="draws from each range")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in CASES]:
        parser.error(f"there is no row {unknown[0]!r}; choose from {'; '.join(CASES)}")
    print("| function | bound | float64 | float32 |\n|---|--:|--:|--:|")
    for name in options.names or CASES:
        run = functools.partial(evaluate, CASES[name].compute, device=options.device)
        errors = [worst_error(name, dtype, options.count, run)[0] for dtype in DTYPES]
        print(f"| `{name}` | {CASES[name].bound} | {errors[0]:.1f} | {errors[1]:.1f} |", flush=True)


if __name__ == "__main__":
    main()
