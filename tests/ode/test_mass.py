"""Mass matrices, and algebraic equations."""

import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
import scipy.sparse

from shoal.ode import Status, solve_ivp
from tests.ode.support import TIGHT, decay

MASS = np.array([[2.0, 1], [1, 3]])


@pytest.mark.parametrize(("method", "form"), [("Tsit5", list), ("BDF", scipy.sparse.csr_array)])
def test_a_mass_matrix(device, method, form):
    sol = solve_ivp(
        decay, (0, 2), [1, 0], method, args=(1,), mass=form(MASS), device=device, **TIGHT
    )
    np.testing.assert_allclose(sol.y_final, scipy.linalg.expm(-2 * np.linalg.inv(MASS))[:, 0], 1e-7)


@pytest.mark.parametrize(("method", "mixing"), [("Rodas", np.eye(2)), ("Radau", MASS * [1e-9, 1])])
def test_a_singular_mass_makes_the_state_consistent_at_the_start_and_after_jumps(
    device, method, mixing
):
    def constrained(t, y, gap):
        return mixing @ np.array([-y[0], y[1] ** 2 + gap - y[0] * (1 + t)])

    times = np.array([0, 0.5, 1.01, 2])
    sol = solve_ivp(
        constrained, (0, 2), [1, 5], method, times, mass=mixing * [1, 0], args=([0, 9],),
        tstops=[1], jump=lambda i, t, y, _: [4 * y[0], y[1]], rtol=1e-7, atol=1e-9, device=device,
    )  # fmt: skip
    exact = np.exp(-times) * np.where(times > 1, 4, 1)
    np.testing.assert_allclose(sol.y[0], [exact, np.sqrt(exact * (1 + times))], 1e-5)
    assert sol.status.tolist() == [Status.FINISHED, Status.INCONSISTENT]


def test_a_consistent_state_is_found_from_far_away():
    def diode(t, y):
        return [-y[0], (y[0] - y[1]) / 1e3 - 1e-14 * np.expm1(y[1] / 0.026)]

    sol = solve_ivp(diode, (0, 0.1), [5, 0], "Rodas", [0], mass=np.diag([1, 0]), rtol=1e-7)
    root = scipy.optimize.brentq(lambda v: diode(0, [5, v])[1], 0, 1)
    assert sol.success and sol.y[1, 0] == pytest.approx(root, 1e-6)


def test_poissons_equation_as_a_constraint():
    n, wave = 150, np.sin(np.pi * np.arange(1, 151) / 151)

    def screened(t, y):
        padded = np.concatenate([[0], y[n:], [0]])
        return np.concatenate([-y[n:], 151**2 * np.diff(padded, 2) + y[:n]])

    mass = scipy.sparse.diags_array(np.repeat([1.0, 0], n))
    sol = solve_ivp(screened, (0, 5), [*wave, *0 * wave], "Rodas", mass=mass, rtol=1e-7, atol=1e-9)
    rate = (2 * 151 * np.sin(np.pi / 302)) ** -2
    np.testing.assert_allclose(sol.y_final, np.append(wave, rate * wave) * np.exp(-5 * rate), 1e-5)
