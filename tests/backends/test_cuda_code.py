"""What the GPU's code does with branches, sums, divisors and registers, at their limits."""

import math
import re

import numpy as np
import pytest

import shoal
from tests.support import assert_identical, interpreted


def body_of(function, *args, **options):
    source = shoal.kernel(function, **options).source(*args, target="cuda")
    return source[source.rindex('extern "C"') :]


def nested(x, table: shoal.Table):
    if x > 0.5:
        y = math.exp(x) + table[int(x * 10)]
        if y > 2.5:
            y = math.atan(y) + table[int(y)]
        x = math.cos(y)
    else:
        x = 2.0 * x
    return x


def test_an_if_is_one_branch_with_its_inner_ifs_and_checks(device):
    x, table = np.linspace(0, 0.99, 100), np.linspace(0, 1, 10)
    kernel = shoal.kernel(nested, device=device)
    assert np.allclose(kernel(x, table), interpreted(kernel, x, table), rtol=1e-14)
    assert_identical(kernel.run(x, table[:7]).status == shoal.Status.FAILED, x >= 0.7)
    branch = re.search(r"^( +)if \(v\d+\) \{$(.*?)^\1\}", body_of(nested, x, table), re.M | re.S)
    assert "exp(" in branch[2] and "atan(" in branch[2]


def test_the_special_cases_of_an_approximate_power_are_a_call(device):
    x, y = np.float32([2, -2, -2, 0, 1, 0.5]), np.float32([3, 3, 0.5, 0, np.inf, -2])
    power = shoal.kernel(lambda x, y: x**y, device=device, math="approximate")
    np.testing.assert_allclose(power(x, y), [8, -8, np.nan, 1, 1, 4], rtol=1e-5)
    assert "rare0(" in body_of(lambda x, y: x**y, x, y, math="approximate")


def test_only_a_kernel_that_must_spill_is_given_every_register():
    def ring(a, steps, size: shoal.Static):
        y = np.arange(size) * a
        for _ in range(steps):
            y = y + 0.01 * np.roll(y, 1) * np.roll(y, -2)
        return y.sum()

    assert "__launch_bounds__(128)" in body_of(ring, np.ones(3), 5, 8)
    assert "__launch_bounds__(128, 1)" in body_of(ring, np.ones(3), 5, 120)


@pytest.mark.parametrize("dtype", ["i8", "f8", "u4"])
@pytest.mark.parametrize("size", [3, 4096, 50_000])
def test_counts_carry_past_the_32_bits_of_a_cell(device, size, dtype):
    @shoal.kernel(device=device)
    def count(at, passes, counts: shoal.Accumulator):
        for _ in range(passes):
            counts[at] += 65_535
        return at

    at, counts = np.arange(200) % 2 * (size - 1), np.zeros(size, dtype)
    count(at, 70_000, counts)
    total = 100 * 70_000 * 65_535 % (2**32 if dtype == "u4" else 2**64)
    assert counts[0] == counts[-1] == total and not counts[1:-1].any()


def test_more_accumulators_and_rows_than_there_is_room_for(device):
    Sum = shoal.Accumulator

    @shoal.kernel(device=device)
    def moments(at, x, a: Sum, b: Sum, c: Sum, fixed: Sum, row: shoal.Row):
        a[at] += 1
        b[at] += x
        c[at] += x * x
        for j in tuple(range(20)):
            fixed[j] += j * x
        for j in range(len(row) // 12):
            for part in tuple(range(12)):
                row[part * (len(row) // 12) + j] = x + part
        return x

    rng = np.random.default_rng(0)
    at, x = rng.integers(0, 4096, 20_000), rng.integers(0, 9, 20_000) * 1.0
    sums, fixed, rows = [np.zeros(4096) for _ in range(3)], np.zeros(20), np.zeros((len(x), 108))
    moments(at, x, *sums, fixed, rows)
    assert_identical(tuple(sums), tuple(np.bincount(at, x**k, 4096) for k in range(3)))
    assert_identical(fixed, np.arange(20) * x.sum())
    assert_identical(rows, x[:, None] + np.arange(108) // 9)


@pytest.mark.parametrize("schedule", ["static", "refill"])
def test_a_kept_inverse_follows_its_divisor_from_sample_to_sample(device, schedule):
    @shoal.kernel(schedule=schedule)
    def divided(a, b):
        quotient = remainder = 0
        for j in range(1 + (a & 3)):
            quotient, remainder = quotient ^ (a >> j) // b, remainder ^ (a >> j) % b
        return quotient, remainder

    rng, n = np.random.default_rng(0), 600_000
    a, b = rng.integers(-(2**63), 2**63, (2, n)) >> rng.integers(0, 64, (2, n))
    b[b == 0] = 1
    wanted = np.zeros((2, n), np.int64)
    for j in range(4):
        wanted ^= np.where(j <= a & 3, np.divmod(a >> j, b), 0)
    assert_identical(divided.options(device=device)(a, b), tuple(wanted))


def test_small_quotients_of_large_numbers_are_exact(device):
    rng = np.random.default_rng(0)
    b = rng.integers(2**33, 2**44, 30_000)
    a = b * rng.integers(0, 2**19, len(b)) + rng.choice([0, 1, -1], len(b))

    @shoal.kernel(device=device)
    def both(a, b):
        return a // b, a % b

    assert_identical(both(a, b), np.divmod(a, b))


@pytest.mark.parametrize("long_share", [0.0, 0.001, 0.3])
@pytest.mark.parametrize("is_counted", [False, True])
def test_brief_samples_among_long_ones_are_each_run_once(device, is_counted, long_share):
    def counted(passes, visits: shoal.Accumulator):
        total = 0
        for j in range(passes):
            total += j
        visits[0] += 1
        return total

    def falling(passes, visits: shoal.Accumulator):
        total = 0
        while passes > 0:
            passes -= 1
            total += passes
        visits[0] += 1
        return total

    rng, n = np.random.default_rng(0), 1_000_003 if device == "cpu" else 30_000_003
    passes = np.where(rng.random(n) < long_share, 90, rng.integers(0, 4, n))
    visits, kernel = np.zeros(1, np.int64), shoal.kernel(counted if is_counted else falling)
    totals = kernel.options(device=device, schedule="refill")(passes, visits)
    assert np.array_equal(totals, passes * (passes - 1) // 2) and visits[0] == n
