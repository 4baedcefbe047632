"""Dense output, and SciPy's other results and arguments."""

import pickle

import numpy as np
import pytest
import scipy.integrate
import scipy.sparse

import shoal
from shoal.ode import Solution, Status, solve_ivp
from tests.ode.support import METHODS, TIGHT, decay, event
from tests.support import to_numpy


@pytest.mark.parametrize("method", ["RK45", "Vern9", "BDF"])
def test_it_gives_each_samples_state_at_any_time(device, method):
    rates, ends = shoal.asarray([1, 30j, 0.5], device), np.array([2, 3, -1])
    sol = solve_ivp(
        decay, (0, ends), [1 + 0j, 2], method, args=(rates,), dense_output=True, **METHODS[method]
    )
    rates *= 2
    for times in (0.3, [2.5, -0.5, 0, 2, np.nan], np.outer(ends, [1, 0.3])):
        grid = np.atleast_2d(times)[:, None]
        is_inside = (grid * ends[:, None, None] >= 0) & (abs(grid) <= abs(ends)[:, None, None])
        exact = np.exp(-rates.numpy()[:, None, None] / 2 * grid) * [[1], [2]]
        exact = np.where(is_inside, exact, np.nan)
        found = sol.sol(times)
        assert type(found) is shoal.Array
        np.testing.assert_allclose(found.numpy(), exact if np.ndim(times) else exact[..., 0], 1e-6)
    assert (np.isfinite(sol.sol.ts.numpy()).sum(1) == sol.n_steps.numpy() + 1).all()


def test_it_is_the_interpolant_of_t_eval_across_jumps_and_up_to_an_event(device):
    times, full = np.linspace(0, 4, 33), event(lambda t, y, _: y[0] - 2.5, terminal=True)
    sol = solve_ivp(
        decay, (0, 4), [1], t_eval=times, args=(np.float32([-0.3, 1]),), events=full,
        tstops=[0, 1], jump=lambda i, t, y, _: y + 0.3, dense_output=True, device=device,
    )  # fmt: skip
    assert np.isnan(sol.y[0, 0, -1]) and sol.sol(times).dtype == np.float32
    np.testing.assert_allclose(sol.sol(times), sol.y, 2e-6)
    later = sol.t_final[0] + 0.01
    assert sol.sol(later, extrapolate=True)[0, 0] == pytest.approx(2.5 * np.exp(0.003), 1e-3)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(sol)).sol(0.5), sol.sol(0.5))


def test_a_last_step_of_almost_no_length_is_not_extrapolated():
    sol = solve_ivp(decay, (0, 0.1 + 1e-13), [1], args=(1,), first_step=0.1, dense_output=True)
    assert sol.n_steps == 2 and sol.sol(0.15, extrapolate=True) == pytest.approx(
        np.exp(-0.15), 1e-4
    )


def test_it_is_refused_where_it_cannot_be_had():
    def counted(t, y, calls: shoal.Accumulator):
        calls[0] += 1
        return -y

    with pytest.raises(shoal.Error, match="must not write"):
        solve_ivp(counted, (0, 1), [1], args=(np.zeros(1),), dense_output=True)
    with pytest.raises(shoal.Error, match="t_eval"), shoal.Graph("cpu"):
        solve_ivp(decay, (0, 1), [1], args=(shoal.asarray([1.0]),), dense_output=True)


def test_a_solution_has_ten_items_and_scipys_other_results(device):
    wanted = scipy.integrate.solve_ivp(decay, (0, 3), [1], "RK23", args=(2,))
    sol = solve_ivp(decay, (0, 3), [1], "RK23", args=(2,), device=device)
    assert type(sol) is Solution and len(sol) == 10
    for name in ("nfev", "njev", "nlu", "message", "sol"):
        assert getattr(sol, name) == getattr(wanted, name)
    np.testing.assert_allclose(sol.y_final, wanted.y[:, -1], 1e-5)
    with pytest.raises(AttributeError, match="made anew"):
        sol._replace(t=0).njev  # noqa: B018


WEIGHTS = np.array([1.0, 2.0])


@pytest.mark.parametrize(
    "fun",
    [lambda t, y: -np.sum(np.diag(WEIGHTS)[..., None] * y, axis=1), lambda t, y: -WEIGHTS * y],
)
def test_a_vectorized_function_gets_a_column_if_it_takes_one(device, fun):
    sol = solve_ivp(fun, (0, 1), [1, 1], vectorized=True, device=device, **TIGHT)
    np.testing.assert_allclose(sol.y_final, np.exp(-WEIGHTS))


@pytest.mark.parametrize(
    ("given", "dtype", "method"), [("f8", "f4", "Rodas"), ("f4", float, "RK45")]
)
def test_dtype_is_the_type_to_compute_in(device, given, dtype, method):
    def widths(t, y, a, b):
        return [x.itemsize for x in (y, np.array([0.1]), np.array([a]), np.array([b]))]

    y0, args = np.zeros(4, given), (np.ones(2, given), 0.5)
    sol = solve_ivp(widths, (0, 1), y0, method, [1], args=args, dtype=dtype, device=device)
    assert sol.y.dtype == sol.t_final.dtype == dtype
    np.testing.assert_allclose(to_numpy(sol.y_final), np.dtype(dtype).itemsize, 1e-5)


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
