"""Derives the constants of `scipy.special` in kernels: `python scripts/fit_special.py`."""

import functools

import mpmath as mp
from fit_polynomials import DIGITS, Fit, rounded, split, tables, write

# Where the methods change. `_scientific/special` reads these from the tables.
LIMITS = {"CENTRE": 6.25, "WAVES": 2, "I_SERIES": 12, "K_SERIES": 1, "DIGAMMA_FIT": 10}
GAUSS_POINTS = 32
mp.mp.prec = 200


def relative(meaning, function, low, high, is_rational=False):
    return Fit(meaning, function, low, high, lambda x: 1 / abs(function(x)), 0.25, is_rational)


def absolute(meaning, function, high, is_rational=False):
    return Fit(meaning, function, 0, high, lambda x: 1, 0.2, is_rational)


@functools.cache
def erfinv_ratio(w):
    """erfinv(x) / x, where w = -log(1 - x**2)."""
    x = mp.sqrt(-mp.expm1(-w))
    return mp.findroot(lambda y: mp.log(mp.erfc(y) * (1 + x)) + w, 0.9 * mp.sqrt(w)) / x


def inverse_fits(bits):
    start, end = mp.sqrt(LIMITS["CENTRE"]), 10.2 if bits == 32 else 27.3
    return {
        "ERFINV": Fit(
            "(erfinv(x) / x - sqrt(pi) / 2) / w, in w = -log(1 - x**2)",
            lambda w: (erfinv_ratio(w) - mp.sqrt(mp.pi) / 2) / w,
            0,
            LIMITS["CENTRE"],
            lambda w: (w + 0.1) / erfinv_ratio(w),
            is_rational=True,
        ),
        "ERFINV_TAIL": Fit(
            "erfinv(x) / x - sqrt(w), in sqrt(w) - sqrt(CENTRE)",
            lambda r: erfinv_ratio((r + start) ** 2) - r - start,
            0,
            end - start,
            lambda r: 1 / (r + start),
            is_rational=True,
        ),
    }


def bessel_fits(n):
    """For the order n. The series of Y and K have a logarithm and a pole, which are taken out."""

    def of_square(function):
        return functools.cache(lambda z: function(mp.sqrt(z)) / mp.sqrt(z) ** n)

    @functools.cache
    def hankel(u):
        """P + i Q, in u = 1 / x**2."""
        x = 1 / mp.sqrt(u)
        return mp.hankel1(n, x) * mp.sqrt(mp.pi * x / 2) * mp.expj(mp.pi * (2 * n + 1) / 4 - x)

    def y_rest(x):
        return mp.bessely(n, x) - 2 / mp.pi * (mp.log(x) * mp.besselj(n, x) - n / x)

    def k_rest(x):
        return mp.besselk(n, x) + (-1) ** n * mp.log(x) * mp.besseli(n, x) - n / x

    @functools.cache
    def i_far(u):
        return mp.besseli(n, 1 / u) * mp.exp(-1 / u) / mp.sqrt(u)

    @functools.cache
    def k_far(u):
        return mp.besselk(n, 1 / u) * mp.exp(1 / u) / mp.sqrt(u)

    waves, grows, decays = (mp.mpf(LIMITS[name]) for name in ("WAVES", "I_SERIES", "K_SERIES"))
    over = " / x" * n
    j, i = of_square(lambda x: mp.besselj(n, x)), of_square(lambda x: mp.besseli(n, x))
    return {
        f"J{n}": relative(f"J{n}(x){over}, in x**2", j, 0, waves**2),
        f"Y{n}": absolute(
            f"the regular part of Y{n}(x){over}, in x**2", of_square(y_rest), waves**2
        ),
        f"P{n}": Fit(
            f"(Hankel's P{n}(x) - 1) x**2, in 1 / x**2",
            lambda u: (hankel(u).real - 1) / u,
            0,
            waves**-2,
            lambda u: u,
            is_rational=True,
        ),
        f"Q{n}": Fit(
            f"Hankel's Q{n}(x) x, in 1 / x**2",
            lambda u: hankel(u).imag / mp.sqrt(u),
            0,
            waves**-2,
            mp.sqrt,
            is_rational=True,
        ),
        f"I{n}": Fit(
            f"(I{n}(x){over} - {1 / 2**n}) / x**2, in x**2",
            lambda z: (i(z) - 0.5**n) / z,
            0,
            grows**2,
            lambda z: (z + 0.1) / i(z),
        ),
        f"I{n}_FAR": relative(f"I{n}(x) exp(-x) sqrt(x), in 1 / x", i_far, 0, 1 / grows),
        f"K{n}": Fit(
            f"the regular part of K{n}(x){over}, in x**2",
            of_square(k_rest),
            0,
            decays**2,
            lambda z: 2,
        ),
        f"K{n}_FAR": Fit(
            f"(K{n}(x) exp(x) sqrt(x) - sqrt(pi / 2)) x, in 1 / x",
            lambda u: (k_far(u) - mp.sqrt(mp.pi / 2)) / u,
            0,
            1 / decays,
            lambda u: u,
            is_rational=True,
        ),
    }


@functools.cache
def digamma_root():
    return mp.findroot(mp.digamma, 1.46)


def digamma_ratio(x):
    return x * mp.digamma(x) / (x - digamma_root())


OF_ANY_WIDTH = {
    **bessel_fits(0),
    **bessel_fits(1),
    "DIGAMMA": Fit(
        "(x digamma(x) / (x - DIGAMMA_ROOT) - 1 / DIGAMMA_ROOT) / x",
        lambda x: (digamma_ratio(x) - 1 / digamma_root()) / x,
        0,
        LIMITS["DIGAMMA_FIT"],
        lambda x: (x + 0.1) / digamma_ratio(x),
        is_rational=True,
    ),
}


def gauss_legendre():
    """The points and weights on [0, 1]."""
    n = GAUSS_POINTS
    guesses = [mp.cospi((k + 0.75) / (n + 0.5)) for k in range(n)]
    roots = [mp.findroot(lambda x: mp.legendre(n, x), (x, x - 1e-5)) for x in guesses]
    weights = [(1 - x * x) / (n * mp.legendre(n - 1, x)) ** 2 for x in roots]
    return [rounded((1 - x) / 2, 53) for x in roots], [rounded(w, 53) for w in weights]


def constants(bits):
    digits = DIGITS[bits]
    found = {"DIGAMMA_ROOT": ("the positive zero", split(digamma_root(), digits, digits))}
    if bits == 64:
        points, weights = gauss_legendre()
        found["INVERSE_E"] = "1 / e", split(1 / mp.e, digits, digits)
        found["GAUSS_POINTS"] = "Gauss and Legendre's rule on [0, 1]", points
        found["GAUSS_WEIGHTS"] = "its weights", weights
    return found


def main():
    sections = tables(constants, lambda bits: inverse_fits(bits) | OF_ANY_WIDTH)
    limits = [f"{name} = {float(limit)}" for name, limit in LIMITS.items()]
    heading = "\n".join(["# Where the methods change.", *limits])
    write("_scientific/special", [heading, *sections.values()], "fit_special")


if __name__ == "__main__":
    main()
