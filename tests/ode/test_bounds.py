"""Functions that are not defined beyond a bound of the state, or cease to be stiff."""

import functools

import numpy as np
import pytest
import scipy.integrate

from shoal.ode import Status, solve_ivp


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


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_infinite_atol_leaves_a_component_out_of_the_error(device, dtype):
    options = {"rtol": 2e-5, "atol": [1e-8, np.inf], "dtype": dtype, "device": device}
    sol = solve_ivp(lambda t, y: [-y[0], np.cos(1e3 * t)], (0, 1), [1, 0], **options)
    assert sol.success and sol.n_steps < 20 and sol.y_final[0] == pytest.approx(np.exp(-1), 1e-4)


def test_rodas_does_not_rely_on_a_rough_jacobian():
    sol = solve_ivp(lambda t, y: -y, (0, 3), [1], "Rodas", jac=[[-1e4]], rtol=1e-6, atol=0)
    assert sol.y_final == pytest.approx(np.exp(-3), 1e-5)
