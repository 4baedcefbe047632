"""Loops whose lengths make groups of samples stay together, break up early, or break up late."""

import math

import numpy as np
import pytest

import shoal
from tests.support import assert_identical, interpreted

COUNT = 613
RNG = np.random.default_rng(0)
LENGTHS = {
    "equal": np.full(COUNT, 40),
    "none": np.zeros(COUNT, int),
    "few enter": 35 * (RNG.random(COUNT) < 0.05),
    "short": RNG.integers(2, 5, COUNT),
    "about a run of passes": RNG.integers(15, 19, COUNT),
    "long and alike": RNG.integers(100, 120, COUNT),
    "spread": (300 ** RNG.random(COUNT)).astype(int) - 1,
    "a few long": np.where(RNG.random(COUNT) < 0.03, 500, 1),
    "rising": np.arange(COUNT) // 3,
}


def counted(x, n):
    for j in range(-n, n):
        x = 0.5 * x + j % 7
    return x


def found_early(x, n):
    for j in range(200):
        x = 3.7 * x * (1 - x)
        if j >= n and x > 0.5:
            return j, x
    return -1, -x


def entered_by_some(x, n):
    is_odd = False
    if n > 3:
        for _ in range(100):
            x, is_odd = math.sqrt(x + 1), not is_odd
    return np.array([x, 2 * x, 3 * x]), is_odd


def between_loops(x, n):
    for _ in range(n % 3):
        x += 0.25
    while n > 0:
        x, n = 0.75 * x + 1, n - 1
    for _ in range(int(x)):
        x *= 0.5
    return x


def nested(x, n):
    for i in range(6):
        left = n // 4 + i
        while left > 0:
            x, left = 0.5 * x + left, left - 1 - i
    return x


def seldom_dear(x, n):
    found = 0
    for j in range(12):
        if (n + j) % 16 == 0 or n == 40:
            for k in (1, 2, 3, 4, 5, 6):
                x = math.sqrt(x + k) / (x + j + 1)
            left = n % 5
            while left > 0 and x < 9:
                x, left, found = x + 0.5, left - 1, found + 1
    return x, found


def dear(x, n):
    while n > 0:
        for k in (1, 2, 3, 4, 5, 6, 7, 8) * 6:
            x = math.sqrt(x + k) / (x + 1)
        n -= 9
    return x, n


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    "function", [counted, found_early, entered_by_some, between_loops, nested, seldom_dear, dear]
)
def test_no_schedule_changes_a_result(device, function, dtype):
    x = np.random.default_rng(1).uniform(0.1, 0.9, COUNT).astype(dtype)
    static, refill = (
        shoal.kernel(function, device=device, math="exact", schedule=schedule)
        for schedule in ("static", "refill")
    )
    for n in LENGTHS.values():
        expected = static(x, n)
        if dtype == "f8":
            assert_identical(expected, interpreted(static, x, n))
        assert_identical(refill(x, n), expected)
        assert_identical(refill(x[:3], n[:3]), static(x[:3], n[:3]))


@pytest.mark.parametrize("schedule", ["static", "refill"])
def test_a_table_read_by_the_index_of_a_sample_that_has_changed_lanes(device, schedule):
    @shoal.kernel(device=device, schedule=schedule)
    def pairs(n, table: shoal.Table):
        total, at = 0, 2 * shoal.sample_index()
        for j in range(n):
            if j % 2:
                total += table[at] - 3 * table[at + 1]
        return total + table[at + 1]

    n, table = LENGTHS["spread"], np.arange(2 * COUNT) ** 2
    assert_identical(pairs(n, table), n // 2 * (table[::2] - 3 * table[1::2]) + table[1::2])


@pytest.mark.parametrize("schedule", ["static", "refill"])
@pytest.mark.parametrize("fewest", [16, 17, 1024, 1025, 1026, 2049, 3000])
def test_passes_that_a_whole_group_is_sure_to_make(device, schedule, fewest):
    @shoal.kernel(device=device, schedule=schedule)
    def series(first, end):
        total, j = 0, first - 1
        for j in range(first, end):
            total += j
        return total, j

    rng = np.random.default_rng(fewest)
    first, n = rng.integers(-50, 50, COUNT), fewest + rng.integers(0, 3, COUNT)
    n[::7] = 0
    assert_identical(series(first, first + n), (n * first + n * (n - 1) // 2, first + n - 1))
