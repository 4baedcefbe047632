"""A routine's rare branch gives the same result wherever its argument comes from."""

import math

import numpy as np
import pytest

import shoal
from tests.support import assert_identical


def routines(x):
    return math.sin(x) + math.lgamma(x) + math.log10(abs(x)) + x % 3.0 + math.pow(x, 2 + x - x)


@shoal.kernel
def placed(x, n):
    total = routines(x)
    if n > 1:
        total += routines(2 * x)
    while n > 0:
        total += routines(3 * x) + routines(x * n)
        n -= 1
    return total


@pytest.mark.parametrize("schedule", ["static", "refill"])
def test_a_shared_argument(device, schedule):
    kernel, n = placed.options(device=device, schedule=schedule), np.arange(70) % 4
    for x in (0.3, -2.3, 1e22, 1e-310):
        assert_identical(kernel(x, n), kernel(np.full(70, x), n))
