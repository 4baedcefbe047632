"""Functions that SymPy has written, against themselves as Python runs them."""

import gc
import math

import numpy as np
import pytest
import scipy.integrate
import sympy as sy

import shoal
from tests.numeric.compare import normal

t, k, a, b = sy.symbols("t k a b", real=True)
SMOOTH = [
    -k * a * b + sy.Rational(1, 3) * sy.sin(t),
    (1 + a**2) ** sy.Rational(3, 2) - (2 + b**2) ** -2 - sy.pi * sy.exp(-t) * a * b,
]
ROUGH = [
    sy.Piecewise((1, t < -1), (-a, (t < 1) & (b > 0)), (b, (a > 1) | sy.Eq(k, 2)), (0, True)),
    sy.Piecewise((a, sy.Xor(a > 0, t > 0)), (b, True)),
    sy.Min(a, b, 1) - sy.Max(t, a),
    sy.Abs(a) * sy.sign(b) + sy.Heaviside(t),
    0,
]


def assert_like_python(device, f, size=2):
    @shoal.kernel(device=device)
    def kernel(t, y: shoal.Vec[size], k):
        return np.array(f(t, y, k))

    times, states = 2 * normal(20), normal(20, size, seed=1)
    wanted = [f(time, y, 1.5) for time, y in zip(times, states, strict=True)]
    np.testing.assert_allclose(kernel(times, states, 1.5), np.array(wanted, float), 1e-10, 1e-12)


@pytest.mark.parametrize("modules", [None, "numpy", "math", np, math])
def test_each_module(modules):
    assert_like_python("cpu", sy.lambdify((t, [a, b], k), SMOOTH + ROUGH, modules))


def test_a_matrix_and_its_jacobian(device):
    column = sy.Matrix([*SMOOTH, ROUGH[0], sy.Max(a, b)])
    both = column.row_join(column.jacobian([a, b]))
    assert_like_python(device, sy.lambdify((t, [a, b], k), both, cse=True))


def test_sums_tests_and_parts_of_numbers(device):
    i, z = sy.Symbol("i", integer=True), sy.exp(sy.I * a) + b
    terms = [
        sy.Sum(a**i / sy.factorial(i), (i, 0, 5)),
        sy.Mod(a, k) + sy.frac(b) + sy.KroneckerDelta(sy.floor(a), 0),
        sy.Piecewise((a, sy.ITE(a > 0, b > 0, t < 0)), (b, True)),
        sy.arg(z) + sy.re(z**k) + sy.im(1 / z) + sy.sinc(t),
        sy.binomial(a * a + 3, k) + sy.factorial(b * b) + sy.besselj(2, a) + sy.legendre(3, t),
        sy.Integral(sy.exp(-((a * i) ** 2)), (i, 0, 1)),
    ]
    assert_like_python(device, sy.lambdify((t, [a, b], k), terms, cse=True))


def test_expressions_of_matrices():
    m, v, (i, j) = sy.MatrixSymbol("m", 2, 2), sy.MatrixSymbol("v", 2, 1), sy.symbols("i j")
    terms = [
        (m + 9 * sy.Identity(2)) ** -1 * m.T,
        m**2 * sy.DiagMatrix(v),
        sy.HadamardProduct(m, sy.FunctionMatrix(2, 2, sy.Lambda((i, j), t * i + j))),
    ]
    dense = sy.lambdify((t, m, v), terms)
    sparse = sy.lambdify((a, b), sy.SparseMatrix([[a, 0], [1, a * b]]))

    def f(t, y, k):
        return [*dense(t, y.reshape(2, 2), y[:2, None]), sparse(t, k) @ y.reshape(2, 2)]

    assert_like_python("cpu", f, 4)


def test_a_network_with_a_long_sum():
    y = sy.symbols("y:200")
    rates = [k * y[r % 200] * y[(r * r + r // 200) % 199] for r in range(600)]
    change = [-sy.Add(*rates), *(sy.Add(*rates[at::200]) for at in range(1, 200))]
    f = sy.lambdify((t, y, k), change)
    assert_like_python("cpu", lambda t, y, k: f(t, y + t, k), 200)


def test_a_piecewise_with_no_case_fails_its_sample():
    f = sy.lambdify(a, [sy.Piecewise((a, a > 0))], "math")
    result = shoal.kernel(lambda x: np.array(f(x))).run([2.0, -1.0])
    assert result.status.tolist() == [shoal.Status.DONE, shoal.Status.FAILED]
    assert result.value[0] == 2


def test_a_solver_takes_one():
    f = sy.lambdify((t, [a, b], k), SMOOTH)
    given = {"args": (2.0,), "rtol": 1e-9, "atol": 1e-9}
    found = shoal.ode.solve_ivp(f, (0, 1), [1.0, 0.5], **given).y_final
    wanted = scipy.integrate.solve_ivp(f, (0, 1), [1.0, 0.5], **given).y[:, -1]
    np.testing.assert_allclose(found, wanted, 1e-7)


@pytest.mark.usefixtures("shared_records")
def test_no_cache_confuses_two():
    @shoal.kernel
    def apply(f: shoal.Static, x):
        return f(x)

    for _ in range(2):
        for factor in (2, 3):
            by_name = {"g": lambda x, factor=factor: factor * x}
            for f in (
                sy.lambdify(a, factor * a, np),
                sy.lambdify(a, sy.Function("g")(a), [by_name, "numpy"]),
            ):
                assert [apply(f, 1.0) for _ in range(3)] == [factor] * 3
                assert shoal.kernel(f)(1.0) == factor
            gc.collect()
