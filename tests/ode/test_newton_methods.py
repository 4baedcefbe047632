"""Radau and BDF: their work beside SciPy's, their kept Jacobians, and their slopes."""

import math
import os

import numpy as np
import pytest
import scipy.integrate
import scipy.linalg

import shoal
from shoal.ode import Status, solve_ivp
from tests.ode.support import front

pytestmark = pytest.mark.parametrize("method", ["Radau", "BDF"])
in_the_long_mode = pytest.mark.skipif(
    "SHOAL_TEST_KERNELS" not in os.environ, reason="set SHOAL_TEST_KERNELS"
)


def scalar(t, y, kind, k):
    """Several equations that share one compiled solver."""
    if kind == 0:
        return k * (front(t) - y) + 5 / np.cosh(5 * (t - 5)) ** 2 - 0.1 * np.sin(t)
    if kind == 1:
        return -k * np.sqrt(y) ** 2
    if kind == 2:
        return k * (1 - y) ** 1.5
    return 1 - np.sqrt(y) if kind == 3 else k * y * y


def solve_scalar(kind, k, span, y0, method, device, times=None, **settings):
    times = np.linspace(*span, 101) if times is None else times
    y0, args = np.broadcast_to(y0, len(k))[:, None], (kind, k)
    return solve_ivp(
        scalar, span, y0, method, times, args=args, max_steps=10**4, device=device, **settings
    )


STIFFNESSES = np.logspace(1, 9, 17)


def test_values_between_steps_in_both_directions(device, method):
    for rtol in (1e-3, 1e-6, 1e-9):
        for start, end in ((0.0, 10.0), (10.0, 0.0)):
            k = STIFFNESSES * np.sign(end - start)
            sol = solve_scalar(
                0, k, (start, end), front(start), method, device, rtol=rtol, atol=1e-12
            )
            np.testing.assert_allclose(
                sol.y[:, 0] / front(sol.t), 1, (5 if method == "Radau" else 25) * rtol
            )


def test_a_function_that_is_nan_beyond_a_bound_only_shortens_steps(device, method):
    sol = solve_scalar(1, STIFFNESSES, (0.0, 100.0), 1.0, method, device)
    assert sol.success.all() and (sol.y_final >= 0).all()
    np.testing.assert_allclose(sol.y[:, 0], np.exp(-np.outer(STIFFNESSES, sol.t)), atol=1e-5)
    sol = solve_scalar(2, STIFFNESSES, (0.0, 100.0), 0.0, method, device)
    assert sol.success.all() and (sol.y_final <= 1).all()
    exact = 1 - (1 + np.outer(STIFFNESSES, sol.t) / 2) ** -2
    np.testing.assert_allclose(sol.y[:, 0], exact, atol=5e-3)


def test_a_first_jacobian_that_is_huge_is_not_kept(device, method):
    starts = np.array([0, 1e-300, 1e-30])
    sol = solve_scalar(3, np.ones(3), (0.0, 1.0), starts, method, device, rtol=1e-7, atol=1e-9)
    root = np.sqrt(sol.y[:, 0, 1:])
    np.testing.assert_allclose(-2 * (root + np.log1p(-root)) / sol.t[1:], 1, 1e-5)


def test_a_singularity_ends_only_its_own_sample(device, method):
    sol = solve_scalar(4, np.array([1.0, -1.0]), (0.0, 2.0), 1.0, method, device, rtol=1e-6)
    assert sol.status.tolist() == [Status.STEP_TOO_SMALL, Status.FINISHED]
    np.testing.assert_allclose([sol.t_final[0], sol.y_final[1, 0]], [1, 1 / 3], 1e-3)


def van_der_pol(t, y, mu, scale):
    return [y[1], mu * (1 - y[0] ** 2) * y[1] - y[0]]


def scaled_jacobian(t, y, mu, scale):
    return scale * np.array([[0, 1], [-2 * mu * y[0] * y[1] - 1, mu * (1 - y[0] ** 2)]])


def test_the_work_is_about_scipys_and_a_jacobian_may_be_inexact(device, method):
    settings = {"method": method, "jac": scaled_jacobian, "rtol": 1e-5, "atol": 1e-8}
    scales = np.array([1.0, 0.9, 1.2])
    sol = solve_ivp(van_der_pol, (0, 100), [2, 0], args=(100.0, scales), device=device, **settings)
    theirs = scipy.integrate.solve_ivp(van_der_pol, (0, 100), [2, 0], args=(100, 1), **settings)
    np.testing.assert_allclose(sol.y_final, [theirs.y[:, -1]] * 3, 1e-3)
    np.testing.assert_allclose([sol.n_steps[0], sol.nfev[0]], [len(theirs.t), theirs.nfev], 0.2)
    np.testing.assert_allclose([sol.njev[0], sol.nlu[0]], [theirs.njev, theirs.nlu], 0.5)


@in_the_long_mode
def test_a_component_that_stops_being_stiff_is_not_held_still(device, method):
    def fading(t, y, k):
        return [k * math.exp(-30 * t) * (1 - y[0]) + math.exp(5 * (t - 4)), math.cos(5 * t)]

    k = np.logspace(4, 20, 9)
    sol = solve_ivp(fading, (0, 4), [1, 0], method, args=(k,), rtol=1e-5, device=device)
    np.testing.assert_allclose(sol.y_final, [[1.2, math.sin(20) / 5]] * 9, atol=5e-4)


@in_the_long_mode
def test_a_relative_tolerance_from_zero_and_at_any_scale(device, method):
    def chain(t, y, k):
        return [-k * y[0], k * (y[0] - y[1]), k * (y[1] - y[2])]

    k = np.array([1e-70, 1.0, 1e70])
    sol = solve_ivp(
        chain, (0, 50 / k), [1, 0, 0], method, args=(k,), rtol=1e-7, atol=0, device=device
    )
    np.testing.assert_allclose(sol.y_final * math.exp(50), [[1, 50, 1250]] * 3, 2e-4)


