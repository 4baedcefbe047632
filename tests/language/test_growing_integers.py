"""Python's integers beyond 64 bits: the true size as a float, or a failure, but no silent wrap."""

import math

import numpy as np
import pytest

import shoal
from tests.language.checks import FLOATS, assert_as_python, exact
from tests.support import interpreted


def taylor(x):
    total, factorial = 1.0, 1
    for k in range(1, 100):
        factorial *= k
        total += abs(x) ** k / factorial
    return total


def golden_ratio(x):
    a, b = 0, 1
    for _ in range(150):
        a, b = b, a + b
    return x * (b / a)


def constant_product(x):
    return x / math.prod(range(1, 100))


def zeta(x):
    return x * sum(1 / (k**5 + 1) for k in range(1, 20_000))


def halvings(x):
    k, total = 0, 0.0
    while k < 70 + x:
        total += 1 / 2**k + 1 / (1 << k) + math.sqrt(3**k) / 2.0**k
        k += 1
    return total


@pytest.mark.parametrize("function", [taylor, golden_ratio, constant_product, zeta, halvings])
def test_large_integers_become_the_right_floats(device, function):
    kernel = exact(function, device)
    np.testing.assert_allclose(kernel(FLOATS), interpreted(kernel, FLOATS), rtol=1e-12)


def factorial(n):
    product = 1
    for k in range(1, n + 1):
        product *= k
    return product


def nested_factorial(n):
    product = 1
    for k in range(1, n + 1):
        for j in range(k):
            if j == k - 1:
                product = product * k
    return product


def library_factorial(n):
    return math.prod(range(1, n + 1))


@pytest.mark.parametrize("function", [factorial, nested_factorial, library_factorial])
@pytest.mark.parametrize("schedule", ["static", "refill"])
def test_a_running_product_fails_where_it_would_wrap(device, function, schedule):
    kernel = exact(function, device, schedule=schedule)
    assert kernel(np.arange(21)).tolist() == [math.factorial(n) for n in range(21)]
    with pytest.raises(OverflowError, match="Start it as a float") as caught:
        kernel(np.arange(70))
    assert (caught.value.index, caught.value.count) == (21, 49)


def test_the_limit_is_exactly_that_of_int64(device):
    def power(n):
        p = 1
        for _ in range(n):
            p *= -2
        return p

    result = exact(power, device).run([62, 63, 64])
    assert result.value.tolist() == [2**62, -(2**63), 0]
    assert result.status.tolist() == [shoal.Status.DONE, shoal.Status.DONE, shoal.Status.FAILED]


def test_masked_and_typed_integers_still_wrap(device):
    def hashes(n):
        masked, typed = 1, np.int64(1)
        for k in range(n):
            masked = (masked * 6364136223846793005 + k) & (2**62 - 1)
            typed = typed * 6364136223846793005 + k
        return masked, typed, masked / 2**62

    assert_as_python(hashes, device, np.arange(40))
