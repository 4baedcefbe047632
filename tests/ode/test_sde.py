"""`solve_sde` against closed forms."""

import math

import numpy as np
import pytest

import shoal
from shoal.ode import Status, solve_sde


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
