"""A result that a float can hold exactly comes out exactly."""

import math

import numpy as np
import pytest

from benchmarks.accuracy import DTYPES, evaluate


@pytest.fixture(params=DTYPES)
def dtype(request):
    return request.param


@pytest.fixture
def check(device, dtype):
    """Checks rows of arguments and their result, leaving out those that the type cannot hold."""

    def check(function, rows):
        with np.errstate(over="ignore"):
            rows = [row for row in rows if all(float(dtype(x)) == x for x in row)]
        *arguments, expected = np.array(rows, dtype).T
        result = evaluate(function, *arguments, device=device)
        assert [row for row, wrong in zip(rows, result != expected, strict=True) if wrong] == []

    return check


def test_whole_powers(check):
    rows = [(x, n, x**n) for x in range(-99, 100) for n in range(54)]
    check(math.pow, rows + [(2, n, 2.0**n) for n in range(-1074, 1024)])


def test_roots_as_powers(check):
    check(math.pow, [(x**n, 1 / n, x) for x in range(1, 2000) for n in (1, 2, 4)])


def test_powers_of_two(check):
    check(math.exp2, [(n, 2.0**n) for n in range(-1074, 1024)])
    check(lambda n: 2**n, [(n, 2.0**n) for n in range(-1074, 1024)])
    check(math.log2, [(2.0**n, n) for n in range(-1074, 1024)])


def test_logarithms_of_powers_of_ten(check):
    check(math.log10, [(10**n, n) for n in range(23)])


def test_cube_roots(check):
    check(math.cbrt, [(x**3 * 8.0**n, x * 2.0**n) for x in range(-300, 300) for n in (-40, 0, 30)])


def test_pythagorean_triples(check):
    triples = [(m * m - n * n, 2 * m * n, m * m + n * n) for m in range(40) for n in range(m)]
    scales = [2.0**n for n in (-1074, -600, -149, 0, 100, 1000)]
    check(math.hypot, [[side * scale for side in sides] for sides in triples for scale in scales])


def test_factorials(check):
    check(math.gamma, [(n + 1, math.factorial(n)) for n in range(23)])


def test_remainders_of_ties(check):
    pairs = [(x / 2, y / 2) for x in range(-20, 21) for y in (-4, -1, 1, 2, 3, 4, 6)]
    for function in (math.fmod, math.remainder):
        check(function, [(x, y, function(x, y)) for x, y in pairs])


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        *((function, 0, 1) for function in (math.exp, math.cos, math.cosh, math.erfc)),
        *((function, 1, 0) for function in (math.log, math.acos, math.acosh, math.lgamma)),
        (math.tanh, 50, 1),
        (math.expm1, -50, -1),
        (math.erf, 7, 1),
    ],
)
def test_landmarks(check, function, x, expected):
    check(function, [(x, expected)])


def test_right_angles(check, dtype):
    quarter, half = float(dtype(math.pi / 2)), float(dtype(math.pi))
    check(math.asin, [(1, quarter), (-1, -quarter)])
    check(math.acos, [(0, quarter), (-1, half)])
    check(math.atan, [(1, quarter / 2), (math.inf, quarter)])
    check(math.atan2, [(0, -1, half), (1, 0, quarter), (3, 3, quarter / 2)])
    check(math.sin, [(quarter, 1)])
    check(math.cos, [(half, -1)])


def test_no_sine_exceeds_one(device):
    first, last = np.array([1.55, 1.59], np.float32).view(np.uint32)
    x = np.arange(first, last).astype(np.uint32).view(np.float32)
    assert evaluate(math.sin, x, device=device).max() == 1
    assert evaluate(math.cos, x - np.float32(1.57), device=device).max() == 1


def test_quotients_and_roots(check):
    check(lambda a, b: a / b, [(a * b, b, a) for a in range(-99, 100) for b in range(1, 200)])
    check(math.sqrt, [(x * x, x) for x in (0, 2.0**-537, 2.0**-70, 2.0**60, 2.0**511)])


def test_sine_of_a_huge_angle(device):
    assert evaluate(math.sin, np.array([1e22]), device=device)[0] == -0.8522008497671888
