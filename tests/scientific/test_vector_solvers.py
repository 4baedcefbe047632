"""`fsolve`, `root`, `least_squares`, `curve_fit` and `minimize`, against SciPy's own."""

import functools
import math
import warnings

import numpy as np
import pytest
from scipy import optimize

import shoal
from tests.scientific.agreement import IS_LONG
from tests.scientific.vector_problems import CURVES, boundary_value, decay, noisy_data
from tests.support import interpreted

RATES = np.array([0.3, 0.6, 0.9])
TIMES = CURVES["decay"][1]
DATA = noisy_data("decay", 3)
OUTSIDE = optimize.Bounds([0, 0], [0.5, np.inf])


def assert_as_scipy(function, device, *args, rtol=1e-6, atol=1e-7):
    kernel = shoal.kernel(function, device=device)
    found, expected = kernel(*args), interpreted(kernel, *args)
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], rtol, atol, err_msg=name)


def circle(p, k):
    return [p[0] ** 2 + p[1] ** 2 - 1, p[0] - k * p[1]]


def circle_slopes(p, k):
    return [[2 * p[0], 2 * p[1]], [1, -k]]


def valley(p, k):
    return (p[0] - k) ** 2 + 10 * (p[1] - p[0] ** 2) ** 2


def test_roots(device):
    def roots(k):
        x, details, code, _ = optimize.fsolve(circle, (1, 1), k, circle_slopes, full_output=True)
        found = optimize.root(lambda p: (circle(p, k), circle_slopes(p, k)), [1, 1], jac=True)
        return {
            "x": x,
            "residuals": details["fvec"],
            "code": code,
            "from_a_singular_start": optimize.fsolve(circle, [0, 0], args=(k,)),
            "number": optimize.fsolve(lambda x: x**3 - k, 2),
            "root": [*found.x, *found.fun, found.success, found.status],
        }

    assert_as_scipy(roots, device, RATES)


def test_a_system_in_memory():
    @shoal.kernel
    def solve(k):
        found = optimize.root(lambda x: boundary_value(x) - k / 100, np.zeros(7))
        return found.x, found.fjac, found.r

    (x, basis, packed), upper = solve(0.3), np.zeros((7, 7))
    assert np.allclose(x, solve.python(0.3)[0])
    upper[np.triu_indices(7)] = packed
    assert np.allclose(basis.T @ upper, optimize.approx_fprime(x, boundary_value), atol=1e-6)


@pytest.mark.parametrize("real", [np.float64, np.float32])
def test_only_a_root_is_a_success(real):
    functions = (
        *(lambda x: x * x + 1, np.exp, lambda x: np.sqrt(x - 1) + 1, lambda x: 1 / (x - 1)),
        *(lambda x: np.where(x > 1, x, x - 2), np.sqrt),
        *(lambda x: np.log(x) + 1, lambda x: x * x, lambda x: np.sqrt(x) - 2, np.arctan),
    )
    starts = np.array([1, 1, 3, 1 + 1e-6, 2, -1, 10, 1, 0, 10], real)

    @shoal.kernel
    def solve(which, start):
        def function(x):
            return sum(np.where(which == at, f(x), 0) for at, f in enumerate(functions))

        found = optimize.root(function, start)
        return found.x[0], found.success

    x, success = solve(np.arange(10), starts)
    assert x.dtype == real and success.tolist() == [False] * 6 + [True] * 4
    assert np.allclose(x[6:], [1 / math.e, 0, 4, 0], atol=1e-6)


