"""A solver for each point of an array is compiled once, however the loop is spelt."""

import numpy as np
import pytest
from scipy import optimize

import shoal

POINTS = np.linspace(0.1, 2, 12)


def root(z, a):
    return optimize.brentq(lambda u: np.sinh(a * u) + u - z, 0, 3)


def appended(a):
    total = []
    for z in a * POINTS[:3]:
        total.append(root(z, a))
    return np.array(total)


ROOTS = np.vectorize(root)
SPELLINGS = [
    lambda a: np.array([root(z, a) for z in POINTS]),
    lambda a: np.array([root(POINTS[i], a) for i in range(len(POINTS))]),
    lambda a: sum(root(z, 1) for z in POINTS / (1 + a)),
    lambda a: ROOTS(POINTS, a),
]


@pytest.mark.parametrize("function", SPELLINGS)
def test_one_copy(function, device):
    kernel, a = shoal.kernel(function, device=device), np.array([0.5, 1.0])
    np.testing.assert_allclose(kernel(a), [function(each) for each in a], atol=1e-10)
    assert kernel.source(a, target="ir").count("solving loop") == 1


def changed_ahead(a):
    points, total = a * POINTS[:3], 0.0
    for z in points:
        points[2] = root(z, a)
        total += z
    return total


def by_rows(a):
    rows = a * POINTS[:6].reshape(3, 2)
    for row in rows:
        row[0] = root(row[1], a)
    return rows


@pytest.mark.parametrize("function", [appended, changed_ahead, by_rows])
def test_a_loop_that_changes_what_it_uses(function):
    np.testing.assert_allclose(shoal.kernel(function)([0.5])[0], function(0.5), atol=1e-10)


def test_slopes():
    slopes = shoal.jacfwd(shoal.kernel(SPELLINGS[0]))([0.5])[0]
    u = SPELLINGS[0](0.5)
    np.testing.assert_allclose(slopes, -u * np.cosh(u / 2) / (np.cosh(u / 2) / 2 + 1))


@pytest.mark.parametrize(
    "function",
    [
        lambda a: [root(n + 1, a) / 10 ** (7 * n) for n in range(4)][-1],
        lambda a: [root(n + 1, a) * 2**-n for n in range(3)][-1],
        lambda a: [int(root(z, a) * 1e10) for z in POINTS[:3]][1] ** 3 / 1e29,
    ],
)
def test_integers_stay_pythons(function):
    assert shoal.kernel(function)(0.5) == pytest.approx(function(0.5), rel=1e-7, abs=0)
