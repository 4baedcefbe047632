"""Rows, vectors and matrices in many layouts, against plain Python on each sample's own."""

import re

import numpy as np
import pytest

import shoal
from tests.support import assert_identical, plugin_target, to_numpy

SCHEDULES = ["static", "refill"]
LENGTHS = [1, 3, 8, 13, 16, 33, 150, 300]


def fill(k, row: shoal.Row):
    for j in range(len(row)):
        row[j] = k + j % 50
    return k


def total(k, row: shoal.Row):
    for j, value in enumerate(row):
        k += int(value.real) * (j % 3)
    return k


def running_sum(k, row: shoal.Row):
    for j in range(1, len(row)):
        row[j] = (row[j - 1].real + row[j].real + k) % 64
    return k


def reverse(k, row: shoal.Row):
    for j in range(len(row) // 2):
        row[j], row[-1 - j] = row[-1 - j], row[j]
    return k


def ragged(k, row: shoal.Row):
    for j in range(k * len(row) // 40):
        if (j + k) % 3:
            row[j] = j % 50
    return k


def until_found(k, row: shoal.Row):
    j = 0
    while j < len(row) and row[j].real != k:
        row[j] += 1
        j += 1
    row[j - 1] = 99
    return j + int(row[0].real)


def keep_larger(k, row: shoal.Row):
    kept = 0
    for value in row:
        if value.real > k:
            row[kept] = value
            kept += 1
    return kept


def sweeps(k, row: shoal.Row):
    row[k % len(row)] = 7
    for step in (1, 64, 128):
        for _ in range(k % 3):
            for j in range(len(row) - step):
                row[j] = max(row[j].real, row[j + step].real)
    return int(row[k % len(row)].real)


def in_blocks(k, row: shoal.Row):
    at = 0
    for block in range(len(row) // 5):
        for _ in range(min(len(row), block % 6)):
            row[at] += k
            at += 1
    return at


def ends(k, row: shoal.Row):
    row[0] = k
    row[-1] += 1
    row[len(row) // 2] = row[0]
    return int(row[-1].real)


PATTERNS = [
    fill,
    total,
    running_sum,
    reverse,
    ragged,
    until_found,
    keep_larger,
    sweeps,
    in_blocks,
    ends,
]


def check(device, kernel, function, shape, dtype="f8", view=lambda whole: whole[1:-1, 1:-2]):
    """The rows are a view of a larger array, of which the rest must not change."""
    rng = np.random.default_rng(shape)
    wanted = rng.integers(0, 40, (shape[0] + 2, shape[1] + 3)).astype(dtype)
    whole, rows = shoal.asarray(wanted.copy(), device), view(wanted)
    k = rng.integers(0, 41, len(rows))
    results = [function(*sample) for sample in zip(k.tolist(), rows, strict=True)]
    assert_identical(kernel(k, view(whole)), np.array(results))
    assert_identical(whole, wanted)


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("function", PATTERNS)
def test_patterns_of_access(device, function, schedule):
    kernel = shoal.kernel(function, schedule=schedule)
    for length in LENGTHS:
        check(device, kernel, function, (77, length))
    for count in (1, 32, 1100):
        check(device, kernel, function, (count, 21))


@pytest.mark.parametrize("dtype", ["f2", "f4", "i1", "u2", "i4", "i8", "c8", "c16"])
@pytest.mark.parametrize("function", [fill, reverse, until_found])
def test_element_types(device, function, dtype):
    for length in (5, 16, 70):
        check(device, shoal.kernel(function), function, (100, length), dtype)


def test_booleans_and_rows_of_unlike_types_and_lengths(device):
    @shoal.kernel(device=device)
    def compare(limit, x: shoal.Row, is_above: shoal.Row, twice: shoal.Row):
        for j in range(len(x)):
            is_above[j] ^= x[j] > limit
            twice[2 * j] = twice[2 * j + 1] = x[j]
        return limit

    rng = np.random.default_rng(0)
    limit, x = rng.random(130, np.float32), rng.random((130, 45), np.float32)
    flags, twice = rng.random(x.shape) < 0.5, np.zeros((130, 90))
    wanted = flags ^ (x > limit[:, None])
    compare(limit, x, flags, twice)
    assert_identical((flags, twice), (wanted, np.repeat(x, 2, axis=1)))


VIEWS = {
    "whole": lambda whole: whole,
    "backwards": lambda whole: whole[::-1],
    "every other row": lambda whole: whole[::2],
    "every other element": lambda whole: whole[:, ::2],
    "elements backwards": lambda whole: whole[:, ::-1],
    "columns": lambda whole: whole.T,
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("function", [running_sum, ragged])
def test_layouts(device, function, view):
    check(device, shoal.kernel(function), function, (90, 37), view=VIEWS[view])


def test_a_batch_with_two_axes_and_a_row_that_is_shared(device):
    @shoal.kernel(device=device)
    def add(a: shoal.Row, b: shoal.Row):
        for j in range(len(a)):
            a[j] += b[j]
        return 0

    rng = np.random.default_rng(0)
    whole, b = rng.random((7, 12, 19)), rng.random((7, 1, 19))
    wanted = whole.copy()
    wanted[:, :9] += b
    add(whole[:, :9], b)
    assert_identical(whole, wanted)


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_a_failed_sample_keeps_what_it_wrote_and_writes_no_more(device, schedule):
    @shoal.kernel(device=device, schedule=schedule)
    def fails(stop, count, row: shoal.Row):
        for j in range(count):
            assert j != stop
            row[j] = j
        return stop

    stop = np.arange(150) % 47
    for count in (30, 45):
        whole = np.full((150, 40), -1.0)
        fails.run(stop, count, whole[:, :35])
        is_written = np.arange(40) < np.minimum(stop, min(count, 35))[:, None]
        assert_identical(whole, np.where(is_written, np.arange(40.0), -1))


def test_in_graphs_partitions_and_plugins(device, tmp_path):
    kernel = shoal.kernel(running_sum)

    def in_a_graph(k, rows):
        k = shoal.asarray(k, device)
        with shoal.Graph(device) as graph:
            result = kernel(k, rows)
        graph()
        return result

    def in_parts(k, rows):
        parts = shoal.Partition.split(len(k), 3)
        return np.concatenate(
            [to_numpy(kernel.options(over=p)(k[p.slice], rows[p.slice])) for p in parts]
        )

    example = np.zeros(1, np.int64), np.zeros((1, 2))
    shoal.plugins.export(tmp_path, {"sum": (kernel, example)}, targets=(plugin_target(device),))
    for run in (in_a_graph, in_parts, shoal.plugins.Registry.load(tmp_path)["sum"]):
        check(device, run, running_sum, (100, 27))


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize(
    ("size", "dtype"),
    [
        (1, "f8"),
        (2, "f8"),
        (3, "f8"),
        (7, "f8"),
        (20, "f8"),
        (75, "f8"),
        (3, "f4"),
        (37, "f4"),
        (6, "i2"),
        (5, "c16"),
    ],
)
def test_vectors_in_and_out(device, schedule, size, dtype):
    @shoal.kernel(schedule=schedule)
    def shifted(v: shoal.Vec[size], times):
        for _ in range(times):
            v = v + v
        return v[::-1]

    rng = np.random.default_rng(size)
    for count in (1, 64, 333):
        v, times = rng.integers(0, 99, (count, size)).astype(dtype), rng.integers(0, 5, count)
        wanted = np.zeros((count + 2, size), dtype)
        wanted[1:-1] = v[:, ::-1] * 2 ** times[:, None]
        whole, given = shoal.zeros(wanted.shape, dtype, device=device), shoal.asarray(v, device)
        shifted(given, times, out=whole[1:-1])
        shifted(given, times, out=given)
        assert_identical((whole, given), (wanted, wanted[1:-1]))


def test_matrices_of_which_some_elements_are_read(device):
    @shoal.kernel(device=device)
    def parts(m: shoal.Mat[6, 6], v: shoal.Vec[6]):
        return m[:5, 1:] @ v[1:], np.trace(m), m[2:4].T > 4

    rng = np.random.default_rng(0)
    m, v = rng.integers(0, 9, (203, 6, 6)) * 1.0, rng.integers(0, 9, (203, 6)) * 1.0
    product = np.einsum("nij,nj->ni", m[:, :5, 1:], v[:, 1:])
    wanted = product, np.einsum("nii->n", m), m[:, 2:4].transpose(0, 2, 1) > 4
    assert_identical(parts(m, v), wanted)
    assert_identical(parts(np.asfortranarray(m), np.asfortranarray(v)), wanted)


def test_many_rows_share_one_budget_of_stack(device):
    Row = shoal.Row

    @shoal.kernel(device=device)
    def mix(a: Row, b: Row, c: Row, d: Row, e: Row, f: Row, g: Row, h: Row, i: Row, k: Row):
        for j in range(len(a)):
            a[j] += b[j] + c[j] + d[j] + e[j] + f[j] + g[j] + h[j] + i[j]
            k[j] = a[j]

    rows = np.random.default_rng(0).integers(0, 9, (10, 150, 37)).astype(np.float32)
    wanted, given = rows[:9].sum(axis=0), [each.copy() for each in rows]
    mix(*given)
    assert_identical((given[0], given[9]), (wanted, wanted))
    arrays = re.findall(r"alloca \[(\d+) x float\]", mix.source(*given, target="llvm"))
    assert 0 < 4 * sum(map(int, arrays)) <= 2**15


@pytest.mark.parametrize("dtype", ["f8", "f4", "i2"])
@pytest.mark.parametrize("size", [3, 4, 5, 9])
def test_products_of_short_and_long_records(device, size, dtype):
    @shoal.kernel(device=device)
    def product(m: shoal.Mat[size, size], v: shoal.Vec[size]):
        return m @ v, m.T

    rng = np.random.default_rng(size)
    for count in (1, 203):
        m, v = (rng.integers(0, 9, (count, *[size] * rank)).astype(dtype) for rank in (2, 1))
        assert_identical(product(m, v), (np.einsum("nij,nj->ni", m, v), m.transpose(0, 2, 1)))


def test_a_warp_in_several_parts_stores_all_its_results(device):
    """Rejection loops leave a warp divided, and both results go through one tile."""

    def draw(n, rng: shoal.Rng):
        return rng.dirichlet([0.2, 0, 3, 1.5]), rng.multinomial(n, [0.2, 0, 0.3, 0.5], size=2)

    def other(n, rng: shoal.Rng):
        shares = np.array([rng.gamma(0.3), rng.beta(0.5, 2), 1.0, 2.0, 3.0, 4.0])
        return shares / shares.sum(), rng.multinomial(n, [0.1] * 10), rng.binomial(n, 0.4, size=4)

    n = np.full(100_000 if device == "cpu" else 2_000_000, 60)
    for function in (draw, other):
        shares, counts, *_ = shoal.kernel(function, device=device)(n, 6)
        assert np.allclose(shares.sum(-1), 1) and (counts.sum(-1) == 60).all()
