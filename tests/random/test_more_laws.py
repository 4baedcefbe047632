"""The transformed laws, the laws of vectors and the draws from a population."""

import itertools
import math
import pickle

import numpy as np
import pytest
from scipy import special, stats

import shoal
from tests.random.test_distributions import SIGNIFICANCE, assert_continuous, assert_discrete
from tests.scientific.back_ends import IS_LONG, either, on_back_ends
from tests.support import interpreted

N = 40_000
NAN = math.nan
# Each method's parameters, and the law that they give.
LAWS = {
    "beta": [((a, b), stats.beta(a, b)) for a, b in ((2, 5), (0.3, 0.6), (0.2, 40))],
    "chisquare": [((df,), stats.chi2(df)) for df in (0.7, 9)],
    "noncentral_chisquare": [((df, 3), stats.ncx2(df, 3)) for df in (0.5, 1, 4)],
    "standard_t": [((0.5,), stats.t(0.5)), ((6,), stats.t(6)), ((math.inf,), stats.norm)],
    "f": [((1, 7), stats.f(1, 7))],
    "weibull": [((a,), stats.weibull_min(a)) for a in (0.4, 3)],
    "pareto": [((2.5,), stats.lomax(2.5))],
    "power": [((3,), stats.powerlaw(3))],
    "rayleigh": [((2,), stats.rayleigh(0, 2))],
    "laplace": [((1, 2), stats.laplace(1, 2))],
    "logistic": [((1, 2), stats.logistic(1, 2))],
    "gumbel": [((1, 2), stats.gumbel_r(1, 2))],
    "standard_cauchy": [((), stats.cauchy)],
    "triangular": [((1, m, 5), stats.triang((m - 1) / 4, 1, 4)) for m in (1, 2, 5)],
    "wald": [((2, 5), stats.invgauss(2 / 5, scale=5))],
    "vonmises": [((0, k), stats.vonmises(k + 1e-9)) for k in (0, 1.5, 1e7)],
    "geometric": [((p,), stats.geom(p)) for p in (0.3, 1e-9)],
    "negative_binomial": [((2.5, 0.3), stats.nbinom(2.5, 0.3))],
}
INVALID = [
    ("beta", 0, 1), ("beta", 1, NAN), ("chisquare", -1), ("noncentral_chisquare", 1, -1),
    ("standard_t", 0), ("f", 1, 0), ("weibull", -1), ("pareto", 0), ("power", 0), ("rayleigh", -1),
    ("laplace", 0, -1), ("logistic", 0, -1), ("gumbel", 0, -1), ("triangular", 1, 0, 2),
    ("triangular", 1, 1, 1), ("wald", 0, 1), ("vonmises", 0, -1), ("geometric", 0),
    ("negative_binomial", 1, 0),
]  # fmt: skip
# These only combine the others' draws, and take long to compile.
for _name in () if IS_LONG else ("noncentral_chisquare", "f", "negative_binomial"):
    del LAWS[_name]
COUNTS = {name: len(cases[0][0]) for name, cases in LAWS.items()}


@shoal.kernel
def any_law(which, parameters: shoal.Vec[3], rng: shoal.Rng):
    value = 0.0
    for at, (name, count) in enumerate(COUNTS.items()):
        if which == at:
            value = float(getattr(rng, name)(*parameters[:count]))
    return value


def request(name, *parameters, n=1, dtype=float):
    return np.full(n, [*LAWS].index(name)), np.tile(
        np.array([*parameters, 0, 0, 0][:3], dtype), (n, 1)
    )


@pytest.mark.parametrize("dtype", either([np.float64], [np.float32]))
@on_back_ends
def test_laws(device, dtype):
    for name, cases in LAWS.items():
        for parameters, law in cases:
            values = any_law.options(device=device)(
                *request(name, *parameters, n=N, dtype=dtype), 3
            )
            assert values.dtype == dtype
            is_discrete = name in ("geometric", "negative_binomial")
            (assert_discrete if is_discrete else assert_continuous)(values, law)


@on_back_ends
def test_the_interpreter_draws_the_same(device):
    for name, cases in LAWS.items():
        for parameters, _ in cases:
            args = *request(name, *parameters, n=8), 5
            found = any_law.options(device=device)(*args)
            np.testing.assert_allclose(found, interpreted(any_law, *args), 1e-9, 1e-15)


@on_back_ends
def test_tiny_shapes_do_not_underflow_to_nan(device):
    values = any_law.options(device=device)(*request("beta", 1e-6, 3e-6, n=N), 1)
    assert_discrete(np.rint(values), stats.bernoulli(0.25))


@pytest.mark.parametrize("case", [case for case in INVALID if case[0] in LAWS])
@on_back_ends
def test_invalid_parameters(device, case):
    with pytest.raises(ValueError):
        any_law.options(device=device)(*request(*case), 0)
    with pytest.raises(ValueError):
        interpreted(any_law, *request(*case), 0)


