"""Loops over `arange`, `linspace` and long lists of constants stay loops, with NumPy's points."""

import numpy as np
import pytest

import shoal
from tests.numeric.compare import assert_like_interpreter

STOPS = np.array([-1.0, 0.0, 0.3, 1.0, 1.1, 4.9, 7.0])
COUNTS = np.array([0, 1, 2, 3, 10, 49, 70])
READINGS = [at / 7 for at in range(500)]


def digest(points):
    total = 0.0
    for point in points:
        total = 0.5 * total + point
    return total, len(points)


def test_run_time_bounds(device):
    @shoal.kernel
    def kernel(stop, n):
        return (
            digest(np.arange(0.1, stop, 0.1)),
            digest(np.arange(stop, -2, -0.7)),
            digest(np.arange(n)),
            digest(np.arange(3, n, 4)),
            digest(np.linspace(0.2, stop, n)),
            digest(np.linspace(stop, 1, n, endpoint=False)),
            np.linspace(0, stop, n + 2)[-1],
        )

    assert_like_interpreter(device, kernel, STOPS, COUNTS)


@pytest.mark.parametrize(
    "points",
    [
        lambda x: np.arange(0, 10, 0.01),
        lambda x: np.arange(0, 100, 0.01),
        lambda x: np.linspace(0, x, 1000),
        lambda x: np.linspace(x, 1, 5000),
        lambda x: READINGS,
    ],
)
def test_long_sequences_are_not_unrolled(device, points):
    kernel = shoal.kernel(lambda x: digest(points(x))[0] + x)
    assert_like_interpreter(device, kernel, STOPS)
    assert len(kernel.source(STOPS, target="ir").splitlines()) < 150


def test_a_grid_that_was_changed_gives_its_new_points(device):
    @shoal.kernel
    def kernel(stop, n):
        points = np.linspace(0, stop, 80)
        before = points[n]
        for _ in range(n % 3):
            before += points[n]
            points[n] += 1
        return before, digest(points)

    assert_like_interpreter(device, kernel, STOPS, COUNTS)


def test_fast_math_gives_the_same_length(device):
    stops = np.arange(1, 200) * 0.1
    lengths = shoal.kernel(lambda stop: len(np.arange(0, stop, 0.1)), device=device)(stops)
    assert lengths.tolist() == [len(np.arange(0, stop, 0.1)) for stop in stops]


def test_a_grid_without_a_length_fails(device):
    def f(stop, step, n):
        return len(np.arange(0, stop, step)) + len(np.linspace(0, 1, n))

    r = shoal.kernel(f, device=device).run(
        [1, np.nan, np.inf, 1, 1], [1, 1, 1, 0, 1], [1] * 4 + [-1]
    )
    assert r.status.tolist() == [shoal.Status.DONE] + [shoal.Status.FAILED] * 4
