"""SciPy's root finders for functions of one number, against SciPy and closed forms."""

import math
import warnings

import numpy as np
import pytest
from scipy import optimize

import shoal
from tests.support import interpreted

RATES = np.random.default_rng(0).uniform(0.1, 3, 40)


def wavy(x, p):
    return math.sin(3 * p * x) + 0.3 * x - 0.2


def slope(x, p):
    return 3 * p * math.cos(3 * p * x) + 0.3


def with_two_slopes(x, p):
    return wavy(x, p), slope(x, p), -9 * p * p * math.sin(3 * p * x)


def fields(r):
    return [r.root, r.iterations, r["function_calls"], r.converged and r.flag == "converged"]


def test_each_method_finds_the_root_that_scipy_finds_in_as_many_steps(device):
    @shoal.kernel(device=device, max_steps=1)
    def solve(p):
        methods = ("brentq", "brenth", "Ridder", "bisect")
        found = [optimize.root_scalar(wavy, p, method, [-5, 6]) for method in methods]
        found.append(optimize.root_scalar(wavy, (p,), x0=0.1, x1=0.2))
        found.append(optimize.root_scalar(wavy, p, x0=0, fprime=slope, options={"xtol": 1e-6}))
        found.append(optimize.root_scalar(with_two_slopes, p, x0=0.1, fprime2=True))
        found.append(optimize.newton(wavy, 0, args=[p], full_output=True)[1])
        found.append(optimize.bisect(wavy, -5, 6, p, maxiter=5, full_output=True, disp=False)[1])
        return np.array([fields(each) for each in found])

    found, expected = solve(RATES), interpreted(solve, RATES)
    np.testing.assert_allclose(found[..., 0], expected[..., 0], atol=1e-11)
    np.testing.assert_array_equal(found[..., 3], expected[..., 3])
    assert np.all(np.mean(found[..., 1:3] == expected[..., 1:3], axis=0) >= 0.8)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_default_tolerances_suit_the_type(device, dtype):
    @shoal.kernel(device=device)
    def cube_roots(p):
        def f(x):
            return math.exp(3 * math.log(x)) - p

        return (
            optimize.toms748(f, 1e-3, 200),
            optimize.newton(f, p),
            optimize.newton(f, p, lambda x: 3 * x * x),
            optimize.root_scalar(lambda x: math.sqrt(x) - p ** (1 / 6), x0=0).root,
            optimize.fixed_point(lambda x: math.sqrt(p / x), 1),
            optimize.fixed_point(lambda x: np.sqrt(p / x[::-1]), [1, 2], method="iteration")[0],
            abs(optimize.newton(lambda z: z**3 + p, p * (1 + 1j))),
        )

    p = np.geomspace(0.1, 1e3, 300, dtype=dtype)
    for found in cube_roots(p):
        assert found.dtype == dtype
        np.testing.assert_allclose(found, np.cbrt(p), 3e-6 if dtype == np.float32 else 2e-8)


def test_a_sample_fails_or_says_so_as_in_scipy(device):
    @shoal.kernel(device=device)
    def attempts(p):
        try:
            between = optimize.brentq(lambda x: np.sqrt(x + p) - 2, 0, 2)
        except ValueError:
            between = -1.0
        try:
            stepped = optimize.newton(lambda x: x * x - p, 1.5, lambda x: 2 * x)
        except RuntimeError:
            stepped = -1.0
        return between, stepped, optimize.root_scalar(np.sqrt, bracket=(min(p, 0), 1)).converged

    p = np.array([-1.0, 1.0, 3.0])
    np.testing.assert_allclose(attempts(p), interpreted(attempts, p))
    with pytest.raises(ValueError, match=r"Sample 2 .* different signs"):
        shoal.kernel(lambda p: optimize.brentq(lambda x: x - p, -2, 2))(p)
    flat = shoal.kernel(lambda p: optimize.newton(lambda x: p, 0.0, disp=False))
    with pytest.warns(RuntimeWarning, match="slope of zero"):
        flat(p)


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda p: optimize.root_scalar(np.sin, x0=p, method="chord"), "no method 'chord'"),
        (lambda p: optimize.root_scalar(np.sin, x0=p, method="halley"), "needs fprime"),
        (lambda p: optimize.root_scalar(np.sin, x0=p, options={"k": 2}), "no option 'k'"),
        (lambda p: optimize.root_scalar(np.sin, x0=p).x, "has no 'x'"),
        (lambda p: optimize.newton(np.sin, [p, 1]), "x0 is one number"),
        (lambda p: optimize.brentq(lambda x: [x, x], 0, p), "one number"),
        (lambda p: optimize.brentq(np.sin, -1, p, xtol=0), "must be positive"),
    ],
)
def test_what_is_not_understood_is_refused(call, reason):
    with pytest.raises(shoal.CompileError, match=reason):
        shoal.kernel(call)(RATES)


