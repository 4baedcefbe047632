"""What depends on the pass alone is worked out at compile time, and changes no result."""

import math

import numpy as np
import pytest

import shoal
from tests.language.checks import assert_as_python
from tests.support import assert_identical, interpreted

X = np.linspace(0.1, 3.0, 37)


def spectrum(x):
    total, k = 0.0, 0.3
    for _ in range(40):
        total += math.exp(-1 / k) * math.cos(k * x - math.sqrt(k))
        k *= 1.1
    return total


def quadrature(x):
    total = 0.0
    for i in range(-50, 50):
        node = (i + 0.5) / 20
        total += math.erfc(node) / (x + node * node)
    return total


def series(x):
    total, power = 0.0, 1.0
    for k in range(1, 90):
        power *= x / 3.1
        total += power * math.log(k + 1.0)
        if power < 1e-3:
            break
    return total


def nested(x):
    for _ in range(int(3 * x)):
        for k in range(1, 70):
            if x > 1 / math.sqrt(k):
                x -= 0.01 * math.tanh(1 / k)
    return x


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("function", [spectrum, quadrature, series, nested])
def test_tables_hold_what_the_passes_would_compute(device, function, dtype):
    kernel, x = shoal.kernel(function, device=device), X.astype(dtype)
    assert "lookup" in kernel.options(device="cpu").source(X.astype("f4"))
    found = kernel.options(schedule="static")(x)
    assert_identical(kernel.options(schedule="refill")(x), found)
    tolerance = 1e-12 if dtype == "f8" else 1e-4
    assert np.allclose(found, interpreted(kernel, x.astype(float)), tolerance, tolerance)


def test_exact_math_keeps_its_bits(device):
    def roots(x):
        for k in range(1, 70):
            x = x * (math.sqrt(k) / 7) + 1 / k
        return x

    def against_a_count_at_run_time(x, n):
        for k in range(n):
            x += math.exp(k / 9)
        return x

    x = X.astype("f4")
    assert_as_python(roots, device, X)
    kernel = shoal.kernel(against_a_count_at_run_time, device=device, math="exact")
    fixed = shoal.kernel(lambda x: against_a_count_at_run_time(x, 70), device=device, math="exact")
    assert_identical(fixed(x), kernel(x, 70))


def test_a_variable_that_rounding_could_lead_astray_is_not_followed(device):
    def chaotic(x):
        z, miss = 0.3, 0.0
        for _ in range(200):
            miss += abs(math.sqrt(z) - math.sqrt(z + 0 * x))
            z = 3.9 * z - 3.9 * z * z
        return miss

    assert not shoal.kernel(chaotic, device=device)(X).any()


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_a_test_for_a_pole_sees_the_number_that_the_table_did(device, dtype):
    def sinc(x):
        total = 0.0
        for k in range(101):
            t = k * 0.1 - 5.0
            total += (math.sin(t) / t if t != 0 else 1.0) * x
        return total

    def ramp(x):
        miss = 0.0
        for k in range(100):
            t = k * 0.1 - 5.0
            miss += x * ((math.sqrt(abs(t)) > 0) != (5.0 - k * 0.1 != 0))
        return miss

    x = X.astype(dtype)
    assert np.allclose(shoal.kernel(sinc, device=device)(x), sinc(1.0) * X, 1e-5)
    assert not shoal.kernel(ramp, device=device)(x).any()


def test_poles_and_long_loops_are_left_to_the_kernel(device):
    def pole(x):
        for k in range(70):
            x = min(x, np.log(k * 1.0))
        return x

    def long(x):
        for k in range(1, 3000):
            x += math.sqrt(k)
        return x

    assert_identical(shoal.kernel(pole, device=device)(X), np.full(len(X), -np.inf))
    assert np.allclose(shoal.kernel(long, device=device)(X), X + np.sqrt(range(3000)).sum(), 1e-13)
