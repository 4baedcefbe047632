"""Table, Row and Accumulator: arrays that stay in memory."""

import itertools

import numpy as np

import shoal
from tests.language.checks import FLOATS, INTS, assert_as_python, exact

GRID = np.random.default_rng(2).normal(size=(5, 3))
LINE = np.arange(1.0, 8.0) ** 2


def test_tables_of_several_axes(device):
    def f(n, grid: shoal.Table):
        i, j = n % len(grid), n % 3 - 3
        total = 0.0
        for row in grid:
            total += row[j] * row[0]
        x, _, z = grid[i]
        return grid[i, j], grid[i][j], grid[i] * 2, sum(grid[:, j]), total, x * z, grid[..., -1][i]

    assert_as_python(f, device, INTS, GRID)
    assert_as_python(f, device, INTS, np.asfortranarray(GRID)[::-1])


def test_a_global_array_acts_as_a_table(device):
    def f(n):
        return LINE[n % 7], LINE[2], GRID[n % 5], len(LINE), max(LINE[: n % 7 + 1]), 9.0 in LINE

    assert_as_python(f, device, INTS)
    assert exact(lambda n: LINE[n], device).run([6, 7, -7, -8]).status.tolist() == [0, 2, 0, 2]


def test_slices_with_run_time_bounds(device):
    def digest(items):
        return sum((at + 1) * item for at, item in enumerate(items))

    def f(a, b, line: shoal.Table):
        slices = line[a:b], line[a:], line[:b:2], line[a:b:-1], line[::-3], line[a:][1:b]
        return *map(digest, slices), len(line[a:b:3])

    a, b = np.array(list(itertools.product([-9, -7, -2, 0, 3, 6, 7, 9], repeat=2))).T
    assert_as_python(f, device, a, b, LINE)


def test_a_window_of_fixed_length_is_a_vector_and_must_fit(device):
    def f(i, line: shoal.Table):
        return line[i : i + 3] * 2

    r = exact(f, device).run([0, 4, 5, -4, -3, -8], LINE)
    assert r.status.tolist() == [0, 0, 2, 0, 2, 2]
    np.testing.assert_array_equal(r.value[[0, 1, 3]], [2 * LINE[:3], 2 * LINE[4:], 2 * LINE[-4:-1]])


def test_a_table_of_another_length_gives_that_length(device):
    def f(x, coefficients: shoal.Table):
        total = 0.0
        for c in reversed(coefficients):
            total = total * x + c
        return total, sum(a * b for a, b in zip(coefficients, (1, x, 3), strict=False))

    kernel = exact(f, device)
    assert [each.item() for each in kernel([2.0], [1.0, 2.0])] == [5.0, 5.0]
    assert [each.item() for each in kernel([2.0], [1.0, 2.0, 1.0, 1.0])] == [17.0, 8.0]
    assert [each.item() for each in kernel([2.0], np.zeros(0))] == [0.0, 0.0]


def test_a_row_holds_a_trajectory(device):
    def f(x, n, path: shoal.Row):
        path[0] = x
        for i in range(1, n):
            path[i] = 0.5 * path[i - 1] + 1
        path[-1] += 100

    paths = np.zeros((len(INTS), 6))
    status = exact(f, device).run(FLOATS, INTS, paths).status
    expected = np.zeros_like(paths)
    for x, n, path in zip(FLOATS, INTS, expected, strict=True):
        f(x, min(n, 6), path)
    # A sample that runs off the end keeps what it wrote, and writes no more.
    expected[INTS > 6, -1] = 2 + (FLOATS[INTS > 6] - 2) / 32
    np.testing.assert_array_equal(status, np.where(INTS > 6, shoal.Status.FAILED, 0))
    np.testing.assert_allclose(paths, expected, rtol=1e-15)


def test_slices_of_a_row(device):
    def f(i, row: shoal.Row):
        row[2 * i : 2 * i + 2] = i, -1
        row[1:] += row[:-1]
        row[i + 3 :: 2] = 7
        return sum(row)

    rows, expected = np.ones((3, 6), np.int32), np.ones((3, 6), np.int32)
    totals = [f(i, row) for i, row in enumerate(expected)]
    assert exact(f, device)(np.arange(3), rows).tolist() == totals
    np.testing.assert_array_equal(rows, expected)


def test_accumulators(device):
    def f(x, counts: shoal.Accumulator, sums: shoal.Accumulator):
        cell = int(x * 4)
        counts[cell] += 1
        for k in range(cell):
            sums[k, 0] -= 0.5
        sums[cell] += (0.0, x)

    x = np.random.default_rng(3).integers(0, 64, 1001) / 64
    counts, sums = np.zeros(4, np.int64), np.ones((4, 2))
    exact(f, device)(x, counts, sums)
    cells = (4 * x).astype(int)
    np.testing.assert_array_equal(counts, np.bincount(cells))
    np.testing.assert_array_equal(sums[:, 0], [1 - 0.5 * (cells > k).sum() for k in range(4)])
    np.testing.assert_array_equal(sums[:, 1], 1 + np.bincount(cells, x))


def test_a_sample_that_misses_the_accumulator_adds_nothing(device):
    def f(i, counts: shoal.Accumulator):
        counts[i] += 1
        counts[0] += 10

    counts = np.zeros(3, np.int32)
    assert exact(f, device).run([1, 3, -1, -4], counts).status.tolist() == [0, 2, 0, 2]
    assert counts.tolist() == [20, 1, 1]


def test_the_sample_index_is_flat_on_any_schedule(device):
    def f(n):
        total = 0
        for _ in range(n):
            total += shoal.sample_index()
        return total

    n = np.arange(35 * 9).reshape(35, 9) % 11
    for schedule in ("static", "refill"):
        result = exact(f, device, schedule=schedule)(n)
        np.testing.assert_array_equal(result, n * np.arange(n.size).reshape(n.shape))