@in_the_long_mode
def test_a_singular_mass(device, method):
    times = np.linspace(0, 3, 7)
    sol = solve_ivp(
        lambda t, y: [-y[1], y[0] ** 2 - y[1]], (0, 3), [1, 1], method, times,
        mass=[[1, 0], [0, 0]], rtol=1e-7, atol=1e-9, device=device,
    )  # fmt: skip
    np.testing.assert_allclose(sol.y, [1 / (1 + times), (1 + times) ** -2], 5e-6)


@in_the_long_mode
def test_a_zero_or_tiny_pivot_gives_no_wrong_answer(device, method):
    def matrix_for(a):
        return np.array([[a, 3e3, 0], [-3e3, -1e3, 1], [1e-3, 1, -0.01]])

    # These are the shifts of a first step of 1.
    gaps = np.append(0, np.logspace(-16, -2, 15))
    rates = {"Radau": 3 + 9 ** (1 / 3) - 3 ** (1 / 3), "BDF": 1.185}[method] * (1 + gaps)
    modes = [np.linalg.eig(matrix_for(a)) for a in rates]
    starts = np.array([vectors[:, np.argmax(values.real)].real for values, vectors in modes])
    sol = solve_ivp(
        lambda t, y, a: matrix_for(a) @ y, (0, 1), starts, method, args=(rates,), first_step=1,
        rtol=1e-8, atol=1e-16, device=device,
    )  # fmt: skip
    wanted = starts * np.exp([[values.real.max()] for values, _ in modes])
    np.testing.assert_allclose(sol.y_final, wanted, 3e-7)


@in_the_long_mode
@pytest.mark.parametrize("is_given", [False, True])
def test_hundreds_of_equations_in_float32(device, method, is_given):
    def heat(t, y):
        slope = -2 * y
        slope[1:] += y[:-1]
        slope[:-1] += y[1:]
        return 1e4 * slope

    matrix = 1e4 * (np.eye(200, k=1) - 2 * np.eye(200) + np.eye(200, k=-1))
    y0, jac = np.ones(200, np.float32), matrix if is_given else None
    sol = solve_ivp(
        heat, (0, 1), y0, method, [0.1, 1], jac=jac, rtol=1e-4, dtype=np.float32, device=device
    )
    assert sol.y.dtype == np.float32
    exact = [scipy.linalg.expm(t * matrix) @ y0 for t in (0.1, 1)]
    np.testing.assert_allclose(sol.y.T, exact, atol=1e-3)


def test_a_complex_state(device, method):
    def solve():
        return solve_ivp(
            lambda t, y: 1j * abs(y) ** 2 * y, (0, 3), [1 + 0j], method, rtol=1e-7, device=device
        )

    if method == "BDF":
        np.testing.assert_allclose(solve().y_final, np.exp(3j), 1e-4)
    else:
        with pytest.raises(shoal.Error, match='"BDF" or "Rodas"'):
            solve()


def pushed(method):
    """The end of y' = push sin(5 t) - k y², which is at rest if y0 and push are 0."""

    def end(y0, k, push, t0, t1):
        def slope(t, y):
            return push * math.sin(5 * t) - k * y * y

        return solve_ivp(slope, (t0, t1), [y0], method, rtol=1e-9, atol=1e-11).y_final[0]

    return end


@pytest.mark.parametrize("mode", ["forward", pytest.param("reverse", marks=in_the_long_mode)])
def test_slopes_by_the_state_the_arguments_and_both_ends(device, method, mode):
    end = pushed(method)

    @shoal.kernel(device=device)
    def slopes(y0, k, push, t0, t1):
        if mode == "forward":
            return shoal.grad(end, (0, 1, 2, 3, 4))(y0, k, push, t0, t1)
        return shoal.vjp(end, y0, k, push, t0, t1)[1](1.0)

    y0, k, t1 = (
        np.array([2.0, 2.0, 1.0, 0.0]),
        np.array([1, 1e4, 0.5, 1]),
        np.array([2, 2, -1, 3.0]),
    )
    y = y0 / (growth := 1 + k * y0 * t1)
    by_push = [
        scipy.integrate.quad(lambda t, a=a: math.sin(5 * t) * (1 + a * t) ** 2, 0, end)[0]
        for a, end in zip(k * y0, t1, strict=True)
    ]
    exact = [growth**-2, -t1 * y * y, by_push / growth**2, k * y * y, -k * y * y]
    np.testing.assert_allclose(slopes(y0, k, 0.0, 0.0, t1), exact, 1e-5, 1e-9)


@in_the_long_mode
def test_slopes_of_saved_states_and_events_and_second_slopes(device, method):
    def half(t, y, k):
        return y[1] - 0.5

    def results(k):
        sol = solve_ivp(
            lambda t, y, k: [1e6 * (y[1] - y[0]), -k * y[1]], (0, 2), [1.0, 1.0], method, [0.3],
            events=half, args=(k,), rtol=1e-9, atol=1e-11,
        )  # fmt: skip
        return sol.y[0, 0] + sol.t_events[0]

    @shoal.kernel(device=device)
    def slopes(k):
        return shoal.vjp(results, k)[1](1.0)[0], shoal.grad(shoal.grad(results))(k)

    k = np.array([1.0, 3.0])
    state, time = np.exp(-0.3 * k), math.log(2) / k
    np.testing.assert_allclose(
        slopes(k), [-0.3 * state - time / k, 0.09 * state + 2 * time / k**2], 2e-5
    )
