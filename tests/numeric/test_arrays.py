"""Making, rearranging and reducing arrays, against the interpreter's NumPy."""

import numpy as np
import pytest

import shoal
from tests.numeric.compare import assert_close, assert_like_interpreter, normal

GLOBAL = normal(5000, seed=3)


def test_constructors(device):
    @shoal.kernel
    def kernel(v: shoal.Vec[3], x, table: shoal.Table):
        return {
            "array": (np.array([[x, 1], (2, 3)]), np.array([1, 2]), np.array(v, dtype=np.float32)),
            "filled": (np.zeros(2), np.ones((2, 1), int), np.full(2, x), np.full((2, 3), v)),
            "like": (np.zeros_like(v), np.ones_like(v, dtype=bool), np.full_like(v, 2)),
            "sized": (np.zeros(table.shape), np.eye(len(table)), np.arange(table.size)),
            "ranges": (np.arange(0, 1, 0.25), np.linspace(x, 2, 4), np.linspace(0, v, 2, False)),
            "diagonal": (np.diag(v), np.diag(np.outer(v, v), 1), np.identity(2), np.eye(2, 3, 1)),
            "converted": (v.astype(np.int32), np.asarray(table, np.float32), np.array(v.tolist())),
            "facts": (v.ndim, v.size, np.shape([v, v]), table.shape, v.dtype == np.float64),
        }

    assert_like_interpreter(device, kernel, 5 * normal(6, 3), normal(6), normal(2))


def test_an_explicit_type_is_not_narrowed_on_the_way(device):
    @shoal.kernel(device=device)
    def kernel(x):
        return np.array([0.1, x], np.float64), np.array([2**63, 1], np.uint64), np.float64(0.1)

    wide, large, single = kernel(np.ones(1, np.float32))
    assert (wide[0, 0], large[0, 0], single[0]) == (0.1, 2**63, 0.1)


def test_rearranging(device):
    @shoal.kernel
    def kernel(m: shoal.Mat[2, 3], v: shoal.Vec[3], table: shoal.Table):
        return {
            "shapes": (m.T, m.reshape(3, -1), m.reshape((6,), order="F"), m.ravel(), m.T.flatten()),
            "axes": (
                np.expand_dims(v, 0),
                m[:1].squeeze(),
                np.moveaxis(m, 0, 1),
                m.transpose(1, 0),
            ),
            "turned": (np.flip(m), np.fliplr(m), np.roll(v, 1), np.roll(m, -1, axis=1)),
            "repeated": (np.tile(v, 2), np.repeat(v, [1, 0, 2]), np.broadcast_to(v, (2, 3))),
            "cut": (np.triu(m), np.tril(m, 1), np.delete(v, 1), *np.split(m, [1], axis=1)),
            "joined": (np.concatenate([v, [1]]), np.stack([v, v], axis=1), np.append(m, 0.5)),
            "stacked": (np.hstack([v, v[0]]), np.vstack([m, v]), np.column_stack([v, -v])),
            "table": (table.T[2, 1], table.T, table.ravel(), np.flip(table[1]), table.copy()),
        }

    assert_like_interpreter(device, kernel, normal(4, 2, 3), normal(4, 3), normal(2, 3))


def test_views_share_and_copies_do_not(device):
    @shoal.kernel
    def kernel(v: shoal.Vec[4]):
        a = v.copy()
        a.reshape(2, 2).T[0, 1] = 10
        np.asarray(a)[0] = 20
        np.split(a, 2)[1][1] = 30
        for copy in (np.array(a), a.flatten(), a.astype(float), np.roll(a, 0), np.clip(a, 0, 1)):
            copy.fill(-1)
        b = a.copy()
        b[1:].sort()
        return a, b

    assert_like_interpreter(device, kernel, normal(5, 4))


def test_views_of_a_row_write_to_it(device):
    @shoal.kernel(device=device)
    def kernel(row: shoal.Row):
        np.flip(row)[0] = -1
        row.reshape(2, 3).T[1, 1] = -2
        row[:2].fill(7)
        return row.reshape(3, 2)[2, 0]

    rows = np.zeros((3, 6))
    assert kernel(rows).tolist() == [-2] * 3
    assert rows.tolist() == [[7, 7, 0, 0, -2, -1]] * 3


