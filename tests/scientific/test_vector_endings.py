"""The vector solvers do not end early: for a faint unknown, on a saddle, or on a plateau."""

import math

import numpy as np
import pytest
from scipy import optimize

import shoal
from tests.scientific.agreement import IS_LONG
from tests.scientific.vector_problems import CURVES, SQUARES, noisy_data, starts_near

TIMES = np.linspace(0.5, 10, 10)


@pytest.mark.parametrize("real", [np.float64, np.float32][: 1 + IS_LONG])
@pytest.mark.parametrize("method", ["hybr", "lm"])
def test_an_unknown_with_a_faint_effect_is_solved_for(method, real):
    @shoal.kernel
    def solve(current):
        def equations(v):
            return [1e-15 * np.exp(v[0] / 0.025) - current, v[1] - 5]

        found = optimize.root(equations, [0.6, 5], method=method)
        return found.x[0], found.success

    x, success = solve(np.array([1e-9, 1e-11, -1e-10], real))
    assert success.tolist() == [True, True, False]
    assert np.allclose(x[:2], 0.025 * np.log([1e6, 1e4]), rtol=1e-6)


def test_the_rounding_of_one_equation_does_not_hide_another():
    @shoal.kernel
    def solve(rate):
        found = optimize.root(lambda v: [np.exp(-1e4 / v[0]) - rate, v[1] ** 2 - 2e10], [600, 1e5])
        return found.x[0] if found.success else math.nan

    assert np.allclose(solve([1e-15, -1e-15]), [1e4 / math.log(1e15), math.nan], equal_nan=True)


@pytest.mark.parametrize("method", ["hybr", "lm"])
def test_a_root_at_zero_is_found_to_the_rounding_of_larger_terms(method):
    @shoal.kernel
    def solve(start):
        def equations(v):
            return [np.exp(v[0]) - 1 + 0.3 * v[1], np.cos(v[1]) - 1 + v[1] + v[0]]

        found = optimize.root(equations, [start, start], method=method)
        return np.abs(found.x).max() if found.success else math.nan

    assert np.all(solve(np.geomspace(1e-4, 0.1, 8)) < 1e-15)


def _by_fit(residuals, start):
    return optimize.least_squares(residuals, start)


def _by_bfgs(residuals, start):
    return optimize.minimize(lambda p: np.sum(residuals(p) ** 2), start)


def _by_slsqp(residuals, start):
    limit = {"type": "ineq", "fun": lambda p: 9 - p[2]}
    return optimize.minimize(lambda p: np.sum(residuals(p) ** 2), start, constraints=limit)


@pytest.mark.parametrize("search", [_by_fit, _by_bfgs, _by_slsqp])
def test_a_saddle_is_left_and_a_minimum_is_not(search):
    @shoal.kernel
    def solve(slope):
        found = search(lambda p: (p[1] ** 2 - slope) * TIMES + p[2] - 1, np.zeros(3))
        return found.x, found.success

    x, success = solve([4.0, -1.0])
    assert success.all() and not x[:, 0].any() and x[1, 1] == 0
    assert np.allclose(x[:, 1:], [[2, 1], [0, 1 - TIMES.mean()]], atol=1e-5)


@pytest.mark.parametrize("search", [_by_fit, _by_bfgs, _by_slsqp])
def test_a_minimum_is_not_left_for_a_higher_one(search):
    @shoal.kernel
    def solve(width):
        return search(lambda p: 2 - np.sinc(p[:1] / width), np.zeros(3)).x[0]

    assert not solve(np.geomspace(1e-5, 1e-4, 8)).any()


def test_slopes_lead_on_where_float32_hides_the_gain():
    @shoal.kernel
    def solve(a):
        def bowl(p):
            return 1e4 + 0.01 * (p[0] - a) ** 2 + (p[1] - 1e3) ** 2

        found = optimize.minimize(bowl, [0, 0], method="L-BFGS-B")
        return found.x[0] if found.success else math.nan

    assert np.allclose(solve(np.float32([1, -3])), [1, -3], atol=1e-3)


