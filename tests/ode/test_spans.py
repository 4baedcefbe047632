"""The caller's functions see no time outside the span, and no sweep passes for a vector."""

import math

import numpy as np
import pytest

import shoal
from shoal.ode import solve_ivp, solve_sde


def random_spans(real):
    """Long and short, forwards and backwards, and of a few floats or none."""
    random = np.random.default_rng(0)
    starts, ends = random.uniform(-8, 8, (2, 3000)).astype(real)
    ends[:1000] *= 1e-3
    starts[:500] *= 1e-3
    ends[-500:] = starts[-500:] + random.integers(-12, 12, 500) * np.spacing(starts[-500:])
    return starts, ends


def inside(t, y, start, end):
    assert min(start, end) <= t <= max(start, end)
    return -0.01 * y


def at_the_end(t, y, start, end):
    return t - end + 0 * inside(t, y, start, end)[0]


at_the_end.terminal = True


@pytest.mark.parametrize(
    ("method", "real"),
    [("RK45", np.float32), ("DOP853", np.float64), ("Rodas", np.float64), ("RK4", np.float64)],
)
def test_no_time_is_outside_the_span(device, method, real):
    span = starts, ends = random_spans(real)
    sol = solve_ivp(
        inside, span, [1.0], method, np.linspace(-8, 8, 9), events=at_the_end, args=span,
        max_step=3 if method == "RK4" else math.inf, device=device,
    )  # fmt: skip
    assert sol.success.all()
    assert (sol.t_final == ends).all()
    assert (sol.t_events[0] == ends)[starts != ends].all()
    np.testing.assert_allclose(sol.y_final[:, 0], np.exp(0.01 * (starts - ends)), rtol=1e-4)


@pytest.mark.parametrize("real", [np.float32, np.float64])
def test_an_sdes_steps_fill_its_span(device, real):
    span = starts, ends = tuple(np.sort(random_spans(real), axis=0))
    sol = solve_sde(inside, inside, span, [0.0], dt=0.3, seed=1, args=span, device=device)
    assert (sol.t_final == ends).all()
    assert (sol.n_steps == np.ceil((ends - starts) / 0.3)).all()


def test_an_sdes_steps_are_at_most_dt_far_from_the_origin(device):
    start = shoal.asarray(np.float32([1e6]), device)
    sol = solve_sde(lambda t, y: y, lambda t, y: 0, (start, start + 1), [1], dt=0.01, seed=1)
    assert sol.n_steps.item() > 90


def helper(weights, t):
    return np.sum(weights * np.sin(t))


RATES = np.array([1.0, 2.0])


@pytest.mark.parametrize(
    "reduced",
    [
        lambda t, y, k: -np.sum(k) * y,
        lambda t, y, k: -k.mean() * y,
        lambda t, y, k: -np.linalg.norm(y[0] - k) * y,
        lambda t, y, k: -np.dot(k, y) * y,
        lambda t, y, k: -np.cumsum(k)[-1] * y,
        lambda t, y, k: -y / k.size,
        lambda t, y, k: -helper(k, t) * y,
        lambda t, y, k: -len(k) * y,
        lambda t, y, k: -k[0] * y,
        lambda t, y, k: -sum(k) * y,
    ],
)
def test_a_sweep_is_not_reduced(reduced):
    def fine(t, y, k):
        return -k * y

    given = {"t_span": (0, 1), "y0": np.ones((2, 1), np.float32), "args": (RATES.astype("f"),)}
    for solve in (
        lambda: solve_ivp(reduced, rtol=1e-8, **given),
        lambda: solve_ivp(fine, events=reduced, **given),
        lambda: solve_ivp(fine, method="Rodas", jac=reduced, **given),
        lambda: solve_sde(reduced, fine, dt=0.1, seed=1, **given),
        lambda: solve_sde(fine, reduced, dt=0.1, seed=1, **given),
    ):
        with pytest.raises(shoal.CompileError, match=r"shoal\.Vec\[n\]"):
            solve()


@pytest.mark.parametrize(
    "doubtful",
    [
        lambda t, y, k: -y * k * np.any(t < k + 5),
        lambda t, y, k: -y * k * (k > 0).all(),
        lambda t, y, k: -y * np.linalg.norm(np.atleast_1d(k)),
        lambda t, y, k: [-np.sum(k * y)],
    ],
)
def test_what_may_be_meant_for_a_sweep_warns(doubtful):
    with pytest.warns(shoal.AccuracyWarning, match=r"args\[0\] is a sweep"):
        sol = solve_ivp(doubtful, (0, 1), [1], args=(RATES,), rtol=1e-8)
    np.testing.assert_allclose(sol.y_final[:, 0], np.exp(-RATES), rtol=1e-5)


def test_other_single_numbers_may_be_reduced(device):
    def fun(t, y, swept, shared, declared: float):
        return [-swept * np.linalg.norm(y[0]) * np.sum(shared) / np.max(declared)]

    sol = solve_ivp(fun, (0, 1), [1], args=(RATES, 3, 2 * RATES), rtol=1e-8, device=device)
    np.testing.assert_allclose(sol.y_final, np.exp(-1.5), rtol=1e-5)


def test_a_return_to_zero_within_the_first_step_is_the_event(device):
    def lands(t, y):
        return y[0] - 1

    lands.terminal, lands.direction = True, -1
    speeds = np.array([1e-3, 2.5, 1, 30, 0, -1])
    sol = solve_ivp(
        lambda t, y: (y[1], -10), (0, 9), np.stack([0 * speeds + 1, speeds], -1), events=lands,
        first_step=1, device=device,
    )  # fmt: skip
    np.testing.assert_allclose(sol.t_final, np.maximum(speeds / 5, 0), rtol=1e-8)