def test_failures_warn_and_raise_as_in_scipy():
    @shoal.kernel
    def square_root(a):
        return optimize.fsolve(lambda x: x * x - a, 1.0)[0]

    with pytest.warns(RuntimeWarning, match="not making good progress"):
        assert square_root([4.0, -1.0])[0] == pytest.approx(2)

    @shoal.kernel
    def fit(y: shoal.Vec[3], most, weight):
        model = lambda t, a, b: np.exp(a * t) + weight * b  # noqa: E731
        return optimize.curve_fit(model, [0, 1, 2], y, maxfev=most)[1]

    with pytest.raises(RuntimeError, match="Optimal parameters not found"):
        fit([1.0, 2.0, 5.0], 2, 1.0)
    with pytest.raises(ValueError, match="infs or NaNs"):
        fit([1.0, math.nan, 5.0], 99, 1.0)
    with pytest.warns(optimize.OptimizeWarning, match="Covariance"):
        assert np.isinf(fit([1.0, 2.0, 5.0], 99, 0.0)).all()


def test_what_the_function_raises_can_be_caught():
    def solve(k):
        try:
            return {"x": optimize.fsolve(lambda x: math.log(x[0]) + 9 * k - 9, 5)[0]}
        except ValueError:
            return {"x": -1.0}

    assert_as_scipy(solve, "cpu", RATES)


def test_least_squares(device):
    def fits(y: shoal.Row):
        def residuals(p, y, *, times):
            return decay(times, *p) - y

        found = optimize.least_squares(
            *(residuals, [1, 1, 0]),
            **{"bounds": (0, [2, 9, np.inf]), "loss": "soft_l1", "f_scale": 0.1, "ftol": 1e-13},
            **{"x_scale": [1, 1, 0.1], "args": (y,), "kwargs": {"times": TIMES}},
        )
        names = "x", "cost", "fun", "jac", "grad", "optimality", "active_mask", "success"
        return {name: found[name] for name in names}

    assert_as_scipy(fits, device, DATA, rtol=1e-5, atol=1e-5)


def test_curve_fit(device):
    def fits(y: shoal.Vec[30], count):
        p, covariance = optimize.curve_fit(decay, TIMES[:count], y[:count], sigma=1 + TIMES[:count])
        return {"p": p, "covariance": covariance}

    assert_as_scipy(fits, device, DATA, np.array([30, 12, 21]), rtol=1e-3)


def test_the_forms_of_curve_fit():
    def plane(x, a, b):
        return a * x[0] + b * x[1]

    def fits(k):
        y, x = [k, 1, 2, 4], ([0, 1, 2, 3], [1, 1, 1, 2])
        sigma = np.eye(4) + 0.5
        slopes = lambda x, a, b: np.transpose(x)  # noqa: E731
        p, covariance = optimize.curve_fit(plane, x, y, None, sigma, True, jac=slopes)
        line, gappy = functools.partial(plane, b=k), [k, math.nan, 2, 4]
        q, spread = optimize.curve_fit(line, x, gappy, bounds=(0, 9), nan_policy="omit")
        return {"p": p, "covariance": covariance, "q": q, "spread": spread}

    assert_as_scipy(fits, "cpu", RATES, rtol=1e-5)


def test_a_long_fit_in_float32_is_a_short_loop_that_refills(device):
    times = np.linspace(0, 4, 3000, dtype=np.float32)
    data = decay(times, 2, RATES[:, None], 1) + 0.05 * np.sin(999 * times)

    @shoal.kernel(device=device)
    def fit(t: shoal.Table, y: shoal.Row):
        return optimize.curve_fit(decay, t, y)[0]

    arguments = times, data.astype(np.float32)
    found, code = fit(*arguments), fit.source(*arguments, target="ir")
    assert found.dtype == np.float32
    assert np.allclose(found, [fit.python(times.astype(float), y) for y in data], rtol=1e-4)
    assert "step:\n    solving loop" in code and code.count("\n") < 2000


def test_minimize(device):
    def minima(k):
        free = optimize.minimize(valley, [-1, 1], args=k, options={"gtol": 1e-6})
        held = optimize.minimize(valley, [1, 1], (k,), bounds=[(None, k / 2), (0, None)], tol=1e-12)
        return {
            "free": [*free.x, free.fun, *free.jac, free.status, free.success],
            "held": [*held.x, held.fun, *held.jac, held.status, held.success],
        }

    assert_as_scipy(minima, device, RATES, atol=1e-5)


