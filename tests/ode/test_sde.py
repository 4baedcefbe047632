"""`solve_sde` against closed forms."""

import math

import numpy as np
import pytest

import shoal
from shoal.ode import Status, solve_sde
from tests.ode.support import event


@pytest.mark.parametrize(("method", "order"), [("Euler", 0.5), ("Milstein", 1.0)])
def test_the_strong_order_on_geometric_brownian_motion(device, method, order):
    @shoal.kernel(n=4000, device=device)
    def wiener(steps, rng: shoal.Rng):
        return sum(rng.standard_normal() for _ in range(steps)) / math.sqrt(steps)

    def drift(t, y):
        return 0.1 * y

    def diffusion(t, y):
        return 0.8 * y

    errors = []
    for steps in (32, 512):
        sol = solve_sde(
            drift, diffusion, (0, 1), [1.0], method, dt=1 / steps, seed=5, n=4000, device=device
        )
        assert (sol.n_steps == steps).all()
        exact = np.exp(0.1 - 0.8**2 / 2 + 0.8 * wiener(steps, 5))
        errors.append(np.abs(sol.y_final[:, 0] - exact).mean())
    assert math.log(errors[0] / errors[1], 16) == pytest.approx(order, abs=0.1)


def test_ornstein_and_uhlenbecks_law_at_times_between_steps(device):
    times, rates = np.array([0, 0.013, 0.5, 2]), np.full(40_000, 1.5)
    sol = solve_sde(
        lambda t, y, rate: -rate * y, lambda t, y, rate: 0.7, (0, 2), [1, 1], t_eval=times,
        dt=0.005, seed=shoal.rng(1), args=(rates,), device=device,
    )  # fmt: skip
    np.testing.assert_allclose(sol.y.mean(0), [np.exp(-1.5 * times)] * 2, atol=0.01)
    np.testing.assert_allclose(sol.y.var(0), [0.7**2 / 3 * -np.expm1(-3 * times)] * 2, rtol=0.04)
    assert abs(np.corrcoef(sol.y_final.T)[0, 1]) < 0.02


def test_statuses(device):
    sol = solve_sde(
        lambda t, y: y**3, lambda t, y: 0 * y, (0, [1, 1, 50, -1]), [[0], [9], [0], [0]],
        dt=0.1, seed=0, max_steps=100, device=device,
    )  # fmt: skip
    assert sol.status.tolist() == [
        Status.FINISHED,
        Status.NOT_FINITE,
        Status.MAX_STEPS,
        Status.FAILED,
    ]
    assert sol.t_final[2] == pytest.approx(10)
    assert np.isfinite(sol.y_final[1]).all()


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"method": "RK45"}, "Milstein"),
        ({"dt": 0}, "positive"),
        ({"t_span": (1, 0)}, "forwards"),
        ({"seed": None}, "seed"),
    ],
)
def test_mistakes(changes, words):
    given = {"t_span": (0, 1), "y0": [1.0], "dt": 0.1, "seed": 1} | changes
    with pytest.raises(shoal.Error, match=words):
        solve_sde(lambda t, y: y, lambda t, y: y, **given)


LOADINGS = np.array([[0.3, 0.1, 0], [-0.2, 0, 0.4]])


@pytest.mark.parametrize(("method", "share"), [("Euler", 0.5), ("Milstein", 0.5), ("Heun", 0)])
def test_each_path_of_correlated_prices(device, method, share):
    @shoal.kernel(n=500, device=device)
    def wiener(rng: shoal.Rng):
        total = np.zeros(3)
        for _ in range(400):
            total += rng.standard_normal(3) / 20
        return total

    sol = solve_sde(
        lambda t, y: 0.1 * y, lambda t, y: y[:, None] * LOADINGS, (0, 1), [1, 1], method,
        dt=1 / 400, seed=5, n=500, device=device,
    )  # fmt: skip
    exact = np.exp(0.1 - share * (LOADINGS**2).sum(1) + wiener(5) @ LOADINGS.T)
    assert np.abs(sol.y_final - exact).mean() < (6e-3 if method == "Euler" else 5e-4)


