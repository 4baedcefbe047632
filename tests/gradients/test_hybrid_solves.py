"""Slopes across resets and jumps, against those of closed forms."""

import math

import numpy as np
import pytest

import shoal
from shoal.ode import solve_ivp
from tests.ode.support import METHODS, event

pytestmark = pytest.mark.filterwarnings("error::shoal.AccuracyWarning")
TIMES = np.array([0.5, 1.5, 2.5])


def differences(function, at):
    steps = 1e-6 * np.eye(len(at))
    return np.array([function(*(at + step)) - function(*(at - step)) for step in steps]) / 2e-6


ground = event(
    lambda t, y, g, bounce: y[0], direction=-1, reset=lambda t, y, g, bounce: [0, -bounce * y[1]]
)


def fall(t, y, g, bounce):
    return y[1], -g


def bounced(height, g, bounce):
    sol = solve_ivp(
        fall, (0, 2.8), [height, 0], "RK23", TIMES, events=ground,
        max_events=2, args=(g, bounce),
    )  # fmt: skip
    return np.sum(sol.y[0]) + sol.y_final[1] + sol.t_events[0][1] + sol.n_events[0]


def exactly_bounced(height, g, bounce):
    first = math.sqrt(2 * height / g)
    second, speed = first * (1 + 2 * bounce), g * first * bounce
    flights = (1.5 - first, speed), (2.5 - second, speed * bounce)
    heights = height - g / 8 + sum(v * t - g * t * t / 2 for t, v in flights)
    return heights + speed * bounce - g * (2.8 - second) + second + 2


def test_across_bounces(device):
    @shoal.kernel(device=device)
    def both(*at):
        return shoal.value_and_grad(bounced, (0, 1, 2))(*at), shoal.vjp(bounced, *at)[1](1.0)

    at = np.array([5, 9.8, 0.6])
    (value, forward), backward = both(*at)
    assert value == pytest.approx(exactly_bounced(*at))
    np.testing.assert_allclose([forward, backward], [differences(exactly_bounced, at)] * 2, 1e-6)


def infused(t, y, rate, dose, start):
    return [(2.0 if start <= t < start + 0.4 else 0.0) - rate * y[0]]


def exact_levels(rate, dose, start):
    ends = np.minimum(TIMES, start + 0.4)
    flow = 2 / rate * (np.exp(-rate * (TIMES - ends)) - np.exp(-rate * (TIMES - start)))
    boluses = sum(dose * np.exp(-rate * (TIMES - t)) * (t < TIMES) for t in (start, start + 0.4))
    return (flow * (start < TIMES) + boluses) ** 2


@pytest.mark.parametrize("method", ["Rodas", "RK4"])
def test_across_doses_at_times_that_move(device, method):
    @shoal.kernel(device=device)
    def levels(rate, dose, start):
        return solve_ivp(
            infused, (0, 3), [0], method, TIMES, tstops=[start + 0.4, start],
            args=(rate, dose, start),
            jump=lambda i, t, y, rate, dose, start: y + dose, observe=lambda t, y, *_: y**2,
            **METHODS[method],
        ).y[0]  # fmt: skip

    at = np.array([0.7, 3, 1.2])
    np.testing.assert_allclose(
        shoal.jacfwd(levels, (0, 1, 2))(*at), differences(exact_levels, at), 1e-6
    )


def test_stops_that_are_equal_or_at_the_start_move_apart():
    @shoal.kernel
    def end(stops: shoal.Vec[2]):
        return solve_ivp(
            lambda t, y: -y, (0, 2), [0], tstops=stops, jump=lambda i, t, y: y + 1 + i, rtol=1e-8
        ).y_final[0]

    stops = np.array([[1.0, 1], [0, 1]])
    np.testing.assert_allclose(shoal.grad(end)(stops), np.exp(stops - 2) * [1, 2], 1e-5)


def test_pytorch_reaches_each_samples_own_stops_and_times(device):
    torch = pytest.importorskip("torch")
    given = [[0.5, 2.0], [[0.2, 1.0], [0.4, math.nan]], [[1.5, 0.7], [math.nan, 0.6]]]
    rates, stops, times = inputs = [
        torch.tensor(x, dtype=torch.float64, device=device, requires_grad=True) for x in given
    ]
    sol = solve_ivp(
        lambda t, y, rate: -rate * y, (0, 2), [0.0], t_eval=times, tstops=stops, args=(rates,),
        jump=lambda i, t, y, _: y + 1, events=lambda t, y, _: y[0] - 0.9, **METHODS["RK45"],
    )  # fmt: skip
    since = (times[..., None] - stops[:, None]).nan_to_num(-1)
    exact = (torch.exp(-rates[:, None, None] * since) * (since > 0)).sum()
    for found, wanted in zip(
        *(torch.autograd.grad(x, inputs) for x in (sol.y.nansum(), exact)), strict=True
    ):
        torch.testing.assert_close(found, wanted)
    assert sol.n_events[0].tolist() == [1, 1]


def test_a_switch_by_the_state_warns_even_with_stops():
    @shoal.kernel
    def end(a):
        return solve_ivp(lambda t, y: np.where(y < 1, a, 3 * a), (0, 2), [0], tstops=[1]).y_final[0]

    with pytest.warns(shoal.AccuracyWarning, match="compares something"):
        shoal.grad(end)(1.0)


def test_through_algebraic_equations():
    @shoal.kernel
    def root(a):
        def constrained(t, y):
            return [-y[0], y[1] ** 2 - a * y[0]]

        mass = np.diag([1, 0])
        return solve_ivp(constrained, (0, 1), [1, 1], "Rodas", [0, 1], mass=mass, rtol=1e-7).y[1]

    np.testing.assert_allclose(shoal.jacfwd(root)(4.0), np.exp([0, -0.5]) / 4, 1e-5)


def test_a_compiled_function_has_all_of_a_solutions_results():
    torch = pytest.importorskip("torch")

    def solved(g):
        sol = solve_ivp(fall, (0, 2.8), [5, 0], events=ground, args=(g, 0.6))
        return sol, sol.n_events[0] + sol.nlu

    g = torch.tensor([9.8, 2.0], dtype=torch.float64)
    sol, counts = torch.compile(solved, backend="eager", fullgraph=True)(g)
    assert type(sol) is shoal.ode.Solution
    assert counts.tolist() == sol.n_events[0].tolist() == [2, 1]
