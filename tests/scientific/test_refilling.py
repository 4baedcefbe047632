"""A solver's loop is the one that a kernel is split around, and it takes no steps."""

import math

import numpy as np
import pytest
from scipy import integrate, optimize

import shoal
from tests.support import assert_identical

RATES = np.random.default_rng(0).uniform(0.1, 6, 500)


def root(p):
    return optimize.brentq(lambda x: x - 0.9 * math.sin(x) - p, 0, 7)


def minimum(p):
    return optimize.minimize_scalar(lambda x: math.exp(x) - p * x).x


def integral(p):
    return integrate.quad(lambda x: math.cos(p * p * x) / math.sqrt(x), 0, 3)[0]


def after_other_work(p):
    for _ in range(200):
        p = 0.999 * p + 0.001
    return optimize.newton(lambda x: x * x - p, 1.0) if p > 1 else 0.0


@pytest.mark.parametrize("function", [root, minimum, integral, after_other_work])
def test_the_loop_refills_by_default_with_the_same_results(device, function):
    kernel = shoal.kernel(function, device=device)
    assert kernel.source(RATES).partition("step:")[2].split()[:2] == ["solving", "loop"]
    outcome = kernel.run(RATES)
    assert not np.any(outcome.steps)
    assert_identical(outcome.value, kernel.options(schedule="static").run(RATES).value)
