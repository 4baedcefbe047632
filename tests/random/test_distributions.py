"""Every law against SciPy's, and its refusal of invalid parameters."""

import math

import mpmath
import numpy as np
import pytest
from scipy import stats

import shoal
from shoal._frontend.library.random import discrete

N = 100_000
SIGNIFICANCE = 1e-4
NAN, INF = math.nan, math.inf


@shoal.kernel
def draw(method: shoal.Static, a, b, rng: shoal.Rng):
    if method in ("exponential", "poisson"):
        return getattr(rng, method)(a)
    return getattr(rng, method)(a, b)


def sample(device, method, a, b=0.0, dtypes=(None, None), n=N):
    a, b = np.full(n, a, dtypes[0]), np.full(n, b, dtypes[1])
    return draw.options(device=device)(method, a, b, 7)


def assert_continuous(values, law):
    assert stats.kstest(values.astype(np.float64), law.cdf).pvalue > SIGNIFICANCE


def assert_discrete(values, law):
    """Pearson's test on bins of about equal weight, with finer ones in the tails."""
    levels = np.concatenate([[2e-4, 2e-3], np.linspace(0.01, 0.99, 60), [0.998, 0.9998]])
    edges = np.unique(law.ppf(levels))
    edges = edges[law.sf(edges) * len(values) > 5]
    expected = np.diff([0, *law.cdf(edges), 1]) * len(values)
    found = np.bincount(np.searchsorted(edges, values), minlength=len(expected))
    assert stats.chisquare(found, expected).pvalue > SIGNIFICANCE
    assert law.support()[0] <= values.min() <= values.max() <= law.support()[1]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_standard_laws_and_defaults(device, dtype):
    @shoal.kernel(device=device)
    def defaults(x, rng: shoal.Rng):
        return [
            rng.random(),
            rng.standard_normal(),
            rng.uniform(),
            rng.normal(),
            rng.standard_exponential(),
            rng.lognormal(),
            rng.exponential(),
            rng.standard_gamma(2.5),
            rng.gamma(0.5),
        ], rng.poisson()

    values, counts = defaults(np.zeros(N, dtype), 1)
    assert (values.dtype, counts.dtype) == (dtype, np.int64)
    laws = [stats.uniform, stats.norm] * 2 + [stats.expon, stats.lognorm(1), stats.expon]
    for column, law in zip(values.T, [*laws, stats.gamma(2.5), stats.gamma(0.5)], strict=True):
        assert_continuous(column, law)
    assert_discrete(counts, stats.poisson(1))
    correlations = np.corrcoef(stats.rankdata(values, axis=0).T) - np.eye(9)
    assert np.abs(correlations).max() < 4.5 / math.sqrt(N)


def test_a_pair_of_normals_is_round_and_has_tails(device):
    @shoal.kernel(device=device, n=10 * N)
    def pair(rng: shoal.Rng):
        return rng.standard_normal(), rng.standard_normal()

    x, y = pair(2)
    assert_continuous(np.arctan2(y, x), stats.uniform(-math.pi, 2 * math.pi))
    assert_continuous(x * x + y * y, stats.chi2(2))
    assert_continuous(x[x > 3], stats.truncnorm(3, INF))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("method", "a", "b", "law"),
    [
        ("uniform", -3, 5, stats.uniform(-3, 8)),
        ("normal", -2, 0.25, stats.norm(-2, 0.25)),
        ("lognormal", 1, 0.5, stats.lognorm(0.5, scale=math.e)),
        ("exponential", 40, 0, stats.expon(scale=40)),
        *(("gamma", a, 3, stats.gamma(a, scale=3)) for a in (0.1, 0.99, 1, 1.5, 30, 1e6)),
    ],
)
def test_continuous_laws(device, method, a, b, law, dtype):
    values = sample(device, method, a, b, (dtype, dtype))
    assert values.dtype == dtype
    assert_continuous(values, law)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("lam", [0.01, 3, 9.99, 10, 14.5, 70, 1e4, 1e9])
def test_poisson(device, lam, dtype):
    assert_discrete(sample(device, "poisson", lam, 0, (dtype, dtype), 4 * N), stats.poisson(lam))


@pytest.mark.parametrize(
    ("n", "p"),
    [(1, 0.3), (19, 0.5), (20, 0.5), (30, 0.9), (45, 0.75), (1000, 0.0101), (10**9, 0.4)],
)
def test_binomial(device, n, p):
    assert_discrete(sample(device, "binomial", n, p, n=4 * N), stats.binom(n, p))


def test_huge_parameters_reach_their_limiting_laws(device):
    counts = sample(device, "poisson", 4e18)
    assert_continuous((counts - 4 * 10**18) / 2e9, stats.norm)
    assert_discrete(counts % 8, stats.randint(0, 8))
    counts = sample(device, "binomial", 2**62, 0.5)
    assert_continuous((counts - 2**61) / 2**30, stats.norm)
    assert_discrete(counts % 8, stats.randint(0, 8))
    assert_discrete(sample(device, "binomial", 10**18, 3e-18), stats.poisson(3))
    assert_discrete(sample(device, "binomial", 10**18, 3e-17), stats.poisson(30))
    assert_continuous((sample(device, "gamma", 1e20, 1.0) - 1e20) / 1e10, stats.norm)


