"""The classic stiff problems, against SciPy at a tight tolerance. SHOAL_TEST_KERNELS runs all."""

import functools
import os

import numpy as np
import pytest
import scipy.integrate

from benchmarks.ode.problems import HIRES, POLLU, ROBERTSON
from shoal.ode import solve_ivp


def oregonator(t, y, s):
    return [
        s * (y[1] + y[0] * (1 - 8.375e-6 * y[0] - y[1])),
        (y[2] - (1 + y[0]) * y[1]) / s,
        0.161 * (y[0] - y[2]),
    ]


def e5(t, y, a):
    first, second, third, fourth = a * y[0], 1.1e7 * y[0] * y[2], 1.13e9 * y[1] * y[2], 1130 * y[3]
    # As a difference of the others, the third slope keeps y[1] - y[2] - y[3] at 0.
    return [-first - second, first - third, (first - third) - (second - fourth), second - fourth]


def van_der_pol(t, y, mu):
    return [y[1], mu * (1 - y[0] ** 2) * y[1] - y[0]]


# The function, its argument, the first state, the times, and the ratio of atol to rtol.
PROBLEMS = {
    "HIRES": (HIRES.slope, 280.0, HIRES.start, (5, 100, HIRES.end), 1e-4),
    "POLLU": (POLLU.slope, 1.0, POLLU.start, (0.01, 10, POLLU.end), 1e-6),
    "Robertson": (ROBERTSON.slope, 0.04, ROBERTSON.start, (40, 1e5, 1e11), 1e-10),
    "Oregonator": (oregonator, 77.27, (1, 2, 3), (30, 180, 360), 1.0),
    "E5": (e5, 7.89e-10, (1.76e-3, 0, 0, 0), (10, 1e5, 1e9, 1e13), 1e-20),
    "Van der Pol": (van_der_pol, 1000.0, (2, 0), (500, 1000, 2000), 1e-3),
}
# By how many tolerances a whole solve may be off. BDF's steps each use up all that they may.
TOLERANCES = {"Rodas": 30, "Radau": 10, "BDF": 300}
# Roundings move E5's invariant, and that stays as its terms fall from 1e-10 to 1e-22. Only an
# iteration mends those of the linear solves.
E5_ROUNDING = {"Rodas": 1e-19, "Radau": 1e-24, "BDF": 1e-24}
CASES = [("HIRES", "Rodas"), ("E5", "Radau"), ("Oregonator", "BDF")]
if "SHOAL_TEST_KERNELS" in os.environ:
    CASES = [(name, method) for name in PROBLEMS for method in TOLERANCES]


@functools.cache
def reference(name):
    slope, argument, start, times, floor = PROBLEMS[name]
    found = scipy.integrate.solve_ivp(
        slope, (0, times[-1]), start, "LSODA", times, args=(argument,), rtol=1e-12,
        atol=1e-12 * floor,
    )  # fmt: skip
    assert found.success
    return found.y


@pytest.mark.parametrize(("name", "method"), CASES)
def test_a_classic_problem_meets_its_tolerance(device, name, method):
    slope, argument, start, times, floor = PROBLEMS[name]
    for rtol in (1e-4, 1e-6, 1e-8):
        sol = solve_ivp(
            slope, (0, times[-1]), start, method, times, args=(argument,), rtol=rtol,
            atol=rtol * floor, max_steps=20_000, device=device,
        )  # fmt: skip
        assert sol.success
        allowed = TOLERANCES[method] * rtol
        rounding = E5_ROUNDING[method] if name == "E5" else 0
        np.testing.assert_allclose(sol.y, reference(name), allowed, allowed * floor + rounding)
