"""Slopes of solves, against closed forms and SciPy's solutions of the variational equations."""

import math

import numpy as np
import pytest
import scipy.integrate

import shoal
from shoal.ode import solve_ivp, solve_sde

pytestmark = pytest.mark.filterwarnings("error::shoal.AccuracyWarning")
TIGHT = {"rtol": 1e-9, "atol": 1e-11}
METHODS = {name: TIGHT for name in ("RK45", "Tsit5", "DOP853", "Rodas")} | {
    "RK4": {"max_step": 4e-3}
}


def backwards(function):
    """The gradient by all arguments, by reverse mode."""
    return lambda *args: shoal.vjp(function, *args)[1](1.0)


def decay(t, y, k):
    return -k * y


@pytest.mark.parametrize("method", METHODS)
def test_slopes_by_the_state_the_arguments_and_both_ends(method, device):
    settings = METHODS[method]

    def end(y0, k, t0, t1):
        return solve_ivp(decay, (t0, t1), [y0], method, args=(k,), **settings).y_final[0]

    @shoal.kernel(device=device)
    def both(y0, k, t0, t1):
        return shoal.grad(end, (0, 1, 2, 3))(y0, k, t0, t1), backwards(end)(y0, k, t0, t1)

    # The last two spans run backwards, and are empty.
    y0, k, t0, t1 = 2.0, np.array([0.5, 3.0, 1.0, 2.0]), 0.25, np.array([2.0, 1.0, -1.0, 0.25])
    y = y0 * np.exp(-k * (t1 - t0))
    for found in both(y0, k, t0, t1):
        np.testing.assert_allclose(found, [y / y0, -(t1 - t0) * y, k * y, -k * y], 1e-6, 1e-12)


@pytest.mark.parametrize("method", ["RK45", "DOP853", "Rodas"])
def test_tangents_are_under_error_control_where_the_state_is_at_rest(method):
    def end(y0, push):
        def rate(t, y):
            return push * math.sin(20 * t) - y

        return solve_ivp(rate, (0, 10), [y0], method, rtol=1e-7, atol=1e-12).y_final[0]

    @shoal.kernel
    def both(y0, push):
        return shoal.grad(end, (0, 1))(y0, push), backwards(end)(y0, push)

    forced = (math.sin(200) - 20 * math.cos(200) + 20 * math.exp(-10)) / 401
    for found in both(0.0, 0.0):
        np.testing.assert_allclose(found, [math.exp(-10), forced], rtol=1e-4)


def lorenz(t, y, rho):
    return [10 * (y[1] - y[0]), y[0] * (rho - y[2]) - y[1], y[0] * y[1] - 8 / 3 * y[2]]


TIMES = np.linspace(0, 1, 6)


@shoal.kernel
def path(y0: shoal.Vec[3], rho):
    return solve_ivp(lorenz, (0, 1), y0, "Tsit5", TIMES, args=(rho,), rtol=1e-9, atol=1e-9).y


def test_a_kernel_solves_as_a_call_does_and_its_jacobian_is_the_variational_solution(device):
    def variational(t, z):
        (x, y, w), matrix = z[:3], z[3:].reshape(3, 3)
        jacobian = np.array([[-10, 10, 0], [28 - w, -1, -x], [y, x, -8 / 3]])
        return [*lorenz(t, z, 28.0), *(jacobian @ matrix).ravel()]

    start, kernel = np.array([1.0, 2.0, 3.0]), path.options(device=device)
    exact = scipy.integrate.solve_ivp(
        variational, (0, 1), [*start, *np.eye(3).ravel()], "DOP853", TIMES, rtol=1e-12, atol=1e-12
    ).y
    np.testing.assert_allclose(kernel(start, 28.0), exact[:3], 1e-6)
    matrices = np.moveaxis(exact[3:].reshape(3, 3, -1), -1, 1)
    np.testing.assert_allclose(shoal.jacfwd(kernel)(start, 28.0), matrices, 1e-6, 1e-6)
    value, tangent = shoal.jvp(kernel, (start, 28.0), (np.ones(3), None))
    assert np.array_equal(value, kernel(start, 28.0))
    np.testing.assert_allclose(tangent, matrices.sum(-1), 1e-6, 1e-6)


