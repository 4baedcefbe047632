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
    assert "lookup" in kernel.options(device="cpu").source(x)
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

    assert_as_python(roots, device, X)
    kernel = shoal.kernel(against_a_count_at_run_time, device=device, math="exact")
    fixed = shoal.kernel(lambda x: against_a_count_at_run_time(x, 70), device=device, math="exact")
    assert_identical(fixed(X), kernel(X, 70))


def test_a_variable_that_rounding_could_lead_astray_is_not_followed(device):
    def chaotic(x):
        z, miss = 0.3, 0.0
        for _ in range(200):
            miss += abs(math.exp(z) - math.exp(z + 0 * x))
            z = 3.9 * z - 3.9 * z * z
        return miss

    assert not shoal.kernel(chaotic, device=device)(X).any()


def test_a_table_takes_the_kernels_side_of_a_threshold(device):
    def agrees(x):
        miss = 0.0
        for k in range(100):
            weight, own = 0.0, 0.0
            if 0.1 * k - 0.3 * 3 > 0.1 * (k - 9):
                weight, own = math.exp(0.0 * k), x / x
            miss += abs(weight - own)
        return miss

    assert np.allclose(shoal.kernel(agrees, device=device)(X), 0)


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
