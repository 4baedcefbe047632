"""A solve that reports success has met its tolerance: between steps, at any scale, in any type."""

import math

import numpy as np
import pytest
import scipy.integrate

import shoal
from shoal.ode import Status, solve_ivp, solve_sde
from tests.ode.support import decay, front
from tests.support import assert_identical

ONE = np.ones(1, np.float32)


def follower(t, y, stiffness):
    """Its solution is `front`."""
    return stiffness * (front(t) - y) + 5 / np.cosh(5 * (t - 5)) ** 2 - 0.1 * np.sin(t)


@pytest.mark.parametrize(
    ("method", "stiffest", "tolerances"),
    [("RK45", 3, 15), ("Tsit5", 3, 15), ("DOP853", 3, 120), ("Rodas", 9, 5)],
)
def test_values_between_steps(device, method, stiffest, tolerances):
    stiffnesses = np.logspace(1, stiffest, 17)
    for rtol in (1e-3, 1e-6, 1e-9):
        for count, (start, end) in ((201, (0.0, 10.0)), (7, (0.0, 10.0)), (41, (10.0, 0.0))):
            times = np.linspace(start, end, count)
            sol = solve_ivp(
                follower, (start, end), [front(start)], method, times, rtol=rtol, atol=1e-12,
                args=(stiffnesses * np.sign(end - start),), device=device,
            )  # fmt: skip
            np.testing.assert_allclose(sol.y[:, 0] / front(times), 1, rtol=tolerances * rtol)


def test_a_stiff_solutions_events_are_found_and_exact(device):
    def zero(t, y, stiffness):
        return y[0]

    zero.terminal = 3
    sol = solve_ivp(
        lambda t, y, stiffness: stiffness * (np.cos(t) - y) - np.sin(t), (0, 100), [1.0], "Rodas",
        events=zero, args=(np.logspace(2, 9, 8),), rtol=1e-6, atol=1e-9, device=device,
    )  # fmt: skip
    np.testing.assert_allclose(sol.t_events[0], 0.5 * np.pi, atol=1e-6)
    np.testing.assert_allclose(sol.t_final, 2.5 * np.pi, atol=1e-6)


def test_a_stiff_jump_is_followed_or_fails(device):
    times, rates = np.linspace(0, 2, 9), np.float32(10.0 ** np.arange(1, 19, 0.02))
    starts = -np.random.default_rng(0).random(len(rates))
    sol = solve_ivp(
        lambda t, y, rate: rate * ((t > 1) - y), (starts, 2), [0], "Rodas", times,
        events=lambda t, y, _: y[0] - 0.5, args=(rates,), device=device,
    )  # fmt: skip
    ok = sol.success
    assert ok[rates < 1e8].all() and (sol.status[~ok] == Status.STEP_TOO_SMALL).all()
    exact = -np.expm1(-np.outer(rates, np.maximum(times - 1, 0)))
    np.testing.assert_allclose(sol.y[ok, 0], exact[ok], atol=1e-3)
    np.testing.assert_allclose(sol.t_events[0][ok], 1 + math.log(2) / rates[ok], atol=1e-4)


def test_rodas_with_a_function_that_has_no_complex_derivative(device):
    sol = solve_ivp(
        lambda t, y: 1j * abs(y) ** 2 * y, (0, 10), [1 + 0j], "Rodas", rtol=1e-6, device=device
    )
    assert abs(sol.y_final[0] - np.exp(10j)) < 1e-5


def spring(t, y, scale):
    """One component stays 0, and two start there."""
    return y[1], -y[0] * (1 + (y[0] / scale) ** 2), 0, y[0]


SINGLE, DOUBLE = np.float32([1e-36, 1e-24, 1, 1e25, 1e36]), np.array([1e-306, 1e-170, 1e170, 1e306])


@pytest.mark.parametrize(
    ("method", "scales"),
    [("RK45", SINGLE), ("Tsit5", DOUBLE), ("DOP853", DOUBLE), ("Rodas", SINGLE)],
)
def test_without_atol_the_scale_of_the_state_does_not_matter(device, method, scales):
    start, times = np.array([1, 0, 0, 0], scales.dtype), [3.2, 6]
    exact = scipy.integrate.solve_ivp(
        spring, (1, 6), start, t_eval=times, args=(1,), rtol=1e-9, atol=1e-9
    )
    sol = solve_ivp(
        spring, (1, 6), np.outer(scales, start), method, times, args=(scales,), rtol=1e-4, atol=0,
        device=device,
    )  # fmt: skip
    assert abs(sol.y / scales[:, None, None] - exact.y).max() < 2e-3