def test_a_time_of_t_eval_stays_where_it_is_when_an_end_moves():
    @shoal.kernel
    def states(t0, t1):
        return solve_ivp(decay, (t0, t1), [1.0], t_eval=[0, 0.5, 1], args=(2.0,), **TIGHT).y[0]

    by_start, by_end = shoal.jacfwd(states, (0, 1))(0.0, 1.0)
    np.testing.assert_allclose(by_start, 2 * np.exp([0, -1, -2]), 1e-6)
    np.testing.assert_allclose(by_end, 0, atol=1e-6)


def fall(t, y, g, floor):
    return [y[1], -g]


def ground(t, y, g, floor):
    return y[0] - floor


def halfway(t, y, g, floor):
    return y[0] - 5 - floor


ground.terminal = True


def landing(height, g, floor):
    sol = solve_ivp(fall, (0, 99), [height, 0], events=[halfway, ground], args=(g, floor))
    return sol.t_final + sol.y_final[1] + sol.t_events[0] + 2 * sol.y_events[0][1]


def exact_landing(height, g, floor):
    drops = height - floor, height - floor - 5
    times = [np.sqrt(2 * drop / g) for drop in drops]
    return times[0] - g * times[0] + times[1] - 2 * g * times[1]


def test_events_move_to_the_second_order(device):
    def slopes(function):
        @shoal.kernel(device=device)
        def kernel(height, g, floor):
            first = shoal.grad(function, (0, 1, 2))
            second = shoal.grad(shoal.grad(function), (0, 1))
            return (
                *first(height, g, floor),
                *backwards(function)(height, g, floor),
                *second(height, g, floor),
            )

        return kernel(np.array([10.0, 30.0]), 9.81, 1.0)

    np.testing.assert_allclose(slopes(landing), slopes(exact_landing), 1e-8)


def test_a_table_is_learnt_through_a_solve(device):
    knots = np.linspace(-2, 2, 12)

    def swing(t, y, forces):
        return [y[1], np.interp(y[0], knots, forces)]

    @shoal.kernel(device=device)
    def end(x0, forces: shoal.Table):
        return solve_ivp(swing, (0, 3), [x0, 0.0], args=(forces,), rtol=1e-10, atol=1e-12).y_final[
            0
        ]

    starts, forces = np.array([0.5, 1.5]), -np.sin(knots)
    found = shoal.vjp(end, starts, forces)[1](np.ones(2))[1]
    moved = [end(starts, forces + 1e-3 * e) - end(starts, forces - 1e-3 * e) for e in np.eye(12)]
    np.testing.assert_allclose(found, np.sum(moved, 1) / 2e-3, atol=5e-5)


def test_a_failed_solve_has_no_slope_to_trust():
    @shoal.kernel
    def end(y0):
        return solve_ivp(lambda t, y: y * y, (0, 1), [y0], rtol=1e-8, max_steps=500).y_final[0]

    found = shoal.grad(end)([0.5, 2.0])
    assert found[0] == pytest.approx(4, 1e-5) and np.isnan(found[1])


def test_a_complex_state():
    @shoal.kernel
    def end(w):
        return solve_ivp(lambda t, y: 1j * w * y, (0, 2), [1 + 0j], **TIGHT).y_final[0]

    assert shoal.jacfwd(end)(1.5) == pytest.approx(2j * np.exp(3j), 1e-7)


