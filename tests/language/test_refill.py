"""Wherever the main loop sits, it is refilled, and the results stay the same."""

import numpy as np
import pytest

import shoal
from tests.support import assert_identical, interpreted

# Lanes finish at very different times, and some never enter the loop.
COUNTS = np.random.default_rng(0).permutation(np.r_[np.arange(300) % 23, 400, 900, -1])
STARTS = np.linspace(0.1, 0.9, len(COUNTS))


def logistic(x, n):
    passes = 0
    while passes < n:
        x = 3.9 * x * (1 - x)
        passes += 1
        if x > 0.974:
            return -x
    return x


def over_a_range(x, n):
    i = -1
    for i in range(n):
        x = 3.9 * x * (1 - x) + 1e-9 * i
    return x, i


def over_a_grid(x, n):
    for t in np.arange(0.0, n / 4, 0.3):
        x = 0.5 * x + t
    return x


def in_a_helper(x, n):
    return logistic(x * 0.5, n) + x


def in_a_branch(x, n):
    if n % 3 == 0:
        x = -x
    elif x > 0.2:
        for _ in range(n):
            x = 3.9 * x * (1 - x)
    return x


def in_a_loop_over_save_times(x, n):
    t, saved = 0.0, 0.0
    for save in range(1, n % 7):
        while t < save:
            x = 3.9 * x * (1 - x)
            t += min(0.02 + x * x, save - t)
        saved = 0.5 * saved + x
    return saved, t


def in_a_loop_of_constant_length(x, n):
    for _ in range(20):
        x = abs(logistic(x, n))
    return x


def three_deep(x, n):
    for i in range(n % 4):
        for j in range(n % 5):
            x = abs(logistic(x, n % 11 + i - j))
            if x < 0.1:
                break
    return x


FUNCTIONS = [
    over_a_range,
    over_a_grid,
    in_a_helper,
    in_a_branch,
    in_a_loop_over_save_times,
    in_a_loop_of_constant_length,
    three_deep,
]


def outcome(function, *args, **options):
    r = shoal.kernel(function, **options).run(*args)
    return r.value, r.status, r.steps


@pytest.mark.parametrize("function", FUNCTIONS)
def test_the_default_schedule_refills_the_innermost_loop(function):
    def source(schedule):
        return shoal.kernel(function, schedule=schedule).source(STARTS, COUNTS, target="ir")

    assert source("auto") == source("refill") != source("static")
    assert source("refill").count("loop") == 1


@pytest.mark.parametrize("function", FUNCTIONS)
def test_refill_gives_pythons_results(device, function):
    kernel = shoal.kernel(function, device=device, math="exact", schedule="refill")
    assert_identical(kernel(STARTS, COUNTS), interpreted(kernel, STARTS, COUNTS))


@pytest.mark.parametrize("function", FUNCTIONS)
def test_the_schedules_agree_on_samples_that_run_out_of_steps(device, function):
    static, refill = (
        outcome(function, STARTS, COUNTS, device=device, max_steps=15, schedule=schedule)
        for schedule in ("static", "refill")
    )
    assert set(static[1].tolist()) == {shoal.Status.DONE, shoal.Status.MAX_STEPS}
    assert_identical(refill, static)


def test_each_save_time_reaches_its_own_row(device):
    def f(x, times: shoal.Table, saved: shoal.Row):
        t = 0.0
        for i, save in enumerate(times):
            while t < save:
                x = 3.9 * x * (1 - x)
                t += 0.02 + x * x
            saved[i] = x

    times = np.array([0.0, 0.5, 0.5, 4.0, 9.0])
    actual, expected = np.zeros((2, len(STARTS), len(times)))
    shoal.kernel(f, device=device, math="exact", schedule="refill")(STARTS, times, actual)
    for x, row in zip(STARTS, expected, strict=True):
        f(x, times, row)
    assert_identical(actual, expected)


@pytest.mark.parametrize("schedule", ["static", "refill"])
def test_a_short_counted_loop_may_branch(device, schedule):
    """A GPU emits its body twice, unrolled and not, and the branch's result in each."""

    def f(x, n):
        for i in range(n):
            if i % 3:
                x = (x + 1) / (x + 2) - x / 3
        return x

    kernel = shoal.kernel(f, device=device, math="exact", schedule=schedule)
    assert_identical(kernel(STARTS, COUNTS), interpreted(kernel, STARTS, COUNTS))


@pytest.mark.parametrize("schedule", ["static", "refill"])
def test_a_counter_that_is_tested_after_each_pass_keeps_to_max_steps(device, schedule):
    def f(i, bound):
        goes_on = True
        while goes_on:
            i += 1
            goes_on = i < bound
        return i

    least, most = -(2**63), 2**63 - 1
    first, bound = [0, 0, 7, most - 1, most, most], [5, 6, 0, 0, least + 3, least + 99]
    value, status, steps = outcome(f, first, bound, device=device, schedule=schedule, max_steps=5)
    assert value.tolist() == [5, 0, 8, most, least + 3, 0]
    assert (status == shoal.Status.MAX_STEPS).tolist() == [False, True, False, False, False, True]
    assert steps.tolist() == [5, 5, 1, 1, 4, 5]


LENGTHS = {
    "spread": lambda rng, n: np.rint(300 ** rng.random(n)) - 2,
    "rising": lambda rng, n: np.arange(n) * 90 // n,
    "equal": lambda rng, n: np.full(n, 13),
    "outliers": lambda rng, n: np.where(rng.random(n) < 1e-4, 20_000, 3),
}


@shoal.kernel
def count_up(first, last, visits: shoal.Accumulator):
    visits[shoal.sample_index()] += 1
    total = 0
    for i in range(first, last):
        total += i
    return total


@pytest.mark.parametrize("lengths", LENGTHS)
@pytest.mark.parametrize("n", [33, 9_001, 70_003, 2_100_005])
def test_loops_of_known_length_run_every_sample_once(device, lengths, n):
    """A GPU sorts such samples once it has more than one for each thread."""
    rng = np.random.default_rng(n)
    first, passes = rng.integers(-9, 9, n), LENGTHS[lengths](rng, n).astype(int)
    for limit in (None, 50):
        visits, made = np.zeros(n, np.int32), np.clip(passes, 0, limit)
        run = count_up.options(device=device, max_steps=limit).run(first, first + passes, visits)
        totals = np.where(passes > made, 0, made * first + made * (made - 1) // 2)
        assert_identical((run.value, run.steps, visits), (totals, made, np.ones(n)))
