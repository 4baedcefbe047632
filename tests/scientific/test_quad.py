"""`scipy.integrate`, against SciPy and closed forms."""

import math
import os
import warnings

import numpy as np
import pytest
from scipy import integrate, optimize, special

import shoal
from shoal._scientific.integrate.kronrod import COARSE, FINE
from tests.support import interpreted

RATES = np.random.default_rng(0).uniform(0.1, 3, 12)
INF = math.inf
SOUND = (
    (lambda x, p: np.cos(p * x), 3, 0),
    (lambda x, p: p, 2, 2),
    (lambda x, p: np.exp(-p * x * x), 0, INF),
    (lambda x, p: np.exp(x - p * x * x), INF, -INF),
    (lambda x, p: 1 / (p + x * x), -INF, 1),
    (lambda x, p: x**3 / np.expm1(x / p), 0, INF),
    (lambda x, p: np.cos(p * x) / np.sqrt(x), 0, 1),
    (lambda x, p: p * np.log(x), 0, 1),
    (lambda x, p: p * x**-0.9, 0, 1),
    (lambda x, p: np.sin(20 * p * x), 0, 3),
    (lambda x, p: abs(x - p), 0, 3),
    (lambda x, p: 1 / (1e-4 + (x - p) ** 2), 0, 3),
)
DOUBTFUL = (
    (lambda x, p: p / x, 0, 1, "limit of subintervals"),
    (lambda x, p: x**-p, 0, 1, "diverges"),
    (lambda x, p: np.sqrt(x - p), 0, 3, "NaN"),
    (lambda x, p: 1e12 * np.sin(p * x), -1, 1, "Rounding"),
)
INTEGRANDS = tuple(case[0] for case in (*SOUND, *DOUBTFUL))


@shoal.kernel(max_steps=1)
def listed(case, a, b, p):
    value, error, counts = integrate.quad(INTEGRANDS[case], a, b, p, full_output=True)[:3]
    return value, error, counts["neval"], counts["last"]


def sound_cases(dtype):
    rows = [(at, a, b, p) for at, (_, a, b) in enumerate(SOUND) for p in RATES]
    case, *rest = np.transpose(rows)
    return case.astype(int), *(x.astype(dtype) for x in rest)