def assert_same_in_python(kernel, *args):
    for found, expected in zip(kernel(*args), interpreted(kernel, *args), strict=True):
        assert found.dtype == expected.dtype
        np.testing.assert_allclose(found, expected, 1e-9, 1e-12)


def assert_frequencies(rows, probabilities):
    found = dict(zip(*np.unique(rows, return_counts=True), strict=True))
    assert found.keys() == probabilities.keys()
    expected = [probabilities[key] * len(rows) for key in found]
    assert stats.chisquare([*found.values()], expected).pvalue > SIGNIFICANCE


def as_digits(rows):
    return rows @ 10 ** np.arange(rows.shape[1])[::-1]


@on_back_ends
def test_choices_and_shuffles(device):
    @shoal.kernel(device=device)
    def picks(rates: shoal.Vec[4], rng: shoal.Rng):
        p, items, rows = rates / rates.sum(), [1, 2, 3], np.array([[1, 2, 3], [4, 5, 6]])
        rng.shuffle(items)
        return (
            rng.choice(4, p=p),
            rng.choice([5, 6, 7, 8], (2, 1), p=p),
            rng.choice(4, 2, False, p),
            rng.choice(range(1, 5), 2, replace=False),
            rng.choice(rows, axis=-1),
            rng.permutation(3),
            rng.permutation(rows, axis=1),
            np.array(items),
            1 if rng.choice(["heads", "tails"], p=[0.25, 0.75]) == "heads" else 0,
        )

    rates = np.tile([2.0, 0, 3, 5], (N, 1))
    assert_same_in_python(picks, rates[:20], 1)
    one, many, weighted, distinct, column, order, columns, items, coin = picks(rates, 1)
    p = {0: 0.2, 2: 0.3, 3: 0.5}
    assert_frequencies(one, p)
    assert_frequencies(many.ravel() - 5, p)
    pairs = itertools.permutations(p, 2)
    assert_frequencies(
        as_digits(weighted), {10 * a + b: p[a] * p[b] / (1 - p[a]) for a, b in pairs}
    )
    pairs = as_digits(np.array([*itertools.permutations(range(1, 5), 2)]))
    assert_frequencies(as_digits(distinct), dict.fromkeys(pairs, 1 / 12))
    assert_frequencies(as_digits(column), dict.fromkeys((14, 25, 36), 1 / 3))
    for each in (order + 1, columns[:, 1] - 3, items):
        assert_frequencies(as_digits(each), dict.fromkeys((123, 132, 213, 231, 312, 321), 1 / 6))
    assert_frequencies(coin, {0: 0.75, 1: 0.25})


@on_back_ends
def test_long_populations(device):
    @shoal.kernel(device=device)
    def picks(n, data: shoal.Table, p: shoal.Table, rng: shoal.Rng):
        weighted = rng.choice(data, p=p), rng.choice(data, 150, p=p)
        return *weighted, rng.choice(data, 200, replace=False), rng.choice(n, 3, replace=False)

    data, law = np.arange(300), stats.binom(299, 0.4)
    args = np.full(2000, 10**15), data, law.pmf(data)
    assert_same_in_python(picks, args[0][:3], *args[1:], 2)
    one, many, distinct, huge = picks(*args, 2)
    assert_discrete(one, law)
    assert_discrete(many.ravel(), law)
    assert (np.diff(np.sort(distinct)) > 0).all()
    assert_discrete(distinct[:, -1], stats.randint(0, 300))
    assert_continuous(huge.ravel(), stats.uniform(0, 1e15))


@on_back_ends
def test_invalid_probabilities_fail_their_samples(device):
    @shoal.kernel(device=device)
    def pick(p: shoal.Vec[3], rng: shoal.Rng):
        return rng.choice(3, 2, replace=False, p=p)

    p = [[0.5, 0.5, 0], [0.5, 0.6, 0], [-0.5, 0.5, 1], [NAN, 0.5, 0.5], [1, 0, 0]]
    assert (pick.run(p, 0).status == shoal.Status.FAILED).tolist() == [False] + [True] * 4


@shoal.kernel
def normal_vector(cov: shoal.Mat[3, 3], rng: shoal.Rng):
    return rng.multivariate_normal([1, 2, 3], cov, size=2)


@pytest.mark.parametrize(
    "root",
    [
        [[1, 0, 0], [0.5, 2, 0], [-1, 1, 0.3]],
        [[0.1, 0.3, 0], [0.2, 0.6, 0], [0.7, -1, 0]],
        [[0, 0, 0], [1e-6, 0, 0], [1e5, 1e6, 0]],
    ],
)
@on_back_ends
def test_multivariate_normal(device, root):
    root = np.array(root)
    covs, kernel = np.tile(root @ root.T, (N, 1, 1)), normal_vector.options(device=device)
    np.testing.assert_allclose(kernel(covs[:5], 4), interpreted(kernel, covs[:5], 4), 1e-9)
    shifts = kernel(covs, 4).reshape(-1, 3) - [1, 2, 3]
    spreads = np.sqrt(np.diag(covs[0]))
    assert (abs(shifts.T @ shifts / (2 * N) - covs[0]) <= 0.025 * np.outer(spreads, spreads)).all()
    assert_continuous(shifts[:, 2], stats.norm(0, spreads[2]))
    normals = np.linalg.lstsq(root, shifts.T, rcond=1e-14)[0]
    np.testing.assert_allclose(root @ normals, shifts.T, 1e-6, 1e-9)