def test_slopes_follow_the_implicit_rule(device):
    def cube_root(p):
        by_bisection = optimize.bisect(lambda x: x**3 - p, 0, p + 2)
        started_there = optimize.newton(lambda x, p: x**3 - p, by_bisection, args=(p,))
        iterated = optimize.fixed_point(lambda x: np.sqrt(p / x[::-1]), np.ones(2))[1]
        return (by_bisection + started_there + iterated) / 3

    @shoal.kernel(device=device)
    def slopes(p):
        return shoal.vjp(cube_root, p)[1](1.0)[0], shoal.grad(shoal.grad(cube_root))(p)

    np.testing.assert_allclose(slopes(RATES), [RATES ** (-2 / 3) / 3, -2 / 9 * RATES ** (-5 / 3)])


def test_reverse_mode_reaches_a_table_with_no_tape(device):
    @shoal.kernel(device=device)
    def inverse(y, table: shoal.Table):
        return optimize.brentq(lambda x: np.interp(x, (0.0, 1.0, 2.0), table) - y, 0, 2)

    by_y, by_table = shoal.vjp(inverse, np.array([0.5, 3.0]), np.array([0.0, 2.0, 6.0]))[1](1.0)
    np.testing.assert_allclose([*by_y, *by_table], [0.5, 0.25, -0.375, -0.3125, -0.0625])

    def pulled(p):
        return shoal.vjp(lambda p: optimize.brentq(wavy, -5, 6, p), p)[1](1.0)[0]

    assert "store_local" not in shoal.kernel(pulled).source(RATES)


def test_a_search_that_has_failed_has_no_slope():
    root = shoal.kernel(lambda p: optimize.root_scalar(lambda x: x * x - p, x0=1.5).root)
    np.testing.assert_allclose(shoal.grad(root)([4.0, -1.0]), [0.25, np.nan])


@pytest.mark.parametrize("method", ["newton", "secant"])
def test_float32_converges_only_at_a_root(device, method):
    functions = (
        lambda x, p: np.exp(5 * (x - 3000)) - p,
        lambda x, p: (x - 3000) ** 2 + p / 100,
        lambda x, p: (x + 1e5) - 103000 - p,  # a staircase
    )

    @shoal.kernel(device=device)
    def solve(case, p):
        found = optimize.root_scalar(functions[case], p, method, x0=3002.0)
        return found.root - 3000, found.converged

    p = np.linspace(0.5, 3, 200, dtype=np.float32)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        roots, converged = solve(np.arange(3)[:, None], p)
    assert roots.dtype == np.float32
    assert np.all(converged.T == [True, False, True])
    np.testing.assert_allclose(roots[0], np.log(p) / 5, atol=1e-3)
    np.testing.assert_allclose(roots[2], p, atol=0.01)


def test_a_fixed_point_in_float32_may_be_tiny_and_is_no_slow_drift():
    tiny = shoal.kernel(lambda p: optimize.fixed_point(lambda x: np.sqrt(x) * np.sqrt(p), 9 * p))
    np.testing.assert_allclose(tiny(np.float32([1e-25])), 1e-25, rtol=1e-5)
    drift = shoal.kernel(lambda p: optimize.fixed_point(lambda x: x + (x - p) ** 2 + 0.1, p))
    with pytest.raises(RuntimeError, match="failed to converge"):
        drift(np.float32([3000]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_jump_of_any_scale_has_no_slope_but_rounding_is_no_jump(device, dtype):
    def roots(p):
        return np.array(
            [
                optimize.brentq(lambda x: x - 2302 + p / 9 + (10 if x > 2300 + p else -10), 0, 1e4),
                optimize.brentq(lambda x: 1e6 * x - p / 2 + 2 * np.sign(x - p / 1e6), 0, 1e-5),
                optimize.brentq(lambda x: (abs(x) + 1000) - 1000 - p, 0, 9),
            ]
        )

    slopes = shoal.kernel(lambda p: shoal.jacfwd(roots)(p), device=device)(RATES.astype(dtype))
    np.testing.assert_allclose(slopes, [[np.nan, np.nan, 1]] * len(RATES))


def test_a_root_on_the_jump_of_a_remainder_has_no_slope():
    root = shoal.kernel(lambda a: optimize.brentq(lambda x: 2 * x - x % 1e-3 - a, 0, 1))
    np.testing.assert_allclose(shoal.grad(root)([0.5005, 0.5015]), [1, np.nan])


def test_a_root_has_slopes_if_its_function_passes_through_an_infinity():
    doses = np.array([0.0, 1.0])

    @shoal.kernel
    def half(total):
        return optimize.brentq(lambda k: np.sum(1 / (1 + (k / doses) ** 1.5)) - total, 0.1, 9)

    np.testing.assert_allclose(shoal.grad(half)([0.5]), -8 / 3)
