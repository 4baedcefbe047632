"""From many starts, the solvers succeed about as often as SciPy's, and only at solutions."""

import warnings

import numpy as np
import pytest
from scipy import optimize

import shoal
from tests.scientific.agreement import IS_LONG
from tests.scientific.vector_problems import (
    CONSTRAINED,
    CURVES,
    SQUARES,
    SYSTEMS,
    noisy_data,
    starts_near,
)

COUNT = 100 if IS_LONG else 20
REALS = [np.float64, np.float32] if IS_LONG else [np.float64]


@pytest.fixture(autouse=True)
def quiet():
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        yield


def solutions(solve, real, *args):
    """The point of each sample, or NaN where it has failed, from a kernel and from SciPy."""

    def by_scipy(*sample):
        try:
            return solve(*sample)
        except RuntimeError:
            return np.full(args[-1].shape[1], np.nan)

    found = shoal.kernel(solve).run(*(each.astype(real) for each in args)).value
    return found.astype(float), np.array([by_scipy(*sample) for sample in zip(*args, strict=True)])


def if_found(result):
    return result.x if result.success else result.x * np.nan


def assert_as_reliable(costs, scipy_costs, best, real):
    limit = best * (1 + 1e-3) + (1e-6 if real is np.float64 else 1e-4) * (best == 0)
    assert np.sum(costs <= limit) >= np.sum(scipy_costs <= limit) - 0.12 * COUNT


@pytest.mark.parametrize("real", REALS)
@pytest.mark.parametrize("name", SYSTEMS if IS_LONG else ["powell_scaled"])
def test_systems(name, real):
    system, start = SYSTEMS[name]

    def solve(x0: shoal.Vec[len(start)]):
        return if_found(optimize.root(system, x0))

    found = solutions(solve, real, starts_near(start, COUNT, 1.0))
    misses, scipy_misses = (np.array([np.abs(system(x)).max() for x in each]) for each in found)
    assert not np.any(misses > (1e-7 if real is np.float64 else 1e-4))
    assert_as_reliable(misses, scipy_misses, 0.0, real)


@pytest.mark.parametrize("method", ["trf", "lm", "BFGS", "Nelder-Mead"] if IS_LONG else ["BFGS"])
@pytest.mark.parametrize("name", SQUARES if IS_LONG else ["brown_scaled"])
def test_sums_of_squares(name, method):
    residuals, start = SQUARES[name]

    def cost(x):
        return np.sum(np.array(residuals(x)) ** 2)

    def solve(x0: shoal.Vec[len(start)]):
        if method in ("trf", "lm"):
            return if_found(optimize.least_squares(residuals, x0, method=method))
        return if_found(optimize.minimize(cost, x0, method=method))

    found = solutions(solve, np.float64, starts_near(start, COUNT, 0.7))
    costs, scipy_costs = (np.array([cost(x) for x in each]) for each in found)
    best = np.fmin.reduce([*costs, *scipy_costs])
    assert_as_reliable(costs, scipy_costs, best * (best > 1e-6), np.float64)


@pytest.mark.parametrize("real", REALS)
@pytest.mark.parametrize("lowest", [-np.inf, 0] if IS_LONG else [-np.inf])
@pytest.mark.parametrize("name", CURVES if IS_LONG else ["misra"])
def test_curves(name, lowest, real):
    model, points, _, start, _ = CURVES[name]
    data, starts = (
        noisy_data(name, COUNT),
        starts_near(start, COUNT, 0.1 if name == "peak" else 0.4),
    )

    def solve(y: shoal.Row, p0: shoal.Vec[len(start)]):
        return optimize.curve_fit(model, points, y, p0, bounds=(lowest, np.inf))[0]

    found = solutions(solve, real, data, np.abs(starts))
    costs = [np.sum((model(points, *each.T[..., None]) - data) ** 2, axis=1) for each in found]
    assert_as_reliable(*costs, np.fmin(*costs), real)


@pytest.mark.parametrize("real", REALS)
@pytest.mark.parametrize("name", CONSTRAINED if IS_LONG else ["7"])
def test_constrained_minima(name, real):
    function, constraints, bounds, start = CONSTRAINED[name]

    def solve(x0: shoal.Vec[len(start)]):
        return if_found(optimize.minimize(function, x0, bounds=bounds, constraints=constraints))

    found = solutions(solve, real, starts_near(start, COUNT, 0.7))
    values, scipy_values = (np.array([function(x) for x in each]) for each in found)
    usual = np.nanmedian(scipy_values)
    misses = [np.abs(each - usual) / (1 + abs(usual)) / 100 for each in (values, scipy_values)]
    assert_as_reliable(*misses, 0.0, real)