def test_a_valley_too_narrow_for_float32_is_no_minimum():
    @shoal.kernel
    def solve(start: shoal.Vec[2]):
        found = optimize.minimize(lambda p: np.sum(np.array(SQUARES["beale"][0](p)) ** 2), start)
        return found.success

    assert solve(np.float32([[1, 1], [-5000, 1.0002]])).tolist() == [True, False]


def test_a_fit_that_ends_on_a_plateau_begins_again():
    model, points, _, start, _ = CURVES["meyer"]

    @shoal.kernel
    def fit(y: shoal.Row, p0: shoal.Vec[3]):
        found = optimize.least_squares(lambda p: model(points, *p) - y, p0, method="lm")
        return found.cost if found.success else math.nan

    costs = fit(np.float32(noisy_data("meyer", 100)), np.float32(starts_near(start, 100, 0.4)))
    assert not np.any(costs > 1e3) and np.sum(costs < 1e3) > 70


def test_a_fit_of_pieces_has_slopes():
    def hinge(t, knee):
        return np.piecewise(t, [t < knee], [0, lambda t: t - knee])

    def fit(a):
        return optimize.curve_fit(hinge, TIMES, np.maximum(TIMES - 2 * a, 0), [4])[0][0]

    assert shoal.grad(fit)(2.1) == pytest.approx(2)


@pytest.mark.parametrize("count", [30, 6][: 1 + IS_LONG])
def test_a_fit_through_an_infinity_has_slopes_unless_the_pole_moves(count):
    doses = np.append(0, np.geomspace(0.2, 20, count))

    def fit(half, n, shift):
        def hill(c, base, top):
            return base + top / (1 + (half / (c + shift)) ** n)

        return optimize.curve_fit(hill, doses, np.tanh(doses / 3))[0][1]

    def exact(half, n):
        shares = np.append(0, 1 / (1 + (half / doses[1:]) ** n))
        return np.polyfit(shares, np.tanh(doses / 3), 1)[0]

    slopes = np.ravel(shoal.grad(shoal.kernel(fit), (0, 1, 2))([2.0], 1.5, 0.0))
    expected = optimize.approx_fprime([2, 1.5], lambda p: exact(*p))
    np.testing.assert_allclose(slopes, [*expected, math.nan], rtol=1e-5)


def test_a_count_is_too_many_pieces():
    data = np.linspace(0, 3, 500)
    with pytest.raises(shoal.CompileError, match="hides its own"):
        shoal.grad(lambda a: optimize.fsolve(lambda p: np.mean(data < p[0]) + p - a, 1)[0])(1.1)


@pytest.mark.skipif(not IS_LONG, reason="it compiles second slopes")
def test_a_minimum_on_a_small_kink_or_jump_has_no_slope():
    def least(a, kink, jump):
        def bowl(p):
            return (p[0] - 2 * a) ** 2 + kink * abs(p[0] - a) + (jump if p[0] > a else 0.0)

        options = {"xatol": 1e-9, "fatol": 1e-15}
        return optimize.minimize(bowl, a / 2, method="Nelder-Mead", options=options).x[0]

    slopes = shoal.kernel(lambda a, kink, jump: shoal.grad(least)(a, kink, jump))
    found = slopes(1e-4, [1e-3, 0, 0, 1e-5], [0, 1e-6, 1.2e-8, 0])
    assert np.allclose(found, [math.nan, math.nan, math.nan, 2], equal_nan=True)


@pytest.mark.parametrize("distance", [np.linalg.norm, lambda v: np.sqrt(v @ v)][: 1 + IS_LONG])
def test_a_minimum_on_the_tip_of_a_cone_has_no_slope(distance):
    def least(a):
        def bowl(p):
            return distance(p - a) + 0.1 * np.sum((p - 3 * a) ** 2)

        return optimize.minimize(bowl, [0.3, 0.1], method="Nelder-Mead", tol=1e-10).x[0]

    assert np.allclose(shoal.grad(shoal.kernel(least))([1.0, 9.0]), [math.nan, 3], equal_nan=True)