@pytest.mark.parametrize("method", ["Euler", "Milstein"])
def test_an_sde_is_differentiated_along_its_path(method, device):
    @shoal.kernel(device=device, n=5)
    def price(spot, sigma, horizon, rng: shoal.Rng):
        return solve_sde(
            lambda t, y: 0.1 * y,
            lambda t, y: sigma * y,
            (0, horizon),
            [spot],
            method,
            dt=0.01,
            seed=rng,
        ).y_final[0]

    at = np.array([100.0, 0.3, 0.995])
    moved = [price(*(at + step), 7) - price(*(at - step), 7) for step in 1e-6 * np.eye(3)]
    found = shoal.grad(price, (0, 1, 2))(*at, 7)
    np.testing.assert_allclose(found, np.array(moved) / 2e-6, 1e-6)


def test_float32_computes_in_float64_where_it_must():
    @shoal.kernel
    def end(k):
        return solve_ivp(decay, (0, 1), [1.0], args=(k,), rtol=1e-9, atol=1e-12).y_final[0]

    k = np.float32([0.5, 2.0])
    value, slope = shoal.value_and_grad(end)(k)
    assert value.dtype == slope.dtype == np.float32
    np.testing.assert_allclose([value, slope], [np.exp(-k), -np.exp(-k)], 3e-7)


def test_rodas_takes_no_differences_of_a_smooth_function():
    def robertson(t, y):
        a, b, c = 0.04 * y[0], 1e4 * y[1] * y[2], 3e7 * y[1] ** 2
        return [b - a, a - b - c, c]

    def jacobian(t, y):
        u, v, w = 1e4 * y[2], 1e4 * y[1], 6e7 * y[1]
        return [[-0.04, u, v], [0.04, -u - w, -v], [0, w, 0]]

    derived, given = (
        solve_ivp(robertson, (0, 1e5), [1, 0, 0], "Rodas", rtol=1e-7, atol=1e-12, jac=jac)
        for jac in (None, jacobian)
    )
    assert derived.nfev == given.nfev
    np.testing.assert_allclose(derived.y_final, given.y_final, 1e-10)


def by_bisection(x):
    low, high = 0.0, 2.0
    while high - low > 1e-15:
        middle = (low + high) / 2
        low, high = (middle, high) if middle**3 < x**3 else (low, middle)
    return low


def by_bits(x):
    return np.float64(x).view(np.int64).view(np.float64)


def by_stairs(x):
    return np.floor(x * 1e12) / 1e12


@pytest.mark.parametrize("identity", [by_bisection, by_bits, by_stairs, shoal.stop_gradient])
def test_rodas_takes_differences_of_what_has_no_slope(identity):
    def relax(t, y):
        return [1e4 * (1 - identity(y[0])) + (1 - y[0])]

    sol = solve_ivp(relax, (0, 10), [0.5], "Rodas", rtol=1e-6)
    assert sol.n_steps < 100 and sol.y_final[0] == pytest.approx(1, 1e-6)


def test_rodas_starts_at_a_kink():
    k = np.array([1e2, 1e4, 1e5])
    sol = solve_ivp(lambda t, y, k: 1 - k * np.sqrt(np.abs(y)), (0, 1), [0.0], "Rodas", args=(k,))
    np.testing.assert_allclose(sol.y_final[:, 0], k**-2, 1e-3)


def test_rodas_goes_on_where_a_term_overflows():
    def gated(t, y, k):
        return 1e5 * (1 + 0.1 * math.cos(t) - y) + 1 / (1 + np.exp(k * y))

    sol = solve_ivp(gated, (0, 10), [1.0], "Rodas", args=([100.0, 1000.0],))
    assert sol.n_steps.max() < 50
    np.testing.assert_allclose(sol.y_final, 1 + 0.1 * math.cos(10), 1e-3)


