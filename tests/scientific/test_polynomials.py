import numpy as np
import pytest
from numpy import polynomial
from numpy.polynomial import Chebyshev, Polynomial

import shoal
from tests.scientific.agreement import IS_LONG, assert_agrees, assert_slopes

RANDOM = np.random.default_rng(0)
X = np.array([0, 0.1, 0.25, 0.3, 0.5, 0.6, 0.8, 2])
Y, CUBE, POINTS = np.sin(5 * X), RANDOM.normal(size=(4, 3, 2)), np.array([0.3, -0.6, 1.5])
KINDS = [Polynomial, Chebyshev, polynomial.Legendre, polynomial.Laguerre]
KINDS += [polynomial.Hermite, polynomial.HermiteE]


def test_series_from_outside(device):
    fits, line = [kind.fit(X, Y, 5) for kind in KINDS], np.poly1d([1, 2, 3])

    def values(x):
        series = [[p(x), p.deriv()(x), p.integ()(x)] for p in fits]
        return series, fits[1]([x, 1]), line(x), line.deriv()([x, 2]), np.polyval(line, x)

    assert_agrees(values, POINTS, device=device, tolerance=1e-9)


@pytest.mark.parametrize("kind", KINDS if IS_LONG else KINDS[3:4])
def test_series_of_run_time_coefficients(kind):
    def values(x):
        series = kind([x, 2, x], [0, 3])
        fitted = kind.fit(X + x, Y, 2).convert(kind=Polynomial)
        return series(x), series.integ(2, [1, x], x).deriv().coef, fitted.coef, series.degree()

    assert_agrees(values, POINTS, tolerance=1e-9)


def test_functions_of_coefficients():
    def values(x):
        return (
            polynomial.chebyshev.chebval(x / 2, np.ones(200)),
            polynomial.legendre.legval([x, 1], CUBE[0] * x),
            polynomial.polynomial.polyval2d(x, 0.5, CUBE[0]),
            polynomial.hermite.hermval3d(x, x, 0.1, CUBE),
            polynomial.hermite_e.hermeder([x, 1, x, 2], 2, x),
            polynomial.laguerre.lagvander(x, 3),
            np.poly1d([x, 1], r=True).integ().c,
            polynomial.polynomial.polyval([x, 1], CUBE[0]),
            np.poly1d([x, 1, 2])[2],
            np.polyder([x, 1, 2]),
            np.polyint([x, 1], 2, [1, x]),
        )

    assert_agrees(values, POINTS)


def test_fits():
    def values(x):
        return (
            np.poly1d(np.polyfit(X, Y + x, 3))(x),
            np.polyfit(X + x, Y, 1, w=1 + X, cov=True),
            np.polyfit(X, np.outer(Y, [x, 1]), 1, full=True),
            polynomial.polynomial.polyfit(X, Y + x, [0, 2]),
        )

    assert_agrees(values, POINTS)


def test_fits_of_long_rows():
    times = np.linspace(0, 5, 200)

    def values(y: shoal.Row):
        return np.polyfit(times, y, 3), np.polyfit(y, times, 2)

    assert_agrees(values, RANDOM.normal(size=(3, 200)))


def test_a_fit_of_too_few_distinct_points_warns():
    with pytest.warns(np.exceptions.RankWarning):
        found = shoal.kernel(lambda x: np.polyfit([x, x, x], [1, 2, 3], 1))([2.0])
    np.testing.assert_allclose(found, [[0.5, 1]])


def test_slopes():
    series = Chebyshev.fit(X, Y, 5)
    assert_slopes(lambda x: np.append(np.polyfit(X * x, Y + x, 1), series(x)), 0.7)


def test_a_changed_series_takes_effect():
    series = Chebyshev([1.0, 2.0, 3.0])
    kernel = shoal.kernel(lambda x: series(x))
    kernel(POINTS)
    series.coef[1], series.domain = 5, np.array([0.0, 4.0])
    np.testing.assert_allclose(kernel(POINTS), series(POINTS))


def test_constants_give_numpys_own_bits():
    series = Chebyshev.fit(X, Y, 5)
    assert_agrees(lambda x: (series(0.3), np.polyfit(X, Y, 3), x), POINTS, tolerance=0)