def test_without_atol_a_state_can_leave_0_and_return_to_it(device):
    def fun(t, y, kind):
        rise = 6 * max(t - 1, 0) ** 5 if kind == 0 else t > 1 if kind == 1 else t > 0
        return -y if kind == 3 else rise + 0 * y

    ends, y0 = np.float32([2, 2, 1, 2000]), np.float32([[0], [0], [0], [1]])
    sol = solve_ivp(fun, (0, ends), y0, args=(range(4),), atol=0, max_steps=9999, device=device)
    assert sol.success.all()
    np.testing.assert_allclose(sol.y_final[:, 0], [1, 1, 1, 0], rtol=1e-3, atol=1e-37)


@pytest.mark.parametrize(
    ("changes", "computed"),
    [
        ({}, 4),
        ({"rtol": 2e-5, "atol": 0, "t_span": (0, 10), "max_step": 0.1}, 4),
        ({"t_span": (100, 101)}, 4),
        ({"t_span": (0.1, shoal.asarray(ONE))}, 4),
        ({"y0": np.ones(1, np.float16)}, 4),
        ({"t_span": (0, [1]), "t_eval": np.linspace(0, 1, 10_001)}, 4),
        ({"method": "Rodas"}, 8),
        ({"atol": 1e-30}, 8),
        ({"rtol": 1e-6}, 8),
        ({"rtol": [1e-6]}, 8),
        ({"y0": np.ones(1, np.float16), "rtol": 1e-6}, 8),
        ({"t_span": (1e4, 1e4 + 1)}, 8),
        ({"t_span": (1e4 * ONE, 1e4 * ONE + 1)}, 8),
        ({"t_span": (0, shoal.asarray([1]))}, 8),
        ({"max_step": 1e-5}, 8),
        ({"atol": 0, "t_span": (0, 1e6)}, 8),
        ({"atol": 0, "math": "approximate"}, 8),
        ({"args": (1e-50,)}, 8),
    ],
)
def test_float32_is_used_only_where_it_is_enough(changes, computed):
    def width(t, y, unused):
        return [np.array([0.1]).itemsize + y.itemsize]

    given = {"t_span": (0, 1), "y0": ONE, "args": (1.0,)} | changes
    sol = solve_ivp(width, **given)
    y, length = np.asarray(sol.y_final), np.asarray(sol.t_final) - np.asarray(given["t_span"][0])
    assert y.dtype == np.asarray(sol.t_final).dtype == np.float32
    assert (y.item() - 1) / length.item() == pytest.approx(2 * computed, rel=1e-3)


def test_a_tight_tolerance_changes_nothing_but_the_type_of_the_results(device):
    def swing(t, y, stiffness):
        return y[1], -np.sqrt(stiffness / 3) * y[0]

    def solve(stiffnesses):
        return solve_ivp(
            swing, (0, 300), [1, 0], "Tsit5", np.linspace(0, 300, 8), args=(stiffnesses,),
            events=lambda t, y, _: y[0], rtol=1e-10, atol=1e-10, device=device,
        )  # fmt: skip

    single, double = solve(np.float32([2, 5])), solve(np.array([2.0, 5]))
    for name in ("t", "y", "t_final", "y_final", "t_events", "y_events"):
        assert_identical(np.array(getattr(single, name)), np.float32(getattr(double, name)))
    exact = np.cos((np.array([2, 5]) / 3) ** 0.25 * 300)
    np.testing.assert_allclose(single.y_final[:, 0], exact, atol=2e-7)


def test_float64_in_a_graph_of_float32(device):
    rates = shoal.asarray(np.float32([1, 2]), device)
    with shoal.Graph(device) as graph:
        sol = solve_ivp(decay, (0, 9), [1], args=(rates,), rtol=1e-9, atol=1e-15)
    graph()
    np.testing.assert_allclose(sol.y_final.numpy()[:, 0], np.exp([-9, -18]), rtol=2e-7)


def test_an_end_in_float32_is_the_time_of_t_eval_that_rounds_to_it(device):
    ends = np.float32([0.7, 0.1, 0.3])
    sol = solve_ivp(decay, (0, ends), [1], t_eval=[0.1, 0.7], args=(1,), rtol=1e-9, device=device)
    expected = np.exp([[-0.1, -0.7], [-0.1, np.nan], [-0.1, np.nan]])
    np.testing.assert_allclose(sol.y[:, 0], expected, rtol=1e-5)


