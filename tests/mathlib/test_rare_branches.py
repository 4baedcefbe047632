"""A routine's rare branch gives the same result wherever its argument comes from."""

import math

import numpy as np
import pytest

import shoal
from tests.support import assert_identical


def routines(x):
    return (
        math.sin(x)
        + math.lgamma(x)
        + 1 / math.gamma(x)
        + math.log10(abs(x))
        + x % 3.0
        + math.pow(x, 2 + x - x)
    )


@shoal.kernel
def placed(x, n):
    total = routines(x)
    if n > 1:
        total += routines(2 * x)
    while n > 0:
        total += routines(3 * x) + routines(x * n)
        n -= 1
    return total


def test_a_gpu_has_one_copy_of_a_long_one(device):
    @shoal.kernel(device=device)
    def sines(x):
        return sum([math.sin(2.0**k * x) for k in tuple(range(8))])

    x = np.array([0.3, -1e11, 1e200])
    assert sines.source(x, target="cuda").count("__noinline__") == 1
    np.testing.assert_allclose(sines(x), sum(np.sin(2.0**k * x) for k in range(8)), atol=1e-14)


def test_in_a_reduction(device):
    x = shoal.asarray(np.array([1e22, -3.0, 0.5, -1e300]), device)
    found = shoal.reduce(lambda a, b: a if math.sin(a) > math.sin(b) else b, x, -math.pi / 2)
    assert found.item() == max(x.tolist(), key=math.sin)


@pytest.mark.parametrize("schedule", ["static", "refill"])
def test_a_shared_argument(device, schedule):
    kernel, n = placed.options(device=device, schedule=schedule), np.arange(70) % 4
    for x in (0.3, -2.3, 1e22, 1e-310):
        assert_identical(kernel(x, n), kernel(np.full(70, x), n))
