import mpmath
import numpy as np
import pytest
import scipy.linalg as sl
from numpy import linalg as la

import shoal
from tests.scientific.agreement import IS_LONG, assert_agrees, assert_slopes
from tests.support import run_python

RANDOM = np.random.default_rng(0)
A, B = RANDOM.normal(size=(2, 3, 3))
SQUARES = [(1, float), (2, complex), (3, float)]
SQUARES += [(3, complex), (6, float), (7, float), (17, complex), (50, float)] * IS_LONG
OBLONGS = [(4, 2, float), (2, 3, float)] + [
    (2, 3, complex),
    (30, 9, float),
    (9, 20, complex),
] * IS_LONG


def matrices(m, n, kind):
    """Ordinary ones, then those of rank 1 and 0, a diagonal one, and two more."""
    parts = np.random.default_rng(m).normal(size=(2, 8, m, n))
    found = parts[0] + 1j * parts[1] if kind is complex else parts[0]
    found[3], found[4], found[5] = np.outer(found[3, :, 0], found[3, 0]), 0, np.eye(m, n)
    return found


def adjoint(a):
    return np.conj(a).swapaxes(-1, -2)


def assert_close(found, wanted):
    np.testing.assert_allclose(found, np.broadcast_to(wanted, found.shape), 1e-12, 1e-12)


@pytest.mark.parametrize(("n", "kind"), SQUARES)
def test_eigenvalues_and_exponentials(n, kind, device):
    @shoal.kernel(device=device)
    def decomposed(a: shoal.Mat[n, n], scale):
        return *la.eigh(a * scale, "U"), sl.expm(a)

    a, scales = matrices(n, n, kind), np.array([1] * 6 + [1e200, 1e-200])
    values, vectors, exponentials = decomposed(a, scales)
    values, (wanted, theirs) = values / scales[:, None], la.eigh(a, "U")
    assert_close(values, wanted)
    assert_close(adjoint(vectors) @ vectors, np.eye(n))
    whole = theirs * wanted[:, None] @ adjoint(theirs)
    assert_close(whole @ vectors, vectors * values[:, None])
    largest = np.take_along_axis(vectors, np.argmax(abs(vectors), 1)[:, None], 1)
    assert_close(largest[:3], abs(largest[:3]))
    sizes = abs(exponentials).max((1, 2), keepdims=True)
    assert_close(exponentials / sizes, sl.expm(a) / sizes)


@pytest.mark.parametrize(("m", "n", "kind"), OBLONGS)
def test_singular_values_and_least_squares(m, n, kind, device):
    side, k = np.arange(m) ** 2.0, min(m, n)

    @shoal.kernel(device=device)
    def decomposed(a: shoal.Mat[m, n]):
        return *la.svd(a), *la.qr(a), la.pinv(a, 1e-10), *la.lstsq(a, side, 1e-10)

    a = matrices(m, n, kind)
    u, s, vh, q, r, inverse, x, misfit, rank, values = decomposed(a)
    assert_close(np.array([s, values]), la.svdvals(a))
    assert_close(u[..., :k] * s[:, None] @ vh[:, :k], a)
    assert_close(u @ adjoint(u), np.eye(m))
    assert_close(vh @ adjoint(vh), np.eye(n))
    assert_close(q @ r, a)
    assert_close(r, la.qr(a).R)
    assert_close(inverse, la.pinv(a, 1e-10))
    assert_close(x / m, inverse @ side / m)
    assert rank.tolist() == la.matrix_rank(a).tolist()
    sums = np.sum(abs((a @ x[..., None])[..., 0] - side) ** 2, axis=1, keepdims=True)
    assert_close(misfit, sums[:, : int(m > n)])


def test_matrices_in_memory():
    def results(a: shoal.Mat[30, 30]):
        return la.eigvalsh(a), la.svdvals(a), la.qr(a, "r")

    assert_agrees(results, matrices(30, 30, float)[:3])