@pytest.mark.parametrize("mean", [10.0, 17.25, 1e3, 1e12])
def test_the_rejection_test_uses_the_exact_law(mean):
    for k in (0, 1, 15, 16, 17, *np.rint(mean + np.array([-3, 0, 6]) * math.sqrt(mean)).tolist()):
        with mpmath.workprec(150):
            exact = float(k * mpmath.log(mean) - mean - mpmath.loggamma(k + 1))
        tolerance = 1e-14 * (abs(k - mean) + 1)
        assert discrete._log_poisson(k, k - mean, mean) == pytest.approx(exact, 1e-12, tolerance)


@pytest.mark.parametrize(("low", "high"), [(0, 2), (-3, 4), (10**12, 10**12 + 1000)])
def test_integers(device, low, high):
    values = sample(device, "integers", low, high)
    assert values.dtype == np.int64
    assert_discrete(values, stats.randint(low, high))


def test_integers_are_unbiased_over_a_huge_range(device):
    # Without rejection, one residue would get half of the draws.
    values = sample(device, "integers", -(2**63), 2**62)
    assert_discrete(values % 3, stats.randint(0, 3))
    assert_continuous(values, stats.uniform(-(2.0**63), 3 * 2.0**62))


def test_forms_of_integers(device):
    @shoal.kernel(device=device)
    def forms(top, rng: shoal.Rng):
        return (
            rng.integers(6),
            rng.integers(1, high=6, endpoint=True),
            rng.integers(1e1),
            rng.integers(-128, 128, dtype=np.int8),
            rng.integers(top, dtype="uint8", endpoint=True),
            rng.integers(2, dtype=bool),
            rng.integers(-(2**63), 2**63) >> 61,
        )

    results = forms(np.full(N, 255, np.uint8), 4)
    assert [r.dtype for r in results] == ["i8", "i8", "i8", "i1", "u1", "?", "i8"]
    ranges = [(0, 6), (1, 7), (0, 10), (-128, 128), (0, 256), (0, 2), (-4, 4)]
    for values, (low, high) in zip(results, ranges, strict=True):
        assert (values.min(), values.max()) == (low, high - 1)
        assert_discrete(values.astype(int), stats.randint(low, high))


@pytest.mark.parametrize(
    ("method", "a", "b", "only"),
    [
        ("uniform", 2.0, 2.0, 2),
        ("normal", 3.0, 0.0, 3),
        ("lognormal", 0.0, 0.0, 1),
        ("exponential", 0.0, 0.0, 0),
        ("exponential", INF, 0.0, INF),
        ("gamma", 0.0, 1.0, 0),
        ("gamma", 5e-324, 1.0, 0),
        ("gamma", INF, 1.0, INF),
        ("poisson", 0.0, 0.0, 0),
        ("binomial", 0, 0.5, 0),
        ("binomial", 50, 0.0, 0),
        ("binomial", 2**63 - 1, 1.0, 2**63 - 1),
        ("integers", -7, -6, -7),
    ],
)
def test_degenerate_laws(device, method, a, b, only):
    assert sample(device, method, a, b, n=100).tolist() == [only] * 100
    assert draw.python(method, a, b, shoal.rng(0).sample(0)) == only


@pytest.mark.parametrize(
    ("method", "named", "valid", "invalid"),
    [
        ("uniform", "low <= high", (0.0, 1.0), [(1, 0), (0, INF), (NAN, 1), (-1e308, 1e308)]),
        ("normal", "scale", (0.0, 1.0), [(0, -1), (0, NAN)]),
        ("lognormal", "sigma", (0.0, 1.0), [(0, -1), (0, NAN)]),
        ("exponential", "scale", (1.0, 0.0), [(-1, 0), (NAN, 0)]),
        ("gamma", "shape", (1.0, 1.0), [(-1, 1), (NAN, 1), (-INF, 1)]),
        ("gamma", "scale", (1.0, 1.0), [(1, -1), (1, NAN)]),
        ("poisson", "lam", (1.0, 0.0), [(-1, 0), (NAN, 0), (INF, 0), (1e19, 0)]),
        ("binomial", "n is", (5, 0.5), [(-1, 0.5), (NAN, 0.5), (1e19, 0.5)]),
        ("binomial", "p is", (500, 0.5), [(500, -0.1), (500, 1.1), (500, NAN)]),
        ("integers", "low < high", (0, 1), [(0, 0), (3, 2), (2**63 - 1, -(2**63))]),
        ("integers", "integers", (0.0, 9.0), [(0, NAN), (NAN, 1), (0, 1e19), (0.2, 0.7)]),
    ],
)
def test_invalid_parameters_fail_their_sample(device, method, named, valid, invalid):
    a, b = map(np.array, zip(valid, *invalid, valid, strict=True))
    with pytest.raises(shoal.SampleError, match=named) as caught:
        draw.options(device=device)(method, a, b, 0)
    assert (caught.value.index, caught.value.count) == (1, len(invalid))
    assert "ValueError" in str(caught.value)
    assert "getattr(rng, method)" in str(caught.value)
    for pair in invalid:
        with pytest.raises(ValueError, match=named):
            draw.python(method, *pair, shoal.rng(0).sample(0))
