"""Systems whose state is in memory."""

import numpy as np
import pytest
import scipy.integrate
import scipy.linalg

from shoal.ode import solve_ivp, solve_sde

TIMES = np.linspace(0, 0.5, 4)


def lorenz96(t, y, force):
    return (np.roll(y, -1) - np.roll(y, 2)) * np.roll(y, 1) - y + force


def heat(t, y, rate):
    slope = -2 * y
    slope[1:] += y[:-1]
    slope[:-1] += y[1:]
    return rate * slope


def heat_jacobian(t, y, rate):
    return rate * (np.eye(len(y), k=1) - 2 * np.eye(len(y)) + np.eye(len(y), k=-1))


def warm(t, y, force):
    return np.mean(y) - 1.5


def warmer(t, y, force):
    return np.mean(y) - 3


warmer.terminal = True


@pytest.mark.parametrize(
    ("method", "size"), [("RK45", 1000), ("Tsit5", 200), ("DOP853", 300), ("RK4", 5000)]
)
def test_explicit_methods(device, method, size):
    y0, forces = 1 + np.sin(np.arange(size)), np.array([5.0, 12.0])
    settings = {"t_eval": TIMES, "events": [warm, warmer], "rtol": 1e-9, "atol": 1e-9}
    steps = {"max_step": 1e-3} if method == "RK4" else {}
    found = solve_ivp(
        lorenz96, (0, 0.5), y0, method, args=(forces,), device=device, **settings, **steps
    )
    for at, force in enumerate(forces):
        wanted = scipy.integrate.solve_ivp(lorenz96, (0, 0.5), y0, args=(force,), **settings)
        assert found.status[at] == wanted.status == at
        np.testing.assert_allclose(found.y[at, :, : len(wanted.t)], wanted.y, atol=1e-6)
        np.testing.assert_allclose(found.t_events[0][at], wanted.t_events[0][0], atol=1e-7)
        np.testing.assert_allclose(found.y_events[0][at], wanted.y_events[0][0], atol=1e-6)


def cooled(t, y, rate):
    return y[len(y) // 2] - 0.99


@pytest.mark.parametrize(
    ("size", "jac"), [(17, None), (140, heat_jacobian), (140, "matrix"), (200, None)]
)
def test_rodas(device, size, jac):
    y0, rate = np.ones(size), size**2 / 4
    matrix = heat_jacobian(0, y0, rate)
    options = {"jac": matrix if jac == "matrix" else jac, "rtol": 1e-6, "atol": 1e-8}
    found = solve_ivp(
        heat, (0, 0.5), [y0], "Rodas", TIMES, args=(rate,), events=cooled, device=device, **options
    )
    wanted = np.transpose([scipy.linalg.expm(matrix * t) @ y0 for t in TIMES])
    np.testing.assert_allclose(found.y[0], wanted, atol=1e-5)
    crossing = scipy.linalg.expm(matrix * found.t_events[0][0]) @ y0
    assert abs(cooled(0, crossing, rate)) < 1e-5


@pytest.mark.parametrize(("method", "size"), [("Euler", 200), ("Milstein", 1000)])
def test_geometric_brownian_motion(device, method, size):
    found = solve_sde(
        lambda t, y: 0.5 * y,
        lambda t, y: 0.3 * y,
        (0, 0.5),
        np.ones((20000 // size, size)),
        method,
        TIMES,
        dt=0.005,
        seed=1,
        device=device,
    )
    logs = np.log(found.y).reshape(-1, len(TIMES))
    np.testing.assert_allclose(logs.mean(0), (0.5 - 0.3**2 / 2) * TIMES, atol=0.006)
    np.testing.assert_allclose(logs.std(0), 0.3 * np.sqrt(TIMES), atol=0.006)