def test_the_forms_of_minimize():
    def minima(k):
        both = lambda p: (k * optimize.rosen(p), k * optimize.rosen_der(p))  # noqa: E731
        inside = optimize.Bounds(0, k)
        bowl = optimize.minimize(lambda x: k * (x - 3) ** 2, 0)
        return {
            "outside": optimize.minimize(both, [0, 0], jac=True, bounds=OUTSIDE, method="TNC").x,
            "inside": optimize.minimize(both, [0, 0], jac=True, bounds=inside, tol=1e-12).x,
            "bowl": [bowl.x[0], bowl.hess_inv[0, 0]],
        }

    assert_as_scipy(minima, "cpu", RATES, atol=1e-4)


@pytest.mark.parametrize("real", [np.float32, np.float64][: 1 + IS_LONG])
def test_only_a_minimum_is_a_success(real):
    functions = (
        *(lambda x: x, np.sqrt, lambda x: np.log(x - 2)),
        *(lambda x: 50 * x - np.log(x), lambda x: 1e6 + 1e5 * np.cosh(x - 0.3)),
    )

    @shoal.kernel
    def solve(which, start):
        def function(p):
            terms = [np.where(which == at, f(p[0]), 0) for at, f in enumerate(functions)]
            return sum(terms) + (p[1] - 2) ** 2

        found = optimize.minimize(function, [start, start])
        return found.x, found.success

    x, success = solve(np.arange(5), real(1))
    assert success.tolist() == [False] * 3 + [True] * 2
    assert np.allclose(x[3:], [[0.02, 2], [0.3, 2]], atol=1e-4)


def _constrained_minimum(k):
    disc = optimize.NonlinearConstraint(lambda p: p @ p, -np.inf, k / 4)
    line = {"type": "eq", "fun": lambda p, k: p[2] - k * p[0], "args": (k,)}
    found = optimize.minimize(
        lambda p: valley(p, 1) + p[2], [0, 0, 1], constraints=[disc, line], tol=1e-13
    )
    return np.append(found.x, [found.fun, found.success])


def test_constraints(device):
    def minima(k):
        apart = [{"type": "ineq", "fun": lambda p: k - p[0]}, optimize.LinearConstraint([1], 0.5)]
        found = optimize.minimize(lambda p: p[0] ** 2, 1, constraints=apart)
        return {"found": _constrained_minimum(k), "is_feasible": found.success}

    assert_as_scipy(minima, device, RATES, atol=1e-6)


def test_the_simplex_needs_no_slopes(device):
    def minima(k):
        rough = optimize.minimize(
            lambda p: max(abs(p[0] - k), 2 * abs(p[1] + p[0])), [1, 1], method="Nelder-Mead"
        )
        stairs = lambda p: math.floor(10 * abs(p[0] - 5 * k)) + max(abs(p[1] + 2), 0.1)  # noqa: E731
        stepped = optimize.minimize(stairs, [0, 0], method="Powell", bounds=[(-9, 9), (-1, 9)])
        return {"rough": [*rough.x, rough.success], "stepped": [stepped.fun, stepped.success]}

    assert_as_scipy(minima, device, RATES, atol=2e-4)


def test_a_hidden_slope_is_found_by_differences():
    def cube_root(a):
        low, high = 0.0, 9.0
        for _ in range(52):
            middle = (low + high) / 2
            low, high = (middle, high) if middle**3 < a else (low, middle)
        return low

    @shoal.kernel
    def least(k):
        return optimize.least_squares(lambda p: [cube_root(p[0]) - k, p[0] - 2], 1).x[0]

    assert np.allclose(least(RATES), interpreted(least, RATES), rtol=1e-5)
    with pytest.raises(shoal.CompileError, match="hides its own"):
        shoal.grad(least)(RATES)


def _root(k):
    return optimize.fsolve(circle, [1, 1], args=k)


