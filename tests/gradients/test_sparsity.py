"""The pattern of a Jacobian, against the elements that move when an input does."""

import numpy as np
import pytest
import scipy.sparse

import shoal
from shoal._frontend.derivatives.sparsity import dependence_of
from shoal._frontend.registry import implements

found = []


def note_pattern(function, *args):
    raise NotImplementedError


@implements(note_pattern)
def _note_pattern(t, function, *args):
    found.append(dependence_of(t, function, args))


def pattern_of(f, n, *tables):
    def with_table(time, y: shoal.Vec[n], table: shoal.Table):
        note_pattern(lambda time, y: f(time, y, table), time, y)
        return time

    def plain(time, y: shoal.Vec[n]):
        note_pattern(f, time, y)
        return time

    shoal.kernel(with_table if tables else plain).source(0.5, np.ones(n), *tables, target="ir")
    return found[-1]


def moved_by(f, n):
    rng, rows = np.random.default_rng(0), [0] * n
    for _ in range(12 if n < 20 else 2):
        x = rng.uniform(0.1, 1, n + 1)
        before = f(x[0], x[1:])
        for at in range(n + 1):
            z = x.copy()
            z[at] = 1.1 - z[at]
            for row in np.flatnonzero(before != f(z[0], z[1:])):
                rows[row] |= 1 << at
    return rows


def forms(n):
    rng = np.random.default_rng(n)
    a, b, p = rng.integers(0, n, (3, 4 * n))
    k = rng.uniform(1, 2, 4 * n)
    matrix = np.diag(k[:n]) + np.diag(k[: n - 2], 2)
    stoichiometry = np.zeros((n, 4 * n))
    stoichiometry[p, np.arange(4 * n)] = 1

    def stencil(t, y):
        dy = np.zeros_like(y)
        dy[1:-1] = y[2:] - 2 * y[1:-1] + y[:-2]
        dy[0] = np.sin(t)
        return dy

    def ring(t, y):
        return (np.roll(y, -1) - np.roll(y, 2)) * np.roll(y, 1) - y

    def halves(t, y):
        u, v = np.split(y, 2)
        return np.hstack([u * u * v, np.concatenate(([t], v[:-1]))])

    def grid(t, y):
        u = y.reshape(4, -1)
        du = np.roll(u, 1, axis=0) - u
        du[:, 1:] += u[:, :-1] ** 2
        return du.ravel()

    def loop(t, y):
        dy = np.empty(n)
        for i in range(n):
            dy[i] = (y[i - 1] if i > 0 else t) - max(y[i], 0.0) * y[(i + 3) % n]
        return dy

    def scatter(t, y):
        dy = np.zeros(n)
        for r in range(len(k)):
            dy[p[r]] += k[r] * y[a[r]] * y[b[r]]
        return dy

    def network(t, y):
        return stoichiometry @ (k * y[a] * y[b])

    compressed = scipy.sparse.csr_array(stoichiometry)

    def sparse(t, y):
        return -t * compressed @ (y[a] * y[b])

    def added(t, y):
        dy = np.bincount(p, k * y[a], n)
        np.add.at(dy, a, y[b])
        return dy

    def product(t, y):
        return matrix @ y

    def switched(t, y):
        if t > 0.55:
            return y * y
        return np.exp(y)

    def iterated(t, y):
        dy = y.copy()
        while dy[1] < 30:
            dy[1] += y[2]
            dy[0] += 1
        dy[3] = y[5]
        dy[0] -= y[1] * y[2]
        return dy

    each = stencil, ring, halves, grid, loop, scatter, network, product, switched, iterated
    return {f.__name__: f for f in (*each, sparse, added)}


@pytest.mark.parametrize("n", [8, 160])
@pytest.mark.parametrize("name", forms(8))
def test_ordinary_code_has_a_tight_pattern(name, n):
    f = forms(n)[name]
    assert pattern_of(f, n) == moved_by(f, n)


@pytest.mark.parametrize("n", [6, 200])
def test_indices_stairs_and_counts_are_dependence(n):
    def f(t, y):
        dy = np.zeros(n)
        dy[0] = y[int(y[1] * 3)]
        dy[1] = np.floor(t)
        while dy[2] < y[3]:
            dy[2] += 0.01
        if y[4] > 0.55:
            dy[3] = 1.0
        return dy

    pattern = pattern_of(f, n)
    assert pattern[1:] == [1, 1 << 4, 1 << 5] + [0] * (n - 4)
    assert pattern[0] & 0b1111 == 0b1110


def test_the_contents_of_a_table_are_unknown():
    everything = (1 << 201) - 2
    gathered = pattern_of(lambda t, y, table: y[table[:200]], 200, np.arange(200))
    assert gathered == [everything] * 200
    scaled = pattern_of(lambda t, y, table: table * y, 200, np.zeros(200))
    assert scaled == [2 << at for at in range(200)]


def test_too_much_work_gives_all_that_is_reached():
    def f(t, y):
        return np.sum(np.sin(y[:, None] - y), axis=1)

    assert pattern_of(f, 2000) == [(1 << 2001) - 2] * 2000


def test_it_leaves_nothing_behind_and_follows_a_changed_array():
    order = np.arange(5000) % 200

    @shoal.kernel
    def kernel(y: shoal.Vec[200], sums: shoal.Accumulator):
        calls = 0

        def f(y):
            nonlocal calls
            calls += 1
            sums[0] += 1
            assert y[0] < 0
            return y[order]

        note_pattern(f, y)
        return calls

    sums = np.zeros(1)
    assert [kernel(np.ones(200), sums) for _ in range(4)] == [0] * 4
    assert sums[0] == 0 and found[-1][7] == 1 << 7
    order[7] = 9
    kernel(np.ones(200), sums)
    assert found[-1][7] == 1 << 9
