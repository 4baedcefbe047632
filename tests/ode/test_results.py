"""The forms and types of results, and of the states that functions get."""

import numpy as np
import pytest
import scipy.integrate

from shoal.ode import Solution, solve_ivp
from tests.ode.support import TIGHT, decay
from tests.support import to_numpy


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