def test_the_law_of_a_first_passage(device):
    barrier = event(lambda t, y: y[0] - 1, terminal=True)
    sol = solve_sde(
        lambda t, y: [0], lambda t, y: 1, (0, 1), [0], t_eval=[0.5], dt=1e-3, seed=1, n=20_000,
        events=barrier, device=device,
    )  # fmt: skip
    has_hit, level = sol.status == Status.EVENT, 1 + 0.5826 * math.sqrt(1e-3)
    for t in (0.3, 0.6, 1):
        share = math.erfc(level / math.sqrt(2 * t))
        assert np.mean(sol.t_events[0] <= t) == pytest.approx(share, abs=0.01)
    np.testing.assert_allclose(sol.y_final[has_hit], 1)
    assert (np.isnan(sol.y[:, 0, 0]) == (sol.t_final < 0.5)).all()


@pytest.mark.parametrize("held", [0, -1])
def test_a_reset_reflects_one_component_and_leaves_the_other(device, held):
    wall = event(lambda t, y: y[0], direction=-1, reset=lambda t, y: [held * y[0], y[1]])
    sol = solve_sde(
        lambda t, y: 0 * y, lambda t, y: [[1, 0], [0.8, 0.6]], (0, 1), [0, 0], dt=1e-3, seed=1,
        n=5000, events=wall, device=device,
    )  # fmt: skip
    assert (sol.status == Status.FINISHED).all() and sol.y_final[:, 0].min() >= 0
    np.testing.assert_allclose(sol.y_final.mean(0), [math.sqrt(2 / math.pi), 0], atol=0.045)
    assert sol.y_final[:, 1].var() == pytest.approx(1, abs=0.06)


def test_a_barrier_holds_a_path_that_something_else_puts_on_it(device):
    floor = event(lambda t, y: y[0], direction=-1, reset=lambda t, y: [0])
    spike = event(lambda t, y: y[0] - 1, direction=1, reset=lambda t, y: [0])
    sol = solve_sde(
        lambda t, y: [0], lambda t, y: 1, (0, 3), [0.3], dt=1e-3, seed=2, n=500,
        events=[floor, spike], tstops=[0.5], jump=lambda i, t, y: [0], device=device,
    )  # fmt: skip
    assert sol.n_events[1].mean() > 1 and 0 <= sol.y_final.min() <= sol.y_final.max() <= 1


def test_a_round_wall_holds_despite_its_rounding(device):
    wall = event(lambda t, y: y @ y - 1, direction=1, reset=lambda t, y: y / np.sqrt(y @ y))
    sol = solve_sde(
        lambda t, y: 0 * y, lambda t, y: 1, (0, 5), np.zeros(2, np.float32), dt=1e-3, seed=1,
        n=4000, events=wall, device=device,
    )  # fmt: skip
    squares = (sol.y_final**2).sum(1)
    assert squares.max() < 1 + 1e-5 and squares.mean() == pytest.approx(0.5, abs=0.04)


def test_resets_and_jumps_without_noise(device):
    spike = event(lambda t, y, _: y[0] - 1, reset=lambda t, y, _: y - 1)
    sol = solve_sde(
        lambda t, y, rate: [rate], lambda t, y, _: 0, (0, 3), [0], t_eval=[[0.5], [2]], dt=0.07,
        seed=1, events=spike, max_events=3, args=([1, 0.5],), tstops=[0.5], device=device,
        jump=lambda i, t, y, _: y + 0.25, observe=lambda t, y, _: 2 * y,
    )  # fmt: skip
    np.testing.assert_allclose(sol.t_events[0], [[0.75, 1.75, 2.75], [1.5, np.nan, np.nan]])
    np.testing.assert_allclose([sol.y_final[:, 0], sol.y[:, 0, 0]], [[0.25, 0.75], [1, 0.5]])
