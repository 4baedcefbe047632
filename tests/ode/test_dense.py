"""Dense output."""

import pickle

import numpy as np
import pytest

import shoal
from shoal.ode import solve_ivp
from tests.ode.support import METHODS, decay, event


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