@pytest.mark.skipif(not IS_LONG, reason="takes long to compile")
def test_a_long_and_nearly_singular_covariance():
    t = np.linspace(0, 1, 20)
    cov = np.exp(-(np.subtract.outer(t, t) ** 2) / 0.5)

    @shoal.kernel(n=3000)
    def path(rng: shoal.Rng):
        return rng.multivariate_normal(np.zeros(20), cov, check_valid="raise")

    assert abs(np.cov(path(1).T) - cov).max() < 0.1


def test_an_invalid_covariance_warns_or_fails():
    @shoal.kernel
    def strict(cov: shoal.Mat[2, 2], rng: shoal.Rng):
        return rng.multivariate_normal([0, 0], cov, check_valid="raise")

    with pytest.warns(RuntimeWarning, match="not symmetric positive-semidefinite"):
        normal_vector(np.diag([1.0, -1, 1]), 0)
    covs = [[[1, 1], [1, 1]], [[1, 2], [2, 1]], [[1, 0], [0.5, 1]], [[1, 0], [0, NAN]]]
    assert (strict.run(covs, 0).status == shoal.Status.FAILED).tolist() == [False] + [True] * 3


@on_back_ends
def test_dirichlet_and_multinomial(device):
    @shoal.kernel(device=device)
    def vectors(n, rng: shoal.Rng):
        return rng.dirichlet([0.2, 0, 3, 1.5]), rng.multinomial(n, [0.2, 0, 0.3, 0.5], size=2)

    assert_same_in_python(vectors, np.arange(0, 900, 100), 6)
    shares, counts = vectors(np.full(N, 60), 6)
    assert np.allclose(shares.sum(-1), 1) and (counts.sum(-1) == 60).all()
    assert not shares[:, 1].any() and not counts[..., 1].any()
    for at, alpha, p in ((0, 0.2, 0.2), (2, 3, 0.3), (3, 1.5, 0.5)):
        assert_continuous(shares[:, at], stats.beta(alpha, 4.7 - alpha))
        assert_discrete(counts[..., at].ravel(), stats.binom(60, p))


def test_slopes_of_means_are_unbiased():
    @shoal.kernel
    def moments(a, rng: shoal.Rng):
        x, y = rng.multivariate_normal([a, 0], [[2, a], [a, 1]])
        return [
            rng.beta(a, 2),
            rng.weibull(1 / a),
            x * y + x,
            rng.choice([a, 0.0]),
            rng.chisquare(a),
        ]

    slopes = shoal.jacfwd(moments)(np.full(N, 0.6), 8)
    expected = [2 / 2.6**2, special.gamma(1.6) * special.psi(1.6), 2, 0.5, 1]
    assert (abs(slopes.mean(0) - expected) < 4 * slopes.std(0) / math.sqrt(N)).all()


@pytest.mark.parametrize(
    "draw",
    [
        lambda p, rng: rng.choice([1.0, 2.0], p=[p, 1 - p]),
        lambda p, rng: rng.geometric(p),
        lambda p, rng: rng.multinomial(5, [p, 1 - p])[0],
        lambda p, rng: rng.vonmises(0, p),
        lambda p, rng: rng.wald(1, p),
    ],
)
def test_slopes_by_chances_are_refused(draw):
    @shoal.kernel
    def scaled(p, rng: shoal.Rng):
        return p * draw(p, rng)

    with pytest.raises(shoal.CompileError, match="has no slope"):
        shoal.grad(scaled)(0.5, 0)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda rng: rng.choice(2.5), "must be an integer or a sequence"),
        (lambda rng: rng.choice(3, p=[0.5, 0.5]), "same size"),
        (lambda rng: rng.choice(3, 4, replace=False), "larger than its population"),
        (lambda rng: rng.multivariate_normal([0, 0], np.eye(3)), "as long as mean"),
        (lambda rng: rng.multivariate_normal([0], [[1]], method="qr"), "must be 'svd'"),
        (lambda rng: rng.shuffle((1, 2)), "takes an array or a list"),
    ],
)
def test_certain_mistakes_are_refused(draw, message):
    @shoal.kernel(n=1)
    def kernel(rng: shoal.Rng):
        return draw(rng)

    with pytest.raises(shoal.CompileError, match=message):
        kernel(0)


def test_a_samples_stream_can_be_pickled():
    rng = shoal.rng(1).sample(2)
    rng.random()
    assert pickle.loads(pickle.dumps(rng)).random() == rng.random()
