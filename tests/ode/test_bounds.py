"""Functions that are not defined beyond a bound of the state, or cease to be stiff."""

import functools

import numpy as np
import pytest
import scipy.integrate

import shoal
from shoal.ode import Status, solve_ivp
from tests.ode.support import event


@pytest.mark.parametrize("method", ["RK45", "Rodas", "BDF"])
def test_a_tank_stays_empty_unless_it_is_pumped(device, method):
    def drained(t, y, outlet, seepage, pump):
        flow = outlet * np.sqrt(2 * y[0]) + seepage * y[0] + pump
        return [-flow, flow]

    outlets, seepages, pumps = [1, 0.37, 0, 1], [0, 0, 1e4, 0], [0, 0, 0, 0.1]
    sol = solve_ivp(
        drained, (0, 10), [1, 0], method, args=(outlets, seepages, pumps), max_steps=50_000,
        device=device,
    )  # fmt: skip
    assert sol.status.tolist() == [Status.FINISHED] * 3 + [Status.NOT_FINITE]
    np.testing.assert_allclose(sol.y_final, [[0, 1]] * 4, atol=1e-6)
    assert sol.n_steps.max() < 5000


@pytest.mark.parametrize("way", [1, -1])
def test_an_event_sees_a_tank_run_dry(device, way):
    empty = event(lambda t, y: y[0], reset=lambda t, y: [1], terminal=3)
    sol = solve_ivp(
        lambda t, y: -way * np.sqrt(y), (0, way * np.inf), [1], events=empty, max_events=3,
        rtol=1e-6, atol=1e-9, device=device,
    )  # fmt: skip
    assert sol.status == Status.EVENT
    np.testing.assert_allclose(sol.t_events[0], way * np.array([2, 4, 6]), 1e-5)


def test_the_moment_at_which_a_tank_is_set_to_0_has_no_slope():
    def empty(t, y):
        return y[0]

    def ends(level):
        sol = solve_ivp(lambda t, y: -np.sqrt(y), (0, 3), [level, 1 + 8 * level], events=empty)
        return np.array([sol.t_events[0], sol.y_final[1]])

    slopes = shoal.jacfwd(shoal.kernel(ends))(1.0)
    assert np.isnan(slopes[0]) and slopes[1] == pytest.approx(4, 1e-2)


def test_rodas_is_not_held_by_the_slope_of_a_root_near_0(device):
    starts = np.array([[0], [1e-300], [1e-30], [1e-18]])
    sol = solve_ivp(
        lambda t, y: 1 - np.sqrt(y), (0, 1), starts, "Rodas", rtol=1e-7, atol=1e-9, device=device
    )
    roots = np.sqrt(sol.y_final)
    np.testing.assert_allclose(-2 * (roots + np.log(1 - roots)), 1, 1e-6)


def valve(t, y, fades):
    if fades:
        return -1e12 * np.exp(-30 * t) * (y - np.cos(t))
    return 1e6 * np.maximum(np.sin(t) - y, 0) - 0.1 * y


@functools.cache
def valves_end(fades):
    found = scipy.integrate.solve_ivp(
        valve, (0, 4), [0], "BDF", args=(fades,), rtol=1e-9, atol=1e-12
    )
    return found.y[0, -1]


@pytest.mark.parametrize("method", ["Rodas", "Radau", "BDF"])
@pytest.mark.parametrize("mass", [None, np.array([[2, 0.5], [0.3, 1]])], ids=["plain", "mass"])
def test_a_jacobian_that_is_no_longer_true_hides_no_error(device, method, mass):
    def beside_a_clock(t, y, fades):
        rates = np.array([valve(t, y[0], fades), np.cos(t)])
        return rates if mass is None else mass @ rates

    for rtol in (1e-3, 1e-6):
        options = {"args": ([0, 1],), "rtol": rtol, "mass": mass, "device": device}
        sol = solve_ivp(beside_a_clock, (0, 4), [0, 0], method, **options)
        np.testing.assert_allclose(sol.y_final[:, 0], [valves_end(0), valves_end(1)], 20 * rtol)


def test_radau_does_not_step_over_the_time_in_which_a_valve_is_shut(device):
    def rectifier(t, y, k):
        return k * np.maximum(np.sin(t) - y, 0) - 0.1 * y

    k, shuts = 10.0 ** np.arange(4, 11), 2.5 * np.pi + np.arctan(0.1)
    sol = solve_ivp(rectifier, (0, 12), [0], "Radau", args=(k,), rtol=1e-6, device=device)
    np.testing.assert_allclose(sol.y_final, np.sin(shuts) * np.exp(0.1 * (shuts - 12)), 1e-4)


def test_rodas_sees_a_valve_shut_between_two_components(device):
    def vessels(t, y, k):
        flow = k * max(y[0] - y[1], 0)
        return [np.cos(t) - flow, flow]

    k = 10.0 ** np.arange(3, 9)
    sol = solve_ivp(vessels, (0, 5), [1, 1], "Rodas", args=(k,), device=device)
    np.testing.assert_allclose(sol.y_final[:, 1], 1.5, 3e-3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_infinite_atol_leaves_a_component_out_of_the_error(device, dtype):
    options = {"rtol": 2e-5, "atol": [1e-8, np.inf], "dtype": dtype, "device": device}
    sol = solve_ivp(lambda t, y: [-y[0], np.cos(1e3 * t)], (0, 1), [1, 0], **options)
    assert sol.success and sol.n_steps < 20 and sol.y_final[0] == pytest.approx(np.exp(-1), 1e-4)


def test_rodas_does_not_rely_on_a_rough_jacobian():
    sol = solve_ivp(lambda t, y: -y, (0, 3), [1], "Rodas", jac=[[-1e4]], rtol=1e-6, atol=0)
    assert sol.y_final == pytest.approx(np.exp(-3), 1e-5)