def _fit(k):
    y = np.exp(-k * TIMES**2)
    model = lambda t, a, rate: a * np.exp(-rate * t)  # noqa: E731
    p, covariance = optimize.curve_fit(model, TIMES, y, ftol=1e-15, xtol=1e-15)
    return np.append(p, covariance[0])


def _bounded_minimum(k):
    bounds = [(None, k / 2), (None, None)]
    found = optimize.minimize(lambda p: valley(p, k) + k * p[1], [0, 0], bounds=bounds, tol=1e-13)
    return np.append(found.x, [found.fun, found.jac[0]])


def _bounded_fit(k):
    def residuals(p):
        return p[0] * np.exp(-p[1] * TIMES) - np.exp(-k * TIMES)

    tolerances = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15}
    found = optimize.least_squares(
        residuals, [1, 0], bounds=(-1, [2, k * k]), loss="cauchy", **tolerances
    )
    return np.append(found.x, [found.cost, found.fun[1], found.jac[1, 1], found.grad[1]])


def _nested(k):
    def inner(p):
        return optimize.brentq(lambda z: z**3 + z - p, -5, 5)

    return optimize.minimize(lambda p: np.cosh(inner(p[0]) - k) + p[0] ** 2, 0, tol=1e-13).x


SLOW_SOLUTIONS = [_root, _bounded_fit, _constrained_minimum, _nested] * IS_LONG


@pytest.mark.parametrize("solution", [_fit, _bounded_minimum, *SLOW_SOLUTIONS])
def test_slopes_are_those_of_the_solution(solution):
    step = 1e-4
    values = shoal.kernel(solution)(0.6 + step * np.array([-1, 0, 1]))

    @shoal.kernel
    def slopes(k):
        return shoal.jacfwd(solution)(k), shoal.vjp(lambda k: np.sum(solution(k)), k)[1](1.0)[0]

    forward, reverse = slopes(0.6)
    assert np.allclose(forward, (values[2] - values[0]) / (2 * step), atol=1e-6)
    assert reverse == pytest.approx(forward.sum())


def test_second_slopes_and_those_that_do_not_exist():
    @shoal.kernel
    def bend(a):
        return shoal.grad(shoal.grad(lambda a: optimize.fsolve(lambda x: x * x - a, 1)[0]))(a)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert np.allclose(bend([4.0, -1.0]), [-1 / 32, math.nan], equal_nan=True)

    def on_a_kink(k):
        return optimize.minimize(lambda p: abs(p[0] - k), 2, method="Nelder-Mead").x[0]

    assert math.isnan(shoal.grad(on_a_kink)(0.3))
    with pytest.raises(shoal.CompileError, match="hess_inv depends on the path"):
        shoal.grad(lambda k: optimize.minimize(valley, [0, 0], k).hess_inv[0, 0])(0.3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda k: optimize.minimize(valley, [0, 0], k, "Simplex").x, "one of bfgs"),
        (lambda k: optimize.minimize(valley, [0, 0], k, options={"tol": 1}).x, "no option 'tol'"),
        (lambda k: optimize.minimize(valley, [0, 0], k, callback=print).x, "takes no callback"),
        (lambda k: optimize.minimize(valley, [0, 0], k, "BFGS", bounds=OUTSIDE).x, "no bounds"),
        (lambda k: optimize.minimize(valley, [0, 0], k, constraints={"fun": sum}).x, "a dict with"),
        (lambda k: optimize.minimize(circle, [0, 0], k).x, "one number"),
        (lambda k: optimize.fsolve(circle, [1, 1, 1], k), "2 numbers for 3 unknowns"),
        (lambda k: optimize.fsolve(circle, [1, 1], k, tol=1), "unexpected keyword"),
        (lambda k: optimize.fsolve(lambda x: x - 1j * k, 1), "complex"),
        (lambda k: optimize.least_squares(lambda x: x - k, 1, loss="l1").x, "one of linear"),
        (lambda k: optimize.curve_fit(lambda t, *p: t, TIMES, k * TIMES)[0], "Give p0"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(shoal.CompileError, match=message):
        shoal.kernel(call)(RATES)
