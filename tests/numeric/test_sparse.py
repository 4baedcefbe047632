"""SciPy's sparse matrices, and sums at repeated places, against SciPy and NumPy."""

import numpy as np
import pytest
import scipy.sparse as sp

import shoal
from shoal._frontend.library.sparse import densified
from tests.numeric.expressions import assert_like_numpy, data, function_of, share

FORMATS = ["csr", "csc", "coo", "dia", "lil", "dok", "bsr"]
PRODUCTS = """
    S @ v, w @ S, S.dot(v), S.T @ w, S.transpose().dot(w), S.shape
    S @ v[:, None], S @ np.stack([v, -v, v], 1), np.stack([w, w]) @ S
    -S @ v, -x * S @ v, (S * x).T @ w, w @ (S / x), 2 * S @ v, S.dot(x) @ v
    (x * S.T @ S - B + B / x) @ v, (B @ B + B) @ v, B[1:] @ v, v @ (x * B).tocsc()
    S.toarray()[1], (x * S).toarray()[:, 2], S.tocsr()[1, -1], (x * B)[int(abs(x)), -1]
    (S if x > 0 else -S) @ v, (x * B if x > 0 else x * x * B.T) @ v
    sp.diags([1.0, -2.0], [0, 1], shape=B.shape) @ v, (x * sp.eye(len(v)) - B) @ v
    sp.csr_array(np.outer(w[:3], v)) @ v, sp.csc_matrix([[0, x], [x, 2]]) * v[:2]
    sp.issparse(x * S), isinstance((x * B).T, type(B.T)), sp.issparse(S @ v)
"""


def random_matrix(rows, columns, cls=sp.csr_array, dtype=np.float64):
    places = np.random.default_rng(0).integers(0, [[rows], [columns]], (2, 3 * columns))
    return cls(sp.coo_array((data(3 * columns, dtype=dtype), tuple(places)), (rows, columns)))


@pytest.mark.parametrize(
    ("size", "cls"), [(5, sp.csr_array), (6, sp.csc_matrix), (150, sp.coo_array)]
)
def test_products(device, size, cls):
    names = {
        "S": random_matrix(size, 2 * size, cls),
        "B": random_matrix(2 * size, 2 * size),
        "sp": sp,
    }
    lines = "\n".join(share(PRODUCTS, size % 4 % 3, 2) if size < 100 else share(PRODUCTS, 0, 1))
    x = np.array([2.0, -0.5, 4.0])
    assert_like_numpy(device, lines, names=names, v=data(3, 2 * size), w=data(3, size), x=x)


@pytest.mark.parametrize("format", FORMATS)
def test_a_change_in_place_takes_effect(format):
    matrix, v = random_matrix(4, 6, getattr(sp, f"{format}_matrix")), data(6)

    @shoal.kernel
    def kernel(given: shoal.Static, v: shoal.Vec[6]):
        return matrix * v + v * given.T

    for _ in range(2):
        for _ in range(4):
            np.testing.assert_array_equal(kernel(matrix, v), 2 * (matrix @ v))
        if format in ("lil", "dok"):
            matrix[1, 2] += 1
        else:
            matrix.data *= 2


def test_types_and_what_is_not_stored():
    names = {"I": random_matrix(4, 6, dtype=np.int8), "E": sp.csr_array((3, 6))}
    names["C"] = random_matrix(4, 6, dtype=np.complex128)
    v = data(3, 6, dtype=np.float32)
    v[1, 2] = np.inf
    assert_like_numpy("cpu", "I @ v, E @ v, C @ np.nan_to_num(v, posinf=0)", names=names, v=v)


@pytest.mark.parametrize("size", [4, 140])
def test_derivatives(size):
    matrix, y = random_matrix(size, size), data(size)

    def f(y):
        return y[0] * matrix @ y

    @shoal.kernel
    def slopes(y: shoal.Vec[size]):
        return shoal.jacfwd(f)(y), shoal.grad(lambda y: np.sum(f(y)))(y)

    wanted = y[0] * matrix.toarray()
    wanted[:, 0] += matrix @ y
    forward, reverse = slopes(y)
    np.testing.assert_allclose(forward, wanted)
    np.testing.assert_allclose(reverse, wanted.sum(0))


@pytest.mark.parametrize("size", [3, 40, 3000])
def test_densified(device, size):
    matrix = random_matrix(size, size)
    rows, columns = np.hstack([matrix.nonzero(), np.diag_indices(size)])

    @shoal.kernel(device=device)
    def kernel(i, j):
        both = densified(matrix)[i, j], densified(sp.csc_matrix([[i, 0], [0, j]]))[1, 1]
        return *both, densified(j), densified(matrix)[int(rows[0]), int(columns[0])]

    found, second, same, first = kernel(rows, columns)
    np.testing.assert_array_equal(found, matrix[rows, columns])
    np.testing.assert_array_equal([second, same], [columns, columns])
    np.testing.assert_array_equal(first, found[0])


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("S * v", "element by element"),
        ("S @ v[1:]", "no matrix product"),
        ("sp.csr_matrix(S) + np.outer(v, v)", "np.matrix"),
        ("sp.diags(v) @ v", "known at compile time"),
        ("S.multiply(v) @ v", "only constants"),
        ("S.setdiag(1)", "cannot call"),
        ("np.bincount(v.astype(int), v)", "np.add.at"),
        ("np.add.at(v, v > 0, 1.0)", "array of integers"),
    ],
)
def test_refusals(line, says):
    f = function_of(f"def f(v: shoal.Vec[3]): return {line}", S=random_matrix(3, 3), sp=sp)
    with pytest.raises(shoal.CompileError, match=says):
        shoal.kernel(f)(np.ones(3))


SUMS = """
    a = np.zeros(N); np.add.at(a, AT, v); np.subtract.at(a, -1 - AT, 2.0); a
    a = v.copy(); np.add.at(a, AT, a); np.add.at(a, np.abs(v).astype(int), v); a
    a = np.ones((N, 2)); np.add.at(a, (AT, AT % 2), v); a
    np.bincount(AT, v), np.bincount(AT, weights=v * v, minlength=N + 2), np.bincount(AT)
"""


@pytest.mark.parametrize(("size", "count"), [(4, 12), (9, 300), (200, 5000)])
def test_sums_at_repeated_places(device, size, count):
    names = {"N": size, "AT": np.random.default_rng(0).integers(0, size, count)}
    assert_like_numpy(device, SUMS, names=names, v=data(3, count))


def test_narrow_integers_do_not_wrap_beside_a_float_factor():
    links = sp.csr_array(np.uint8([[0, 200], [100, 0]]))
    flags = links.astype(bool) + sp.eye_array(2, dtype=bool)

    def mixed(k, y: shoal.Vec[2]):
        return (k * flags - links) @ y + (k * links @ links) @ y + (k * flags @ flags) @ y

    y = np.array([1.0, 2.0])
    np.testing.assert_allclose(shoal.kernel(mixed)(0.5, y), mixed(0.5, y))
