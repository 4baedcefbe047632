"""SciPy's minimisers of functions of one number, against SciPy and closed forms."""

import math

import numpy as np
import pytest
from scipy import optimize

import shoal
from tests.support import interpreted

RATES = np.random.default_rng(0).uniform(0.1, 3, 40)


def dimpled(x, p):
    return math.sin(3 * p * x) + 0.1 * (x - p) ** 2


def test_each_method_finds_the_minimum_that_scipy_finds(device):
    @shoal.kernel(device=device, max_steps=1)
    def solve(p):
        found = [
            optimize.minimize_scalar(dimpled, args=p),
            optimize.minimize_scalar(dimpled, (-20, p, 25), args=(p,), tol=1e-6),
            optimize.minimize_scalar(dimpled, bounds=(-1, p), args=p),
            optimize.minimize_scalar(dimpled, bounds=[0, 3], args=p, options={"maxiter": 6}),
            optimize.minimize_scalar(dimpled, [p, p + 0.1], args=p, method="Golden"),
        ]
        return np.array([[r.x, r["fun"], r.success, r.nit, r.nfev] for r in found]), found[3].status

    (found, status), (expected, theirs) = solve(RATES), interpreted(solve, RATES)
    np.testing.assert_allclose(found[..., :3], expected[..., :3], atol=1e-5)
    np.testing.assert_array_equal(status, theirs)
    assert np.all(np.median(np.abs(found - expected)[:, :4, 3:], axis=0) == 0)


def test_float32_converges(device):
    @shoal.kernel(device=device)
    def logarithms(p):
        def f(x):
            return math.exp(x) - p * x

        return optimize.brent(f), optimize.golden(f, brack=(0, 2)), optimize.fminbound(f, -4, 4)

    p = np.append(RATES, 1).astype(np.float32)
    np.testing.assert_allclose(logarithms(p), [np.log(p)] * 3, atol=3e-3)


def test_failures_are_scipys():
    @shoal.kernel
    def attempts(p):
        try:
            x = optimize.brent(lambda x: (x - p) ** 2, brack=(0, 1, 2))
        except ValueError:
            x = -1.0
        flat = optimize.minimize_scalar(lambda x: max(p - 2, 0) * (x - 3) ** 2)
        return x, flat.success, optimize.fminbound(np.sqrt, p - 9, 1, full_output=True, disp=0)[2]

    p = np.array([0.9, 9.5])
    np.testing.assert_allclose(attempts(p), interpreted(attempts, p))
    with pytest.warns(optimize.OptimizeWarning, match="not converged"):
        shoal.kernel(lambda p: optimize.fminbound(np.cos, 0, p, maxfun=3))(p)


@pytest.mark.parametrize(
    ("keywords", "reason"),
    [
        ({"method": "newton"}, "no method 'newton'"),
        ({"method": "bounded"}, "needs bounds"),
        ({"method": "brent", "bounds": (0, 1)}, "no other takes them"),
        ({"options": {"xatol": 1e-3}}, "no option 'xatol'"),
        ({"bracket": (1, 2, 3, 4)}, "two points or three"),
    ],
)
def test_what_is_not_understood_is_refused(keywords, reason):
    with pytest.raises(shoal.CompileError, match=reason):
        shoal.kernel(lambda p: optimize.minimize_scalar(dimpled, args=p, **keywords).x)(RATES)


def test_a_minimum_moves_with_its_function_or_with_its_bound(device):
    def lowest(p, low):
        found = optimize.minimize_scalar(lambda x: math.exp(x) - p * x, bounds=(low, 5))
        return np.array([found.x, found.fun])

    @shoal.kernel(device=device)
    def slopes(p, low):
        return *shoal.jacfwd(lowest, (0, 1))(p, low), shoal.jacfwd(shoal.jacfwd(lowest))(p, low)

    free, held = np.transpose(slopes(2.0, [0.0, 1.0]), (1, 0, 2))
    np.testing.assert_allclose(free, [[0.5, -math.log(2)], [0, 0], [-0.25, -0.5]], atol=1e-4)
    np.testing.assert_allclose(held, [[0, -1], [1, math.e - 2], [0, 0]], atol=1e-4)


def test_a_minimum_moves_with_a_kink_of_any_scale_and_has_no_slope_on_a_jump(device):
    def lowest(p):
        found = (
            optimize.minimize_scalar(lambda x: abs(x - p) + 0.1 * x * x),
            optimize.minimize_scalar(lambda x: 4 * x - 10 * min(x, 50 * p), bounds=(0, 200)),
            optimize.minimize_scalar(lambda x: abs(1e3 * x - p) + 1e5 * x * x, (0, 1e-3)),
            optimize.minimize_scalar(lambda x: p - x + (2 * x if x > p else 0), bounds=(0, 4)),
        )
        return np.array([[each.x, each.fun] for each in found])

    slopes = shoal.kernel(lambda p: shoal.jacfwd(lowest)(p), device=device)(RATES)
    expected = [[[1, p / 5], [50, -300], [1e-3, p / 5], [np.nan, np.nan]] for p in RATES]
    np.testing.assert_allclose(slopes, expected, rtol=1e-6)


def test_reverse_mode_and_second_slopes_follow_a_kink():
    def minimax(p):
        return optimize.minimize_scalar(lambda x: max(p * x, 1 / x), bounds=(0.1, 9)).fun

    slopes = shoal.kernel(
        lambda p: (shoal.vjp(minimax, p)[1](1.0)[0], shoal.grad(shoal.grad(minimax))(p))
    )
    np.testing.assert_allclose(slopes(RATES), [RATES**-0.5 / 2, -(RATES**-1.5) / 4], rtol=1e-4)


def test_float32_finds_the_kink_at_zero_that_its_values_blur(device):
    @shoal.kernel(device=device)
    def lasso(p):
        return optimize.minimize_scalar(lambda x: (x - p) ** 2 + 3 * abs(x)).fun

    p = RATES.astype(np.float32)
    np.testing.assert_allclose(shoal.grad(lasso)(p), np.minimum(2 * p, 3), atol=3e-3)


def test_a_minimum_moves_with_the_kink_of_a_norm():
    @shoal.kernel
    def least(a):
        def bowl(x):
            return a * np.linalg.norm(np.full(2, x - a)) + 0.1 * (x - 3 * a) ** 2

        return optimize.minimize_scalar(bowl).x

    assert np.allclose(shoal.grad(least)([1e-3, 1.0]), 1)
