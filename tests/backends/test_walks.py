"""Walks along rows that slide a GPU thread's windows in every way, against plain Python."""

import itertools
import math

import numpy as np
import pytest

import shoal
from tests.backends.test_rows import SCHEDULES, check


def backwards(k, row: shoal.Row):
    for j in range(len(row) - 1, k % 5 - 1, -1):
        row[j] = (j + k) % 50
    return k


def stencil(k, row: shoal.Row):
    for j in range(2, len(row) - 2):
        k += int(row[j + 2]) - 2 * int(row[j]) + j % 3 * int(row[j - 2])
    for j in range(len(row) - 2, 0, -1):
        k += int(row[j - 1]) * int(row[j + 1])
    return k


def there_and_back(k, row: shoal.Row):
    for j in range(1, len(row) - 1):
        row[j] = (row[j - 1] + row[j + 1]) % 50
    for j in range(len(row) - 2, -1, -1):
        row[j] = (row[j] + row[j + 1]) % 50
    return k


def components(k, row: shoal.Row):
    """Three parts of the row, filled in bursts, in either direction."""
    times = len(row) // 3
    at, step = (0, 1) if k % 2 else (times - 1, -1)
    for turn in range(k):
        due = (turn * k) % 7
        while due > 0 and 0 <= at < times:
            row[at], row[times + at], row[2 * times + at] = turn, due, k
            at, due = at + step, due - 1
    return at


def overwritten(k, row: shoal.Row):
    low, high = 0, len(row) - 1
    while low < len(row) - k % 4:
        row[low], row[high] = low % 50, k
        low, high = low + 1, high - 1
    row[k % len(row)] = 0
    return int(row[len(row) // 2])


def ring(k, row: shoal.Row):
    for j in range(5 * k):
        row[(j + k) % len(row)] = (row[(j + k) % len(row)] + j) % 50
    return k


def unrolled(k, row: shoal.Row):
    if len(row) > 20:
        for j in tuple(range(20)):
            row[j] = (row[j + 1] + k) % 50
    return k


WALKS = [backwards, stencil, there_and_back, components, overwritten, ring, unrolled]


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("dtype", ["f8", "i4"])
@pytest.mark.parametrize("function", WALKS)
def test_walks(device, function, dtype, schedule):
    kernel = shoal.kernel(function, schedule=schedule)
    for count, length in ((70, 2), (70, 12), (300, 47), (70, 160)):
        check(device, kernel, function, (count, length), dtype)


@pytest.mark.parametrize(
    ("function", "dtype"),
    [*itertools.product([components, there_and_back], ["i1", "f2", "f4"]), (components, "c16")],
)
def test_walks_over_elements_of_any_size(device, function, dtype):
    for length in (7, 101):
        check(device, shoal.kernel(function), function, (100, length), dtype)


def under_a_dear_branch(k, row: shoal.Row):
    for j in range(len(row)):
        if k * j > 200:
            row[j] = round(math.exp(j / 40)) + row[j].real
    return k


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("dtype", ["f8", "c8", "c16"])
def test_lanes_that_skip_a_branch_still_help_with_its_window(device, dtype, schedule):
    kernel = shoal.kernel(under_a_dear_branch, schedule=schedule)
    check(device, kernel, under_a_dear_branch, (100, 50), dtype)


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("dtype", ["f4", "c16"])
def test_a_row_that_is_used_whole(device, dtype, schedule):
    def whole(k, row: shoal.Row):
        row[:] = row[:] * 2 + k
        for _ in range(k % 3):
            k += 7
        row[3:] = row[:-3] + k
        return int(np.sum(row[:]).real)

    def squares(k, row: shoal.Row):
        return k + int(np.sum(row[1:] * row[:-1]).real)

    for function in (whole, squares):
        check(device, shoal.kernel(function, schedule=schedule), function, (100, 19), dtype)


def test_a_failed_sample_does_not_write_its_whole_row(device):
    @shoal.kernel(device=device)
    def halve(k, row: shoal.Row):
        assert k % 3
        row[:] = row[:] / 2

    k, rows = np.arange(100), np.ones((100, 20))
    halve.run(k, rows)
    assert np.array_equal(rows, np.where(k % 3, 0.5, 1)[:, None] * np.ones(20))


@pytest.mark.parametrize("function", [components, there_and_back, stencil])
def test_a_thread_takes_its_windows_from_sample_to_sample(gpu, function):
    rng = np.random.default_rng(0)
    k, rows = rng.integers(0, 41, 400_000), rng.integers(0, 40, (400_000, 29)) * 1.0
    kernel, wanted = shoal.kernel(function, schedule="refill"), rows.copy()
    results = kernel(k, wanted)
    assert np.array_equal(kernel.options(device=gpu)(k, rows), results)
    assert np.array_equal(rows, wanted)


@pytest.mark.parametrize(
    ("function", "kind"),
    [
        (stencil, "Window"),
        (there_and_back, "Window"),
        (backwards, "Outbox"),
        (components, "Outbox"),
    ],
)
def test_a_walk_gets_a_window_and_a_search_does_not(function, kind):
    def search(k, row: shoal.Row):
        return np.searchsorted(row, k)

    args = np.arange(4), np.zeros((4, 9))
    assert f"{kind}<double" in shoal.kernel(function).source(*args, target="cuda")
    assert "window" not in shoal.kernel(search).source(*args, target="cuda")
