"""Products and small linear algebra, against NumPy's."""

import numpy as np
import pytest

import shoal
from tests.numeric.compare import assert_close, assert_like_interpreter, normal


@pytest.mark.parametrize("dtype", [np.float64, np.complex128, np.int32])
def test_products(device, dtype):
    @shoal.kernel
    def kernel(m: shoal.Mat[3, 3], u: shoal.Vec[3], v: shoal.Vec[3], row: shoal.Row):
        return {
            "dot": (np.dot(u, v), m.dot(v), np.matmul(u, m), np.dot(2, v), np.dot(row, row)),
            "others": (np.vdot(u, v), np.inner(m, m), np.outer(u, v), np.cross(u, v)),
            "broadcast": (np.cross(m, v), np.polyval(u, v), np.polyval((2, 0, 1), u[0])),
            "powers": (np.linalg.matrix_power(m, 5), np.linalg.matrix_power(m, 0)),
        }

    kind = complex if dtype is np.complex128 else float
    shapes = [(6, 3, 3), (6, 3), (6, 3), (6, 9)]
    args = [(3 * normal(*s, seed=at, dtype=kind)).astype(dtype) for at, s in enumerate(shapes)]
    assert_like_interpreter(device, kernel, *args, ulps=64, floor=10)


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_norms(device, dtype):
    @shoal.kernel
    def kernel(m: shoal.Mat[2, 3]):
        norm = np.linalg.norm
        return (
            tuple(norm(m[0], order) for order in (None, 0, 1, 2, 3, np.inf, -np.inf)),
            tuple(norm(m, order) for order in (None, "fro", 1, -1, np.inf)),
            norm(m, axis=1, keepdims=True),
        )

    assert_like_interpreter(device, kernel, normal(8, 2, 3, dtype=dtype), ulps=8)


@pytest.mark.parametrize(
    ("size", "dtype"), [(1, np.float64), (2, np.float32), (3, np.complex128), (6, np.float64)]
)
def test_factorisations(device, size, dtype):
    @shoal.kernel
    def kernel(a: shoal.Mat[size, size], b: shoal.Mat[size, 2]):
        definite = a @ a.conj().T + np.eye(size, dtype=a.dtype)
        return {
            "solve": (np.linalg.solve(a, b), np.linalg.solve(a, b[:, 0]), np.linalg.inv(a)),
            "det": (np.linalg.det(a), *np.linalg.slogdet(a)),
            "cholesky": (np.linalg.cholesky(definite), np.linalg.cholesky(definite, upper=True)),
        }

    a = normal(60, size, size, dtype=dtype)
    a = a[np.linalg.cond(a) < 30]
    b = normal(len(a), size, 2, seed=1, dtype=dtype)
    assert_like_interpreter(device, kernel, a, b, ulps=200, floor=1, math="fast")


@shoal.kernel
def solve(a: shoal.Mat[3, 3], b: shoal.Vec[3]):
    return np.linalg.solve(a, b)


def test_solve_pivots(device):
    a = np.array([np.eye(3)[[2, 0, 1]], [[1e-20, 1, 0], [1, 1, 0], [0, 1e-20, 1]]])
    b = np.array([1, 2, 3])
    assert_close(solve.options(device=device)(a, b), np.linalg.solve(a, b), ulps=4)


@pytest.mark.parametrize("math", ["fast", "exact"])
def test_a_singular_matrix_fails_its_sample_alone(device, math):
    twins = [[49, 3, 7], [49, 3, 7], [1, 5, 2]]
    a = np.array([np.eye(3), [[1, 2, 0], [2, 4, 0], [0, 0, 1]], np.zeros((3, 3)), twins])
    kernel = solve.options(device=device, math=math)
    assert (kernel.run(a, np.ones(3)).status == shoal.Status.FAILED).tolist() == [0, 1, 1, 1]
    with pytest.raises(ValueError, match="Singular matrix"):
        kernel(a, np.ones(3))


def test_singular_determinants_and_indefinite_matrices(device):
    @shoal.kernel(device=device)
    def kernel(a: shoal.Mat[2, 2], factorise):
        if factorise:
            np.linalg.cholesky(a)
        return np.linalg.det(a), *np.linalg.slogdet(a)

    a = np.array([[[1, 2], [2, 4]], [[0, 1], [0, 1]], [[0, 1], [1, 0]]])
    assert_close(kernel(a, False), (np.linalg.det(a), *np.linalg.slogdet(a)))
    with pytest.raises(shoal.SampleError, match="not positive definite") as caught:
        kernel(a, True)
    assert caught.value.count == 3


def test_products_by_index(device):
    @shoal.kernel
    def kernel(m: shoal.Mat[2, 3], v: shoal.Vec[3]):
        square = np.outer(v, v)
        np.fill_diagonal(square, m[0, :2])
        return {
            "einsum": (np.einsum("ij,j->i", m, v), np.einsum("ji", m), np.einsum("ii", square)),
            "chain": np.einsum("ij, jk, lk -> li", m, square, m),
            "kron": (np.kron(m, square), np.kron(v, m), np.kron(v[0], v)),
            "outer": (np.subtract.outer(m, v), np.maximum.outer(v[0], v)),
            "joined": (np.block([[m], [square]]), np.block([v, v[0]]), *np.meshgrid(v, m[:, 0])),
            "series": (np.polynomial.polynomial.polyval(m, v), np.logspace(v[0], v[1], 4)),
        }

    assert_like_interpreter(device, kernel, normal(6, 2, 3), normal(6, 3), ulps=64, floor=10)