def test_rodas_starts_where_a_slope_is_infinite():
    sol = solve_ivp(lambda t, y: 1 - np.sqrt(y), (0, 1), [0.0], "Rodas", rtol=1e-7, atol=1e-9)
    root = math.sqrt(sol.y_final[0])
    assert -2 * (root + math.log(1 - root)) == pytest.approx(1, 1e-5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "Gear"}, "Rodas"),
        ({"dense_output": True}, "t_eval"),
        ({"method": "RK4"}, "max_step"),
        ({"device": "cpu"}, "takes no device="),
        ({"rtol": -1.0}, "rtol must be"),
        ({"args": 2.0}, "args is a tuple"),
        ({"t_eval": 0.5}, "one list"),
        ({"t_eval": [0.5, 2.0]}, "within t_span"),
    ],
)
def test_mistakes_inside_a_kernel_are_explained(settings, message):
    with pytest.raises(shoal.CompileError, match=message):
        shoal.kernel(lambda x: solve_ivp(lambda t, y: -y, (0, 1), [x], **settings).y_final)(1.0)


def test_the_interpreter_solves_and_differentiates_too():
    found = shoal.jacfwd(path, 1).python([1.0, 2.0, 3.0], 28.0)
    np.testing.assert_allclose(found, shoal.jacfwd(path, 1)([1.0, 2.0, 3.0], 28.0), 1e-7, 1e-9)
    np.testing.assert_allclose(
        path.python([1.0, 2.0, 3.0], 28.0), path([1.0, 2.0, 3.0], 28.0), 1e-9
    )


def solved_with(f):
    return shoal.kernel(lambda a: solve_ivp(f, (0, 2), [0.0], args=(a,), rtol=1e-8).y_final[0])


@pytest.mark.parametrize(
    "f",
    [
        lambda t, y, a: [(1 / a if t < a else 0.0) - y[0]],
        lambda t, y, a: np.where(y < 1, a, 3 * a),
    ],
)
def test_a_switch_that_moves_gives_a_warning(f):
    with pytest.warns(shoal.AccuracyWarning, match="compares something that depends on 'a'"):
        shoal.grad(solved_with(f))(1.0)


def test_a_bisection_in_a_solve_gives_a_warning():
    with pytest.warns(shoal.AccuracyWarning, match="'a'"):
        shoal.grad(solved_with(lambda t, y, a: [by_bisection(a)]))(1.0)


def by_newton(t, y, a):
    if a < 0:
        raise ValueError("a is negative")
    x = 5.0
    while abs(x * x - a * a) > 1e-13:
        x = (x + a * a / x) / 2
    return [x]


@pytest.mark.parametrize(
    "f",
    [
        lambda t, y, a: [2 * a if t < 1 else 0.0],
        lambda t, y, a: [max(a, y[0] - 5)],
        lambda t, y, a: [a if shoal.stop_gradient(y[0]) < 5 else y[0] * a / 5],
        by_newton,
    ],
)
def test_other_comparisons_give_none(f):
    assert shoal.grad(solved_with(f))(1.0) == pytest.approx(2, 1e-4)


def test_the_steps_of_reverse_mode_suit_a_tiny_argument():
    @shoal.kernel
    def slope(a):
        def end(a):
            forced = lambda t, y: 1 - y + a * math.sin(20 * t)  # noqa: E731
            return solve_ivp(forced, (0, 10), [1.0], rtol=1e-6, atol=1e-9).y_final[0]

        return shoal.vjp(end, a)[1](1.0)[0]

    exact = (math.sin(200) - 20 * math.cos(200) + 20 * math.exp(-10)) / 401
    np.testing.assert_allclose(slope([0, 1e-9, 1e-5]), exact, 1e-4)


def test_an_sde_has_a_slope_by_an_end_that_is_saved():
    @shoal.kernel
    def final(end, rng: shoal.Rng):
        decay, still = (lambda t, y: -y), (lambda t, y: 0 * y)
        return solve_sde(decay, still, (0, end), [1.0], t_eval=[0, 1], dt=1e-3, seed=rng).y_final[0]

    assert shoal.grad(final)(1.0, 1) == pytest.approx(-1 / math.e, 1e-3)


def test_an_end_has_a_slope_where_a_step_lands_on_it():
    @shoal.kernel
    def final(end):
        return solve_ivp(lambda t, y: [3], (0, end), [0], first_step=0.5, max_step=0.5).y_final[0]

    assert shoal.grad(final)(1.0) == pytest.approx(3)