def summary(a):
    return {
        "sums": (np.sum(a), a.prod(), a.mean(), np.var(a), a.std(ddof=1), np.linalg.norm(a)),
        "ends": (a.min(), np.max(a), np.ptp(a), a.argmin(), np.argmax(a), np.max(a, initial=1)),
        "truth": (np.any(a), a.all(), np.count_nonzero(a)),
        "skipping": (np.nansum(a), np.nanmean(a), np.nanmin(a), np.nanmax(a)),
    }


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int8, np.uint16])
def test_reductions_of_vectors_and_rows(device, dtype):
    @shoal.kernel
    def kernel(v: shoal.Vec[5], row: shoal.Row):
        return summary(v), summary(row)

    a = np.abs(np.rint(2 * normal(12, 7))).astype(dtype)
    if a.dtype.kind == "f":
        a[0, 0] = a[1, 2:4] = np.nan
    assert_like_interpreter(device, kernel, a[:, :5], a, ulps=8)


def test_sums_go_from_left_to_right(device):
    @shoal.kernel(device=device)
    def kernel(v: shoal.Vec[20], row: shoal.Row):
        return v.sum(), row.sum()

    a = normal(9, 20)
    assert_close(kernel(a, a.copy()), (np.cumsum(a, axis=1)[:, -1],) * 2)


def test_reductions_in_memory_are_loops_that_take_no_steps(device):
    @shoal.kernel(device=device, max_steps=1)
    def kernel(x, table: shoal.Table):
        return x + table.sum(), table.argmax(), np.dot(table[0], table[1]), GLOBAL.max()

    for length in (1, 7, 10_000):
        table = normal(2, length)
        expected = 1 + table.sum(), table.argmax(), table[0] @ table[1], GLOBAL.max()
        assert_close(kernel(np.ones(1), table), tuple([x] for x in expected), ulps=64, floor=100)


def test_an_empty_table_has_a_sum_but_no_maximum(device):
    @shoal.kernel(device=device)
    def kernel(x, table: shoal.Table):
        return table.max() if x else table.sum()

    result = kernel.run(np.array([0, 1]), np.zeros(0))
    assert result.value[0] == 0
    assert result.status.tolist() == [shoal.Status.DONE, shoal.Status.FAILED]


def test_axes(device):
    @shoal.kernel
    def kernel(m: shoal.Mat[3, 4], table: shoal.Table):
        return {
            "reduced": (m.sum(0), m.max(axis=-1), m.mean((0, 1)), m.argmin(axis=1, keepdims=True)),
            "counted": ((m > 0).sum(axis=1), (m > 0).mean(), np.sum(m, dtype=np.float32)),
            "table": (table.sum(axis=0), table.min(1), table.var(axis=1), table.cumsum(axis=1)),
            "running": (m.cumsum(), np.cumprod(m, 0), np.maximum.accumulate(m), np.cumsum(m > 0)),
            "steps": (np.diff(m), np.diff(m, 2, axis=0), np.diff(m[0] > 0)),
            "sorted": (np.sort(m), np.argsort(m, axis=0), np.median(m), np.median(m, axis=0)),
            "weighted": (np.average(m), np.average(m, axis=1, weights=[1, 2, 3, 4])),
            "areas": (np.trapezoid(m[0], dx=0.5), np.trapezoid(table[0], table[1]), m.trace()),
            "others": (np.sum([m[0, 0], 1]), np.any(m[0, 0]), np.mean((1, 2)), m[:1, :1].item()),
        }

    assert_like_interpreter(device, kernel, normal(5, 3, 4), normal(2, 3), ulps=8, floor=1)


@pytest.mark.parametrize("length", [1, 2, 7, 8, 11])
def test_sorting_is_stable_with_nan_last(device, length):
    @shoal.kernel(device=device)
    def kernel(v: shoal.Vec[length]):
        return np.sort(v), np.argsort(v), np.median(v)

    # A network that sorts every row of zeros and ones sorts everything.
    bits = np.arange(2**length)[:, None] >> np.arange(length) & 1
    mixed = np.random.default_rng(0).choice([-1, 0.5, 2, np.inf, np.nan], (200, length))
    v = np.vstack([bits, mixed])
    assert_close(kernel(v), (np.sort(v), np.argsort(v, kind="stable"), np.median(v, axis=1)))
