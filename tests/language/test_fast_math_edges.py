"""Default math gives Python's result where one ulp would decide something."""

import math

import numpy as np
import pytest

import shoal
from tests.support import assert_identical, interpreted

A, B = np.random.default_rng(0).uniform(0.1, 9, (2, 500))


@pytest.mark.parametrize("digits", [-1, 1, 2, 5])
def test_round_gives_the_decimal(device, digits):
    kernel = shoal.kernel(lambda x: (round(x, digits), np.round(x, digits)), device=device)
    x = np.arange(-3000, 3000) * (1 / 1000 if digits > 0 else 0.5)
    assert_identical(kernel(x), ([round(v, digits) for v in x.tolist()], np.round(x, digits)))


def cancelling(a, b, c, d):
    """For c == a and d == b."""
    u, v = np.array([a, b, a]), np.array([c, d, c])
    moment = 0.0
    for _ in range(100):
        moment += a * d - b * c
        a, c = a + 0.01, c + 0.01
    return (
        a * a - c * c,
        a * b - d * c,
        0.1 * a - 0.1 * c,
        a**3 - c**3,
        (2 * b) ** 2 - 4 * b * d,
        a * -d + b * c,
        (complex(a, b) * complex(c, -d)).imag,
        (complex(a, a) * complex(c, c)).real,
        np.abs(np.cross(u, v)).sum(),
        moment,
    )


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_equal_products_cancel(device, dtype):
    a, b = A.astype(dtype), B.astype(dtype)
    results = shoal.kernel(cancelling, device=device)(a, b, a.copy(), b.copy())
    assert [np.count_nonzero(each) for each in results] == [0] * len(results)


def test_a_function_is_not_pushed_off_its_domain(device):
    def f(a, square, zero):
        cosine = a / math.sqrt(a * a + zero)
        return math.sqrt(square - a * a), math.acos(cosine), math.sqrt(1 - cosine * cosine)

    assert not np.any(shoal.kernel(f, device=device)(A, A * A, 0.0))


def test_a_quotient_that_decides_something_is_pythons(device):
    def f(x, whole):
        return x / 49 >= whole, x / 49 == whole, x / 49 % 1, x / 49 // 1, (np.floor(x) + 1) / 10

    whole, kernel = np.arange(1.0, 200), shoal.kernel(f, device=device)
    assert_identical(kernel(49 * whole, whole), interpreted(kernel, 49 * whole, whole))
    assert shoal.kernel(lambda x, y: x / 49 >= y, device=device)(49 * whole, whole).all()


def test_a_sum_that_decides_something_is_pythons(device):
    def f(a, b, total):
        return a * b + 1 == total, math.floor(a * a - a * a), int(a * 10 - total + total)

    kernel = shoal.kernel(f, device=device)
    assert_identical(kernel(A, B, A * B + 1), interpreted(kernel, A, B, A * B + 1))


def test_a_quotient_that_leaves_a_loop_for_an_int_is_pythons(device):
    def f(x, n):
        for _ in range(n):
            x /= 49
        return int(x)

    whole = np.arange(1, 200)
    assert_identical(shoal.kernel(f, device=device)(whole * 49.0**2, 2), whole)


def test_a_rounding_error_can_be_found(device):
    def f(a, b):
        spread = a * (2**27 + 1)
        return spread - (spread - a), math.fsum([a * b, a, -(a * b)])

    kernel = shoal.kernel(f, device=device)
    assert_identical(kernel(A, B), interpreted(kernel, A, B))


def test_a_long_sum_that_is_tested_stays_mostly_fused():
    def f(a: shoal.Vec[60], b: shoal.Vec[60]):
        total = a @ b
        return 1 / total if total != 0 else 0.0

    assert shoal.kernel(f).source(np.ones((2, 60)), np.ones((2, 60))).count("fma") > 45


def test_a_recurrence_is_still_fused():
    def spring(x, v, k, c, n):
        for _ in range(n):
            x, v = x + 0.01 * v, v + 0.01 * (-k * x - c * v)
        return x

    assert shoal.kernel(spring).source(A, B, A, B, 9).count("fma") == 3


def test_what_one_variable_gains_the_other_loses(device):
    @shoal.kernel(device=device)
    def exchanged(a, b, passes):
        gained = lost = 0.0
        for _ in range(passes):
            forth, back = 0.04 * a, 1.3 * b
            gained, lost = gained + (forth - back), lost + (back - forth)
        return gained + lost

    assert not exchanged(*np.random.default_rng(0).random((2, 1000)), 3).any()
