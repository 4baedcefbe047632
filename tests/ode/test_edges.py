"""Kinds of function, graphs, and the limits of floats."""

import dataclasses
import functools

import numpy as np
import pytest

import shoal
from shoal.ode import Status, solve_ivp, solve_sde
from tests.ode.support import decay


def total(scale, t, y, terms: shoal.Table, shift=0):
    return [scale * np.sum(terms) + shift]


def decorated(function):
    @functools.wraps(function)
    def wrapper(*args):
        return function(*args)

    return wrapper


@dataclasses.dataclass
class Model:
    scale: float

    @decorated
    def __call__(self, t, y, terms: shoal.Table):
        return total(self.scale, t, y, terms)


@pytest.mark.parametrize(
    "function",
    [
        functools.partial(total, 1, shift=3),
        functools.partial(shoal.kernel(total), 2),
        Model(2),
        Model(2).__call__,
    ],
)
def test_every_kind_of_function_keeps_its_annotations(device, function):
    sol = solve_ivp(function, (0, 1), [0], args=(np.array([1.0, 2.0]),), device=device)
    assert sol.y_final.tolist() == pytest.approx([6])


def test_an_object_that_changes_is_followed(device):
    model = Model(1)
    for model.scale in (1, 2):
        sol = solve_ivp(model, (0, 1), [0], args=(np.ones(3),), device=device)
        assert sol.y_final[0] == pytest.approx(3 * model.scale)


def test_an_event_may_be_the_one_that_annotates(device):
    def arrives(t, y, goal: shoal.Vec[2]):
        return y[0] - np.sum(goal)

    sol = solve_ivp(lambda t, y, _: [1], (0, 9), [0], events=arrives, args=([1, 2],), device=device)
    assert sol.t_events[0] == pytest.approx(3)


def test_a_function_that_always_raises_is_named():
    def broken(t, y, rate):
        raise NotImplementedError("to do")

    given = {"t_span": (0, 1), "y0": [1.0], "args": (1,)}
    for solve in (
        lambda: solve_ivp(broken, **given),
        lambda: solve_ivp(decay, events=broken, **given),
        lambda: solve_ivp(decay, method="Rodas", jac=broken, **given),
        lambda: solve_sde(decay, broken, dt=0.1, seed=1, **given),
    ):
        with pytest.raises(shoal.CompileError, match=r"(?s)NotImplementedError: to do.*in broken"):
            solve()


def test_scipys_other_spellings(device):
    def half(t, y, rate):
        return y[0] - 0.5

    half.terminal = 1.0
    sol = solve_ivp(
        decay, (0, 1), [1, 2], "Rodas", jac=-np.eye(2), events=half, args=(1,), rtol=1e-7,
        dense_output=False, vectorized=True, device=device,
    )  # fmt: skip
    assert sol.t_final == pytest.approx(np.log(2), rel=1e-5)


@pytest.mark.parametrize(("y0", "rate"), [([np.float32(1)], 1.0), ([1.0], np.float32(1))])
def test_only_arrays_make_it_float32(device, y0, rate):
    sol = solve_ivp(decay, (0, 0.1), y0, args=(rate,), rtol=1e-13, atol=0, device=device)
    assert abs(sol.y_final[0] - np.exp(-0.1)) < 1e-12


def test_a_singular_matrix_only_shortens_the_step(device):
    sol = solve_ivp(
        decay, (0, 1), [1.0], "Rodas", args=(-4,), first_step=1, jac=[[4]], device=device
    )
    assert sol.y_final[0] == pytest.approx(np.exp(4), rel=3e-3)


def test_rodas_at_extreme_scales(device):
    rates = np.array([1e20, 1e-25], np.float32)
    sol = solve_ivp(decay, (0, 1 / rates), [1.0], "Rodas", args=(rates,), device=device)
    np.testing.assert_allclose(sol.y_final, np.exp(-1), rtol=1e-3)
    for ignored in (1e12, np.inf):
        sol = solve_ivp(
            lambda t, y: [y[1], -y[1] ** 2], (0, 1), [0, 1], "Rodas", rtol=1e-8,
            atol=[1e-10, ignored], device=device,
        )  # fmt: skip
        np.testing.assert_allclose(sol.y_final, [np.log(2), 0.5], rtol=1e-6)


@pytest.mark.parametrize("method", ["RK45", "Rodas"])
def test_an_endless_span_ends_when_time_overflows(device, method):
    sol = solve_ivp(decay, (0, np.inf), [1.0], method, args=(0,), max_steps=10**5, device=device)
    assert sol.status == Status.NOT_FINITE
    assert sol.t_final > 1e307


def test_an_sdes_steps_are_at_most_dt_in_float32(device):
    y0 = np.ones(1, np.float32)
    sol = solve_sde(decay, decay, (0, 1), y0, dt=1e-5, seed=1, args=(0,), device=device)
    assert sol.n_steps == 100_000


def test_in_a_graph(device):
    rates, times = shoal.asarray([1.0, 2.0, 3.0], device), np.array([0.5, 1])
    with shoal.Graph(device, batched=rates) as graph:
        saved = solve_ivp(decay, (0, 1), [1], t_eval=times, args=(rates,), rtol=1e-9, atol=[1e-12])
        plain = solve_ivp(decay, (0, 1), [1], args=(rates,), rtol=1e-9, atol=1e-12)
    with graph.launcher() as run:
        for size in (3, 2):
            rates *= 2
            run.resize(size)
            run.launch()
            expected = np.exp(-rates.numpy()[:size, None] * times)
            np.testing.assert_allclose(saved.y.numpy()[:size, 0], expected, rtol=1e-6)
            np.testing.assert_allclose(plain.y.numpy()[:size, 0], expected[:, 1:], rtol=1e-6)
            assert saved.success.numpy()[:size].all()


def test_a_step_that_ends_outside_the_domain_is_retried(device):
    def drain(t, y, rate):
        return 1e-7 - rate * y**1.0001

    rates = np.linspace(0.5, 50, 200)
    sol = solve_ivp(drain, (0, 30), [1], "DOP853", args=(rates,), device=device)
    assert sol.success.all()
    np.testing.assert_allclose(sol.y_final[:, 0], 1e-7 / rates, atol=1e-5)
