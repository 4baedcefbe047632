"""Broadcasting, saving, events, statuses and mistakes."""

import math
import re

import numpy as np
import pytest

import shoal
from shoal.ode import Status, solve_ivp
from tests.ode.support import TIGHT, decay, event
from tests.support import assert_identical, to_numpy


def circle(t, y):
    return y[1], -y[0]


def test_everything_broadcasts(device):
    y0, rates, ends = np.ones((2, 1, 1, 3)) * [1, 2, 3], np.array([[0.5], [1.0], [2.0]]), [1, -1]
    sol = solve_ivp(decay, (0.25, ends), y0, args=(rates,), device=device, **TIGHT)
    expected = y0 * np.exp(-rates * (np.array(ends) - 0.25))[..., None]
    assert sol.y.shape == (2, 3, 2, 3, 1)
    assert sol.status.shape == sol.nfev.shape == sol.success.shape == (2, 3, 2)
    np.testing.assert_allclose(sol.y_final, expected, rtol=1e-9)
    assert_identical(sol.y[..., 0], sol.y_final)
    assert (sol.t, sol.t_events) == (None, None)


def test_a_vector_argument_and_an_empty_batch(device):
    def drift(t, y, wind: shoal.Vec[2]):
        return wind

    for winds in (np.array([[1.0, 2.0], [3.0, 4.0]]), np.zeros((0, 2))):
        sol = solve_ivp(drift, (0, 2), [0, 0], t_eval=[1], args=(winds,), device=device)
        np.testing.assert_allclose(sol.y[..., 0], winds)


def test_results_come_in_the_callers_type_and_precision(device):
    torch = pytest.importorskip("torch")
    rates = np.array([1, 2], np.float32)
    for given in (shoal.asarray(rates, device), torch.as_tensor(rates, device=device)):
        sol = solve_ivp(decay, (0, 1), [1.0], t_eval=[0.5], args=(given,), rtol=2e-5)
        assert {type(each) for each in sol[1:8]} == {type(given)}
        assert sol.y.dtype == sol.t_final.dtype == given.dtype
        np.testing.assert_allclose(sol.y[:, 0, 0].tolist(), np.exp(-rates / 2), rtol=1e-4)


def test_a_complex_state(device):
    sol = solve_ivp(decay, (0, math.pi), [1 + 0j], args=([1j, 0.5j],), device=device, **TIGHT)
    np.testing.assert_allclose(sol.y_final[:, 0], [-1, -1j], atol=1e-9)


def test_saving_shortens_no_step_and_follows_each_samples_span(device):
    times, spans = np.linspace(-1, 2, 61), ([0, 1, 0.5], [2, -0.5, 0.5])
    plain, saved = (
        solve_ivp(decay, spans, [1.0], t_eval=t, args=(1,), device=device, **TIGHT)
        for t in (None, times)
    )
    assert_identical((saved.n_steps, saved.y_final), (plain.n_steps, plain.y_final))
    for y, start, end in zip(saved.y[:, 0], *spans, strict=True):
        is_inside = (min(start, end) <= times) & (times <= max(start, end))
        np.testing.assert_allclose(y, np.where(is_inside, np.exp(start - times), np.nan), rtol=1e-9)


def test_the_schedule_changes_nothing(device):
    rates = np.linspace(0, 50, 333)
    a, b = (
        solve_ivp(decay, (0, 1), [1.0], t_eval=[0.3], args=(rates,), device=device, schedule=s)
        for s in ("static", "refill")
    )
    assert_identical(a[1:8], b[1:8])


def test_first_step_and_max_step(device):
    sol = solve_ivp(
        decay, (0, 1), [1.0], args=(0,), first_step=1 / 128, max_step=1 / 8, device=device
    )
    assert (sol.n_steps, sol.nfev) == (10, 61)
    assert (
        solve_ivp(decay, (0, 0.7), [1.0], "RK4", args=(1,), max_step=0.1, device=device).n_steps
        == 7
    )


@pytest.mark.parametrize("method", ["Tsit5", "DOP853", "Rodas"])
def test_events_keep_the_first_crossing_in_their_direction(device, method):
    events = [
        event(lambda t, y: y[0] - 0.5),
        event(lambda t, y: y[0] - 0.5, direction=-1),
        event(lambda t, y: y[0] - 2),
        event(lambda t, y: y[1], terminal=3),
        event(lambda t, y: t - 2.5 * math.pi - 1e-6),
    ]
    times = np.arange(10.0)
    sol = solve_ivp(
        circle, (0, [9, 2]), [0, 1], method, times, events=events, device=device, **TIGHT
    )
    expected = np.pi * np.array(
        [[1 / 6] * 2, [5 / 6, np.nan], [np.nan] * 2, [0.5] * 2, [np.nan] * 2]
    )
    np.testing.assert_allclose(sol.t_events, expected, rtol=1e-8)
    np.testing.assert_allclose(np.array(sol.y_events)[..., 0], np.sin(expected), rtol=1e-8)
    assert sol.status.tolist() == [Status.EVENT, Status.FINISHED]
    assert sol.success.all()
    np.testing.assert_allclose(sol.t_final, [2.5 * np.pi, 2], rtol=1e-8)
    np.testing.assert_allclose(sol.y[0, 0], np.where(times < 8, np.sin(times), np.nan), atol=1e-8)


