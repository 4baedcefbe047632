"""Every function is within 4 ulp of mpmath's value, over its whole range."""

import math

import mpmath as mp
import numpy as np
import pytest

from benchmarks.accuracy import CASES, DTYPES, evaluate, ulps, worst_error

pytestmark = pytest.mark.parametrize("dtype", DTYPES)


@pytest.mark.parametrize("name", CASES)
def test_error_is_within_four_ulp(device, name, dtype):
    error, arguments = worst_error(name, dtype, device, count=150)
    assert error <= (0 if name in ("fmod", "remainder") else 4), arguments


@pytest.mark.parametrize(
    "name", ["sin", "cos", "tan", "sin(x), with cos(x)", "cos(x), with sin(x)"]
)
def test_angles_closest_to_a_multiple_of_a_right_angle(device, name, dtype):
    info = np.finfo(dtype)
    with mp.workprec(1400):
        exponents = range(-info.nmant, info.maxexp - info.nmant)
        x = [math.ldexp(closest_significand(e, info.nmant + 1), e) for e in exponents]
    results = evaluate(CASES[name].compute, np.array(x, dtype), device=device)
    with mp.workprec(160):
        exact = map(CASES[name].exact, x)
        assert max(ulps(*pair, info) for pair in zip(results.tolist(), exact, strict=True)) <= 4


def closest_significand(exponent, digits):
    """The m below 2**digits for which m * 2**exponent is closest to a multiple of pi / 2."""
    rest, before, denominator = mp.frac(mp.ldexp(2 / mp.pi, exponent)), 0, 1
    while denominator < 2**digits:  # the convergents of a continued fraction
        whole, rest = int(1 / rest), mp.frac(1 / rest)
        before, denominator = denominator, whole * denominator + before
    return before


def test_the_measure_counts_ulps(dtype):
    info = np.finfo(dtype)
    epsilon, least = float(info.eps), float(info.smallest_subnormal)
    assert ulps(1 + 3 * epsilon, mp.mpf(1), info) == 3
    assert ulps(0.75 + epsilon, mp.mpf(0.75), info) == 2
    assert ulps(0.0, mp.mpf(5 * least), info) == 5
    assert ulps(math.inf, mp.mpf(float(info.max)), info) == 1
    assert ulps(math.inf, mp.mpf("1e400"), info) == 0
    assert ulps(math.nan, mp.mpf(1), info) == math.inf