@pytest.mark.parametrize("rule", [COARSE, FINE])
def test_the_rules_have_their_degrees(rule):
    nodes, weights, excesses = map(np.array, rule)
    for count, given in (
        (3 * (len(nodes) // 2) + 2, weights),
        (len(nodes) - 1, weights - excesses),
    ):
        moments = given @ np.polynomial.legendre.legvander(nodes, count - 1)
        np.testing.assert_allclose(moments, [2] + [0] * (count - 1), atol=1e-15)


def test_it_takes_scipys_intervals_and_gives_its_value(device):
    inputs = sound_cases(float)
    (value, error, *counts), (theirs, their_error, *their_counts) = (
        listed.options(device=device)(*inputs),
        interpreted(listed, *inputs),
    )
    np.testing.assert_allclose(value, theirs, rtol=1e-10, atol=1e-12)
    assert np.mean(np.equal(counts, their_counts)) > 0.95
    assert np.mean(np.isclose(error, their_error, rtol=0.1, atol=1e-11)) > 0.95


def test_float32_converges(device):
    found = listed.options(device=device)(*sound_cases(np.float32))[0]
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, interpreted(listed, *sound_cases(float))[0], 5e-4, 1e-5)


@pytest.mark.parametrize("at", range(len(DOUBTFUL)))
def test_it_warns_where_scipy_does(device, at):
    f, a, b, text = DOUBTFUL[at]
    with pytest.warns(integrate.IntegrationWarning), np.errstate(all="ignore"):
        integrate.quad(f, a, b, 1.5)
    inputs = np.array([len(SOUND) + at]), *np.array([[a], [b], [1.5]])
    with pytest.warns(integrate.IntegrationWarning, match=text):
        listed.options(device=device)(*inputs)


def test_keywords_and_nesting(device):
    @shoal.kernel(device=device)
    def several(p):
        broken = integrate.quad(lambda x: abs(x - p) ** -0.5 + (x > 1), 0, 2, points=[p, 1, 1, 5])
        wave = integrate.quad(
            lambda x: np.exp(200j * p * x), 0, 2, limit=300, epsabs=1e-10, complex_func=True
        )
        double = integrate.dblquad(lambda y, x, k: np.exp(-k * x * y), 1, p, 0, lambda x: x, (p,))
        return broken[0], wave[0], double[0]

    np.testing.assert_allclose(several(RATES), interpreted(several, RATES), rtol=1e-8, atol=1e-12)


@pytest.mark.skipif("SHOAL_TEST_KERNELS" not in os.environ, reason="long mode")
def test_a_triple_integral():
    @shoal.kernel
    def volume(p):
        top = lambda x, y: p * (1 - x - y)  # noqa: E731
        return integrate.tplquad(lambda z, y, x: 1, 0, 1, 0, lambda x: 1 - x, 0, top)[0]

    np.testing.assert_allclose(volume(RATES), RATES / 6)


@pytest.mark.parametrize(
    ("keywords", "reason"),
    [
        ({"weight": "sin", "wvar": 2}, "takes no weight"),
        ({"points": [1]}, "infinite range"),
        ({"epsabs": 0, "epsrel": 1e-16}, "epsrel must exceed"),
    ],
)
def test_what_is_not_understood_is_refused(keywords, reason):
    with pytest.raises(shoal.CompileError, match=reason):
        shoal.kernel(lambda p: integrate.quad(np.exp, -INF, p, **keywords))(RATES)


def pendulum_slope(p):
    m = np.sin(p / 2) ** 2
    by_m = (special.ellipe(m) / (1 - m) - special.ellipk(m)) / (2 * m)
    return math.sqrt(2) * by_m * np.sin(p) / 2


# An integrand, its limits, and the slope of the integral.
LEIBNIZ = (
    (lambda x, p: np.cos(x), lambda p: (p * p, 1.0), lambda p: -2 * p * np.cos(p * p)),
    (lambda x, p: x ** (p - 1), lambda p: (0.0, 1.0), lambda p: -1 / p**2),
    (lambda x, p: (p - 1) * np.cos(90 * x), lambda p: (0.0, 1.0), lambda p: np.sin(90) / 90),
    (
        lambda x, p: x**3 / (np.exp(x / p) - 1),
        lambda p: (0.0, INF),
        lambda p: np.pi**4 * p**3 / 3.75,
    ),
    (lambda x, p: x * np.exp(-((x - p) ** 2)), lambda p: (-INF, INF), lambda p: np.sqrt(np.pi)),
    (lambda x, p: 1.0 * (x > 0.2), lambda p: (0.0, p), lambda p: 1),
    (lambda x, p: np.sqrt(p * p - x * x), lambda p: (-p, p), lambda p: np.pi * p),
    (lambda x, p: (np.cos(x) - np.cos(p)) ** -0.5, lambda p: (0.0, p), pendulum_slope),
    (lambda x, p: np.exp(x), lambda p: (1.0, p), np.exp),
)
SLOPED, LIMITS, SLOPES = zip(*LEIBNIZ, strict=True)


def test_slopes_follow_leibniz_rule(device):
    """At p = 1 some values are trivial, while their slopes are not."""

    @shoal.kernel(device=device)
    def integral(case, p):
        return integrate.quad(SLOPED[case], *LIMITS[case](p), args=(p,))[0]

    p = np.array([0.3, 1.0, 1.7])
    found = shoal.grad(integral, 1)(np.arange(len(LEIBNIZ))[:, None], p)
    np.testing.assert_allclose(found, [slope(p) + 0 * p for slope in SLOPES], rtol=2e-7)


def test_reverse_mode_second_slopes_and_a_jump_that_moves():
    def area(p):
        return integrate.quad(lambda x: p * x if x < p else 0.0, 0, 3, points=[p, 7])[0]

    slopes = shoal.kernel(
        lambda p: (shoal.vjp(area, p)[1](1.0)[0], shoal.grad(shoal.grad(area))(p))
    )
    np.testing.assert_allclose(slopes(RATES), [1.5 * RATES**2, 3 * RATES])


def test_float32_has_the_slope_of_a_period_between_turning_points():
    @shoal.kernel
    def period(energy):
        turn = optimize.brentq(lambda x: x**4 - energy, 0, 5)
        return integrate.quad(lambda x: (energy - x**4) ** -0.5, 0, turn)[0]

    energy = np.linspace(1, 3, 200, dtype=np.float32)
    with warnings.catch_warnings(action="ignore", category=integrate.IntegrationWarning):
        errors = shoal.grad(period)(energy) / (-special.beta(0.25, 0.5) / 16 * energy**-1.25) - 1
    assert np.mean(np.isnan(errors)) < 0.05
    assert np.nanmax(np.abs(errors)) < 0.02


def test_an_integral_that_diverges_has_no_slope():
    integral = shoal.kernel(lambda p: integrate.quad(lambda x: x**-p, 0, 1)[0])
    with warnings.catch_warnings(action="ignore", category=integrate.IntegrationWarning):
        np.testing.assert_allclose(shoal.grad(integral)([0.5, 1.5]), [4, np.nan], rtol=1e-7)


def test_rules_of_fixed_places(device):
    x, many = np.array([0, 0.1, 0.3, 0.35, 0.7, 1]), np.linspace(0, 1, 300) ** 2

    @shoal.kernel(device=device)
    def rules(p):
        y = np.exp(p * x)
        table = np.outer(y, y[:2])
        return (
            integrate.simpson(y[:5], x=x[:5]),
            integrate.simpson(y, dx=p),
            integrate.simpson(y[:2]),
            integrate.simpson(table, x=x, axis=0),
            integrate.simpson(np.exp(p * many), x=many),
            integrate.trapezoid([p, 2, 3], dx=2),
            integrate.cumulative_trapezoid(table, x, axis=0, initial=0),
            integrate.fixed_quad(lambda x, k: np.exp(k * x), 0, p, (p,), n=7)[0],
        )

    for found, expected in zip(rules(RATES), interpreted(rules, RATES), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-13)


@pytest.mark.parametrize(("dtype", "size"), [(np.float32, 1e25), (np.float64, 1e170)])
def test_slopes_do_not_depend_on_the_size_of_the_integrand(device, dtype, size):
    @shoal.kernel(device=device)
    def area(p, scale):
        return integrate.quad(lambda x: scale / np.exp(p * x), 0, INF, epsabs=0)[0]

    scales = np.array([[1 / size], [1], [size]], dtype)
    slopes = shoal.grad(area)(RATES.astype(dtype), scales)
    np.testing.assert_allclose(slopes, -scales / RATES**2, rtol=1e-4)
