"""Against SciPy, closed forms and published values."""

import math

import numpy as np
import pytest
import scipy.integrate

import shoal
from shoal.ode import solve_ivp

ORDERS = {"RK45": 5, "Tsit5": 5, "DOP853": 8, "RK4": 4, "Rodas": 4}
MOON = 0.012277471
ARENSTORF_START = [0.994, 0.0, 0.0, -2.00158510637908252240537862224]
ARENSTORF_PERIOD = 17.0652165601579625588917206249


def lorenz(t, y, rho):
    return [10 * (y[1] - y[0]), y[0] * (rho - y[2]) - y[1], y[0] * y[1] - 8 / 3 * y[2]]


def arenstorf(t, state):
    x, y, vx, vy = state
    earth = (1 - MOON) / ((x + MOON) ** 2 + y**2) ** 1.5
    moon = MOON / ((x - 1 + MOON) ** 2 + y**2) ** 1.5
    return (
        vx,
        vy,
        x + 2 * vy - earth * (x + MOON) - moon * (x - 1 + MOON),
        y - 2 * vx - (earth + moon) * y,
    )


def swing(t, y):
    """Nonlinear and not autonomous. The solution is (exp(sin t), 1 / (2 + sin t))."""
    return y[0] * np.cos(t) * y[1] * (2 + np.log(y[0])), -np.cos(t) * y[1] ** 2


def swing_jacobian(t, y):
    c, log = np.cos(t), np.log(y[0])
    return [[c * y[1] * (3 + log), c * y[0] * (2 + log)], [0, -2 * c * y[1]]]


def swung(t):
    return np.array([np.exp(np.sin(t)), 1 / (2 + np.sin(t))])


@pytest.mark.parametrize("method", ORDERS)
def test_the_order_of_each_method_and_of_its_dense_output(device, method):
    times, errors = np.linspace(0, 4, 401), []
    for h in np.array([1, 0.5]) / (2 if method == "DOP853" else 8 if method == "Tsit5" else 32):
        fixed = {"first_step": h, "max_step": h, "rtol": 1, "atol": 1e9}
        jac = swing_jacobian if method == "Rodas" else None
        sol = solve_ivp(swing, (0, 4), swung(0), method, times, jac=jac, device=device, **fixed)
        assert sol.n_steps == 4 / h
        errors.append(np.abs(sol.y - swung(times)).max())
    assert ORDERS[method] - 0.45 < math.log2(errors[0] / errors[1]) < ORDERS[method] + 1.2


@pytest.mark.parametrize("method", ["RK45", "DOP853"])
def test_error_and_work_match_scipys(device, method):
    rhos, times = np.array([0.5, 10.0, 21.0, 28.0]), np.linspace(0, 5, 11)
    for tol in (1e-4, 1e-9):
        settings = {"t_eval": times, "rtol": tol, "atol": tol / 100}
        sol = solve_ivp(
            lorenz, (0, 5), [1.0, 0, 0], method, args=(rhos,), device=device, **settings
        )
        assert sol.y.shape == (4, 3, 11)
        for i, rho in enumerate(rhos):
            problem = lorenz, (0, 5), [1.0, 0, 0]
            theirs = scipy.integrate.solve_ivp(*problem, method, args=(rho,), **settings)
            exact = scipy.integrate.solve_ivp(
                *problem, "DOP853", times, args=(rho,), rtol=1e-13, atol=1e-14
            ).y
            assert sol.nfev[i] == pytest.approx(theirs.nfev, rel=0.03)
            assert np.abs(sol.y[i] - exact).max() < 1.5 * np.abs(theirs.y - exact).max()


@pytest.mark.parametrize("method", ["RK45", "Tsit5", "DOP853"])
def test_arenstorfs_orbit_closes_in_both_directions(device, method):
    ends = np.array([1, -1]) * ARENSTORF_PERIOD
    sol = solve_ivp(
        arenstorf, (0, ends), ARENSTORF_START, method, rtol=1e-12, atol=1e-12, device=device
    )
    assert sol.t_final.tolist() == ends.tolist()
    np.testing.assert_allclose(sol.y[..., 0], [ARENSTORF_START] * 2, atol=1e-7)


def test_van_der_pol_at_mu_1000(device):
    def van_der_pol(t, y, mu):
        return y[1], mu * (1 - y[0] ** 2) * y[1] - y[0]

    sol = solve_ivp(
        van_der_pol, (0, 2000), [2, 0], "Rodas", args=(1000,), rtol=1e-8, atol=1e-11, device=device
    )
    # From the Test Set for IVP Solvers.
    np.testing.assert_allclose(sol.y_final, [1.706167732170469, -8.928097010248125e-4], rtol=1e-6)
    assert sol.n_steps < 5000


@pytest.mark.parametrize("has_jacobian", [False, True])
def test_robertson(device, has_jacobian):
    def robertson(t, y):
        back, forth = 1e4 * y[1] * y[2] - 0.04 * y[0], 3e7 * y[1] ** 2
        return back, -back - forth, forth

    def jacobian(t, y):
        back, forth = np.array([-0.04, 1e4 * y[2], 1e4 * y[1]]), np.array([0, 6e7 * y[1], 0])
        return np.array([back, -back - forth, forth])

    settings = {
        "rtol": 1e-7,
        "atol": [1e-14, 1e-19, 1e-10],
        "jac": jacobian if has_jacobian else None,
    }
    sol = solve_ivp(robertson, (0, 1e11), [1, 0, 0], "Rodas", [40, 1e11], device=device, **settings)
    np.testing.assert_allclose(sol.y[:, 0], [0.7158270687, 9.185534765e-6, 0.2841637457], rtol=1e-6)
    # From the Test Set for IVP Solvers.
    published = [2.083340149701255e-8, 8.333360770334713e-14, 0.999999979166505]
    np.testing.assert_allclose(sol.y[:, 1], published, rtol=1e-4)
    assert sol.n_steps < 1500


def test_rodas_damps_a_very_stiff_mode_in_one_step(device):
    sol = solve_ivp(
        lambda t, y: -1e12 * y, (0, 1), [1.0], "Rodas", first_step=1, atol=1e9, device=device
    )
    assert sol.n_steps == 1
    assert abs(sol.y_final[0]) < 1e-7


def test_a_falling_body_with_a_table_of_air_density(device):
    heights = np.linspace(0, 12_000, 25)
    densities = 1.225 * np.exp(-heights / 8500)

    def fall(t, y, drag, heights: shoal.Table, densities: shoal.Table):
        return y[1], -9.81 - drag * np.interp(y[0], heights, densities) * y[1] * abs(y[1])

    def ground(t, y, *_):
        return y[0]

    ground.terminal = True
    drags, settings = np.array([0, 0.003, 0.02]), {"events": ground, "rtol": 1e-10, "atol": 1e-10}
    sol = solve_ivp(
        fall, (0, math.inf), [1e4, 0], args=(drags, heights, densities), device=device, **settings
    )
    assert sol.status.tolist() == [1, 1, 1]
    assert sol.t_final[0] == pytest.approx(math.sqrt(2e4 / 9.81), rel=1e-13)
    for i, drag in enumerate(drags):
        theirs = scipy.integrate.solve_ivp(
            fall, (0, 1e4), [1e4, 0], args=(drag, heights, densities), **settings
        )
        assert sol.t_events[0][i] == pytest.approx(theirs.t_events[0][0], rel=1e-7)
        np.testing.assert_allclose(sol.y_events[0][i], theirs.y_events[0][0], rtol=1e-7, atol=1e-9)