def test_events_at_a_jump_at_the_start_and_backwards(device):
    jump = event(lambda t, y: 1.0 if t > -0.3 else -1.0, terminal=True)
    sol = solve_ivp(circle, (0, -1), [0, 1], events=[jump, lambda t, y: y[0]], device=device)
    assert sol.t_final == pytest.approx(-0.3, abs=1e-14)
    assert sol.t_events[1] == 0


def test_a_bad_sample_costs_only_itself(device):
    def grow(t, y, kind):
        assert kind != 4
        return (
            y**2
            if kind == 1
            else np.sqrt(1 - t) + 0 * y
            if kind == 2
            else -1e9 * y
            if kind == 3
            else -y
        )

    y0 = np.array([[1.0]] * 5 + [[np.nan]])
    sol = solve_ivp(
        grow, (0, 2), y0, t_eval=[0.5, 2], args=(range(6),), max_steps=2000, device=device
    )
    assert [Status(each).name for each in to_numpy(sol.status)] == [
        *("FINISHED", "STEP_TOO_SMALL", "NOT_FINITE", "MAX_STEPS", "FAILED", "NOT_FINITE")
    ]
    assert sol.success.tolist() == [True] + [False] * 5
    np.testing.assert_allclose(sol.t_final[:3], [2, 1, 1], rtol=1e-3)
    np.testing.assert_allclose(sol.y[:2, 0], [np.exp([-0.5, -2]), [2, np.nan]], rtol=3e-3)


def test_a_tolerance_beyond_the_type_warns():
    with pytest.warns(UserWarning, match="rtol"):
        assert solve_ivp(decay, (0, 1), [1.0, 0.0], args=(1,), rtol=0, atol=0).success


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"method": "Gear"}, "Rodas"),
        ({"method": "RK54"}, "Did you mean"),
        ({"method": "RK4"}, "max_step"),
        ({"jac": decay}, "uses no jac"),
        ({"t_span": 3}, "pair"),
        ({"y0": 1.0}, "last axis"),
        ({"y0": np.broadcast_to(1.0, 2**24 + 1)}, "samples first"),
        ({"args": 1.0}, "tuple"),
        ({"args": ()}, "rate"),
        ({"args": (np.ones(2),), "y0": np.ones((3, 1))}, "broadcast"),
        ({"t_eval": [0.5, 2]}, "within t_span"),
        ({"t_eval": [0.5, 0.1, 0.7]}, "sorted"),
        ({"atol": [1, 2]}, "each of the 1"),
        ({"max_step": 0}, "positive"),
        ({"events": 3}, "function"),
        ({"fun": lambda t, y, a: (a, a)}, r"returns shape \(2,\)"),
        ({"fun": lambda t, y, a: 1j * y}, "complex"),
        ({"tstops": [0.5], "jump": lambda t, y, a: y}, r"\(i, t, y, \*args\)"),
        ({"events": event(lambda t, y, a: t - 0.5, reset=lambda t, y, a: None)}, "returns None"),
        ({"max_events": 0}, "positive integer"),
        ({"max_events": 2.5}, "positive integer"),
        ({"jump": lambda i, t, y, a: y}, "tstops"),
        ({"tstops": 0.5}, "one list of times"),
        ({"tstops": [0.5], "jump": lambda i, t, y, a: [1, 2]}, "jump returns shape"),
        ({"tstops": np.ones((2, 1)), "y0": np.ones((3, 1))}, "broadcast"),
        ({"t_eval": [0.5, np.nan]}, "finite"),
        ({"observe": lambda t, y, a: np.eye(2)}, "a number or a vector"),
        ({"dtype": int}, "float32 or float64"),
        ({"mass": [[0]]}, "singular mass needs"),
        ({"mass": np.eye(2)}, "shape"),
        ({"jac_sparsity": [[1]]}, "uses no jac_sparsity"),
        ({"tolerance": 1}, "no option"),
        ({"t_span": np.array(3.0)}, "pair"),
        ({"t_span": (0, None)}, "pair"),
        ({"events": event(lambda t, y, a: t, direction=None)}, "direction"),
        ({"events": event(lambda t, y, a: t, terminal=1.5)}, "terminal"),
        ({"fun": lambda t, y, a: None}, "fun returns None"),
        ({"method": "Rodas", "jac": [[1], [1, 2]]}, "jac must be"),
    ],
)
def test_mistakes(changes, words):
    with pytest.raises(shoal.Error, match=words):
        solve_ivp(**{"fun": decay, "t_span": (0, 1), "y0": [1.0], "args": (1.0,)} | changes)


@pytest.mark.parametrize(
    ("function", "files"), [(lambda t, y: y.shap, [__file__]), (lambda t, y: (t, t), [])]
)
def test_an_error_shows_none_of_the_solvers_lines(function, files):
    with pytest.raises(shoal.CompileError) as caught:
        solve_ivp(function, (0, 1), [1.0])
    assert re.findall(r'File "(.*)"', str(caught.value)) == files