def test_times_that_float32_cannot_tell_apart(device):
    origin, elapsed = 1.7e9, np.array([0, 7.5, 30])
    with pytest.warns(shoal.AccuracyWarning, match="nearer origin"):
        sol = solve_ivp(
            lambda t, y, a: [a * np.cos(t - origin)], (origin, [origin + 30, origin + 7]), [0],
            t_eval=origin + elapsed, args=(ONE,), rtol=1e-4, device=device,
        )  # fmt: skip
    np.testing.assert_allclose(sol.y[:, 0], [np.sin(elapsed), [0, np.nan, np.nan]], atol=2e-3)


def test_a_float32_state_far_from_the_origin(device):
    common = {"t_span": (1.7e9, 1.7e9 + 30), "y0": ONE, "args": (0.1,), "device": device}
    with pytest.warns(shoal.AccuracyWarning, match="nearer origin"):
        ordinary = solve_ivp(decay, **common)
    with pytest.warns(shoal.AccuracyWarning, match="nearer origin"):
        stochastic = solve_sde(decay, lambda t, y, rate: 0, dt=0.01, seed=1, **common)
    for sol in (ordinary, stochastic):
        assert sol.y_final.dtype == np.float32
        assert sol.y_final[0] == pytest.approx(math.exp(-3), rel=3e-3)


@pytest.mark.parametrize(("far", "length"), [(10**8, 3), (1e4, 0.1)])
def test_a_short_span_beside_a_long_one(device, far, length):
    ends, rates = ([0, far, 5], [far, far + length, 5]), np.float32([1 / far, 3 / length, 1])
    with pytest.warns(shoal.AccuracyWarning, match="nearer origin"):
        sol = solve_ivp(decay, ends, ONE, args=(rates,), rtol=1e-4, device=device)
    np.testing.assert_allclose(sol.y_final[:, 0], np.exp([-1, -3, 0]), rtol=5e-4)


def test_ends_beyond_the_range_of_float32(device):
    sol = solve_ivp(lambda t, y: 1e30 + 0 * y, (0, [1e-9, 1e-50]), 0 * ONE, device=device)
    np.testing.assert_allclose(sol.y_final[:, 0], [1e21, 1e-20], rtol=1e-5)


@pytest.mark.parametrize("elapsed", [[0.011], [0, 0.033, 0.07]])
def test_close_times_in_a_long_span(device, elapsed):
    times = 1e4 + np.array(elapsed)
    sol = solve_ivp(decay, (1e4, 1.3e4), ONE, t_eval=times, args=(10,), rtol=1e-4, device=device)
    np.testing.assert_allclose(sol.y[0], np.exp(-10 * np.array(elapsed)), rtol=3e-4)


def test_a_product_of_small_states_in_float32(device):
    sol = solve_ivp(lambda t, y: -1e25 * y**2, (0, 100), 1e-24 * ONE, atol=1e-33, device=device)
    np.testing.assert_allclose(sol.y_final, 1e-24 / 1001, rtol=1e-2)


def robertson(t, y):
    slow, fast, back = 0.04 * y[0], 3e7 * y[1] ** 2, 1e4 * y[1] * y[2]
    return back - slow, slow - back - fast, fast


def van_der_pol(t, y):
    return y[1], 1000 * (1 - y[0] ** 2) * y[1] - y[0]


@pytest.mark.parametrize(
    ("fun", "end", "y0"), [(robertson, 1e9, [1, 0, 0]), (van_der_pol, 1000, [2, 0])]
)
def test_stiff_systems_in_float32(device, fun, end, y0):
    exact = scipy.integrate.solve_ivp(fun, (0, end), y0, "LSODA", rtol=1e-9, atol=1e-18)
    sol = solve_ivp(fun, (0, end), np.float32(y0), "Rodas", rtol=1e-4, atol=1e-12, device=device)
    assert sol.success and sol.y_final.dtype == np.float32
    np.testing.assert_allclose(sol.y_final, exact.y[:, -1], rtol=1e-3)


def test_a_state_that_outgrows_the_results_type_is_a_failure(device):
    sol = solve_ivp(decay, (0, 100), [1], args=(np.float32([-1, -0.5]),), rtol=1e-8, device=device)
    assert sol.status.tolist() == [Status.NOT_FINITE, Status.FINISHED]


def test_short_steps_in_float32_add_up(device):
    common = {"t_span": (0, 1), "y0": ONE, "args": (-0.005,), "device": device}
    for sol in (
        solve_ivp(decay, method="RK4", max_step=1e-5, **common),
        solve_sde(decay, lambda t, y, rate: 0, dt=1e-5, seed=1, **common),
    ):
        assert sol.y_final[0] == pytest.approx(math.exp(0.005), rel=1e-6)
