"""Factorisations of matrices in memory, and products with sparse constant ones."""

import numpy as np
import pytest

import shoal
from tests.numeric.compare import normal
from tests.numeric.expressions import assert_like_numpy, data, kernel_of, share

FACTORS = """
    np.linalg.solve(a, a[0]), np.linalg.solve(a, a[:3].T), np.linalg.inv(a)
    np.linalg.det(a / 4), tuple(np.linalg.slogdet(a))
    p = a @ a.conj().T + np.eye(len(a), dtype=a.dtype); np.linalg.cholesky(p), np.linalg.cholesky(p, upper=True)
    np.linalg.matrix_power(a, 3), np.linalg.matrix_power(a, -1), np.linalg.matrix_power(a, 0)
"""  # noqa: E501


@pytest.mark.parametrize(
    ("size", "dtype", "place"),
    [(17, np.float32, "argument"), (131, np.complex128, "row"), (100, np.float64, "table")],
)
def test_factorisations(device, size, dtype, place):
    a = normal(3, size, size, dtype=dtype)
    a[:, 0, 0] = a[1, :-1, 0] = 0  # which needs pivoting
    lines = "\n".join(share(FACTORS, size % 3, 3))
    assert_like_numpy(device, lines, place, rtol=1e-3 if dtype is np.float32 else 1e-9, a=a)


@pytest.mark.parametrize("line", ["np.linalg.solve(a, a[0])", "np.linalg.cholesky(a)"])
def test_a_singular_matrix_fails_its_own_sample(device, line):
    a = np.tile(np.eye(70), (3, 1, 1))
    a[1, 40, 40] = 0
    kernel, args = kernel_of([line, "np.linalg.det(a)"], "argument", {"a": a}, {})
    result = kernel.options(device=device).run(*args)
    assert result.status.tolist() == [shoal.Status.DONE, shoal.Status.FAILED, shoal.Status.DONE]
    assert_like_numpy(device, "np.linalg.det(a), tuple(np.linalg.slogdet(a))", a=a)


SPARSE = """
    BAND @ v, v @ BAND, BAND[3:] @ v, np.dot(BAND.T, v), BAND.astype(int) @ v
    (np.eye(len(v), k=1) - 2 * np.eye(len(v))) @ v, v @ np.diag(np.arange(len(v) - 1.0), -1)
    np.zeros((9, len(v))) @ v, BAND @ np.stack([v, v], 1)
"""


@pytest.mark.parametrize("size", [17, 300])
def test_sparse_constant_matrices(device, size):
    band = np.diag(np.arange(size) % 5.0) + np.eye(size, k=-2)
    v = data(3, size)
    v[1, 5], v[2, 1:3] = np.inf, (np.nan, -np.inf)
    assert_like_numpy(device, SPARSE, names={"BAND": band}, v=v)


def test_a_sparse_matrix_follows_its_global(device):
    band, v = np.eye(200), data(3, 200)
    kernel, args = kernel_of(["BAND @ v"], "argument", {"v": v}, {"BAND": band})
    for _ in range(2):
        np.testing.assert_array_equal(kernel.options(device=device)(*args)[0], v @ band.T)
        band[3, 7] += 1