def test_scipys_names():
    def results(a: shoal.Mat[2, 2]):
        b, positive, tall = a[0], a @ a.T + np.eye(2), np.vstack([a, a[0] ** 2])
        solved = [sl.solve(a, b, assume_a=each) for each in ("gen", "sym", "her")]
        solved += [sl.cho_solve(sl.cho_factor(positive), b), sl.lu_solve(sl.lu_factor(a), b)]
        solved += [sl.solve_triangular(a, b, "T", unit_diagonal=True), sl.svdvals(a)]
        solved += [sl.eigvalsh(a, positive, lower=False, type=2)]
        values, vectors = sl.eigh(a, positive, subset_by_index=[1, 1])
        sizes = [sl.det(a), sl.norm(a, 2), la.norm(a, "nuc"), la.cond(a), la.cond(a, 1)]
        factors = [sl.inv(a), sl.cholesky(positive), sl.pinv(a, atol=1e-9), *sl.qr(a)]
        return solved, values, vectors**2, sizes, factors, sl.lstsq(tall, [1, 2, 3])

    assert_agrees(results, RANDOM.normal(size=(4, 2, 2)))


def test_a_table_of_float32():
    def results(x, a: shoal.Table):
        return la.eigvalsh(a), sl.expm(a * x), la.lstsq(a[:, :2], a[:, 2] + x)

    assert_agrees(results, np.float32([1, 0.5]), np.float32(A), tolerance=1e-5)


def test_a_stiff_chain_keeps_its_slow_and_its_tiny_elements():
    def rates(fast):
        return np.array([[-fast, 0, 0], [fast, -0.1, 0], [0, 0.1, -60]])

    fasts = [1e-3, 200, 1e6, 1e15]
    with mpmath.workdps(60):
        wanted = [mpmath.expm(mpmath.matrix(rates(each))).tolist() for each in fasts]
    found = shoal.kernel(lambda fast: sl.expm(rates(fast)))(fasts)
    np.testing.assert_allclose(found, np.array(wanted, float), 2e-13, 1e-300)


def test_slopes_at_ordinary_matrices():
    def results(x):
        a = A + x * B
        (u, s, vh), (fit, misfit, _, _) = la.svd(a[:, 1:], False), la.lstsq(a[:, 1:], x * B[0])
        wide = la.lstsq(a[1:], [1, x])[0]
        return np.concatenate([la.eigh(a)[1][0] ** 2, (u @ vh)[0], s, fit, misfit, wide])

    assert_slopes(results, 0.3)


def test_slopes_where_an_iteration_makes_no_pass():
    def results(x):
        values, vectors = la.eigh(np.diag([1.0, 2.0]) + x * B[1:, 1:])
        repeated = np.sum(la.eigh(np.eye(3) + x * B).eigenvalues ** 2)
        flat = la.pinv(np.outer(A[0, 1:] + x, A[1, 1:] - x), 1e-9)[0]
        changes = vectors * values @ vectors.T, sl.expm(x * B[1:, 1:])
        return np.concatenate([changes[0][0], changes[1][0], [repeated], flat])

    assert_slopes(results, 0.0)


def test_eigenvectors_of_equal_eigenvalues_have_nan_for_slopes():
    equal = np.eye(3) + np.outer(A[0], A[0])
    slopes = shoal.jacfwd(shoal.kernel(lambda x: la.eigh(equal + x * B).eigenvectors[0]))(0.0)
    assert np.isnan(slopes).tolist() == [True, True, False]


def test_what_numpy_raises_can_be_caught():
    def outcome(x):
        a = np.array([[1, x], [x, 1]])
        try:
            return la.svdvals(a)[0] + la.inv(a)[0, 0] + sl.cholesky(a)[0, 1]
        except la.LinAlgError:
            return -1.0

    assert_agrees(outcome, np.array([0.5, 1, 2, np.nan]))
    with pytest.raises(ValueError, match="infs or NaNs"):
        shoal.kernel(lambda x: sl.eigvalsh([[x, 0], [0, 1]]))([1.0, np.inf])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: la.eigh(x * np.ones((2, 3))), "square matrix"),
        (lambda x: la.svd(x * np.ones((2, 2, 2))), "One matrix"),
        (lambda x: sl.eigh(x * A, subset_by_value=(0, 1)), "subset_by_index"),
        (lambda x: sl.qr(x * A, pivoting=True), "no pivoting"),
    ],
)
def test_refusals(function, message):
    with pytest.raises(shoal.CompileError, match=message):
        shoal.kernel(function)([1.0])


def test_numpys_functions_need_no_scipy(tmp_path):
    source = """
        import sys
        sys.modules["scipy"] = None
        import numpy as np, shoal
        line = np.polynomial.Polynomial([0, 2])
        print(shoal.kernel(lambda x: line(np.linalg.eigvalsh([[x, 1], [1, x]])[1]))(2.0))
    """
    assert float(run_python(tmp_path, source)) == pytest.approx(6)
