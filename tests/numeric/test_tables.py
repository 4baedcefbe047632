"""Searching and interpolating, in every sort of table."""

import numpy as np
import pytest

import shoal
from tests.numeric.compare import assert_close, assert_like_interpreter, normal

KNOTS = np.sort(normal(100))
HEIGHTS = normal(100, seed=1)
LONG_TUPLE = tuple(KNOTS[:40].tolist())


def probes(knots):
    return np.concatenate([2 * normal(50, seed=2), knots, [np.inf, -np.inf, np.nan]])


@pytest.mark.parametrize("math", ["fast", "exact"])
def test_interp_in_tables_of_any_length(device, math):
    @shoal.kernel(device=device, math=math, max_steps=1)
    def kernel(x, xp: shoal.Table, fp: shoal.Table):
        return np.interp(x, xp, fp), np.interp(x, xp, fp, left=-5, right=np.nan)

    tables = [(KNOTS[:n], HEIGHTS[:n]) for n in (1, 2, 3, 8, 100)]
    tables.append((np.array([-1.0, 0, 0, 1, 2, 3]), np.array([1, 2, 3, np.inf, np.inf, np.nan])))
    for xp, fp in tables:
        x = np.append(probes(xp), [0.5, 1.5, 2.5])
        expected = np.interp(x, xp, fp), np.interp(x, xp, fp, left=-5, right=np.nan)
        assert_close(kernel(x, xp, fp), expected, ulps=8, floor=1)


def test_searchsorted_in_tables_of_any_length(device):
    @shoal.kernel(device=device)
    def kernel(x, a: shoal.Table):
        return np.searchsorted(a, x), a.searchsorted(x, side="right")

    for a in [KNOTS[:n] for n in (0, 1, 2, 5, 64)] + [np.array([0, 1, 1, 1, np.inf, np.nan])]:
        x = probes(a)
        assert_close(kernel(x, a), (np.searchsorted(a, x), np.searchsorted(a, x, "right")))


def nearly_even_tables():
    """Those that a straight line finds its way in, and those that only look so."""
    even = np.linspace(-2, 3, 41)
    jittered, bent, repeated, open_ended = (even.copy() for _ in range(4))
    jittered[1:-1] += 0.01 * np.sin(np.arange(39))
    bent[20:-1] = np.linspace(2.9, 2.99, 20)
    repeated[:3], repeated[25:30], repeated[-3:] = even[0], even[25], even[-1]
    open_ended[-1] = np.inf
    strided = np.repeat(even[::-1], 3)[::-3]
    return [even, even[:3], jittered, bent, repeated, open_ended, strided, np.full(9, 1.0)]


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64])
def test_a_guess_in_an_even_table_changes_no_result(device, dtype):
    @shoal.kernel(device=device)
    def kernel(x, a: shoal.Table, f: shoal.Table):
        return np.searchsorted(a, x), np.searchsorted(a, x, "right"), np.interp(x, a, f, -9, 9)

    for table in nearly_even_tables():
        a = (
            table.astype(dtype, copy=False)
            if dtype != np.int64
            else np.int64(8 * table.clip(max=9))
        )
        near = [np.nextafter(a, goal) for goal in (-np.inf, np.inf)]
        x = np.concatenate([probes(a), *near, [-1e30, 1e30]]).astype(near[0].dtype)
        f = HEIGHTS[: len(a)].astype(x.dtype)
        left, right, value = kernel(x, a, f)
        assert_close((left, right), (np.searchsorted(a, x), np.searchsorted(a, x, "right")))
        assert_close(value, np.interp(x, a, f, -9, 9).astype(x.dtype), ulps=8, floor=1)


def test_globals_tuples_and_vectors(device):
    @shoal.kernel
    def kernel(x, v: shoal.Vec[4]):
        return {
            "global": (np.interp(x, KNOTS, HEIGHTS), np.searchsorted(KNOTS, x)),
            "tuple": (np.interp(x, (0, 1, 3), [5, 7, 2]), np.searchsorted(LONG_TUPLE, x, "right")),
            "vector": (np.interp(x, v, v * v), np.searchsorted(v, x), np.interp(v, KNOTS, KNOTS)),
            "complex": np.interp(x, (-1, 1), (1j, 2)).real,
            "bins": (
                np.digitize(x, v),
                np.digitize(x, v[::-1], right=True),
                np.digitize(1, (0, 1)),
            ),
        }

    x = probes(KNOTS[::9])
    assert_like_interpreter(device, kernel, x, np.sort(normal(len(x), 4)), ulps=4, floor=1)


def test_float32_tables_stay_float32(device):
    @shoal.kernel(device=device)
    def kernel(x, xp: shoal.Table):
        return np.interp(x, xp, xp), np.interp(x, (0, 1), (0, 2)), np.interp(x, KNOTS, HEIGHTS)

    found = kernel(np.full(2, 0.25, np.float32), np.arange(3, dtype=np.float32))
    assert [each.dtype for each in found] == [np.float32, np.float32, np.float64]
    assert (found[0][0], found[1][0]) == (0.25, 0.5)


def test_interp_checks_the_lengths(device):
    @shoal.kernel(device=device)
    def kernel(x, xp: shoal.Table, fp: shoal.Table):
        return np.interp(x, xp, fp)

    with pytest.raises(ValueError, match="same length"):
        kernel(np.ones(2), KNOTS, HEIGHTS[1:])
    with pytest.raises(ValueError, match="empty"):
        kernel(np.ones(2), KNOTS[:0], HEIGHTS[:0])


def test_a_key_need_not_fit_the_type_of_the_table_that_is_searched(device):
    @shoal.kernel(device=device)
    def places(key, hashes: shoal.Table, small: shoal.Table):
        return np.searchsorted(hashes, key), np.digitize(-1, small), np.searchsorted(small, 2**40)

    keys, hashes = np.array([-5, 7, 300]), np.arange(50, dtype=np.uint64) * 3
    found = places(keys, hashes, np.arange(50, dtype=np.uint8))
    assert [each.tolist() for each in found] == [[0, 3, 50], [0, 0, 0], [50, 50, 50]]
