"""`scipy.stats.norm` in kernels, against SciPy's own."""

from math import inf, nan

import numpy as np
import pytest
from scipy import stats
from scipy.stats import norm

import shoal
from tests.support import interpreted

OF_A_POINT = ("pdf", "logpdf", "cdf", "logcdf", "sf", "logsf", "ppf", "isf")
OF_THE_LAW = ("mean", "median", "var", "std", "entropy")


def assert_like_python(kernel, *args, rtol=1e-12):
    np.testing.assert_allclose(kernel(*args), interpreted(kernel, *args), rtol)


def test_every_method_frozen_or_not(device):
    @shoal.kernel(device=device)
    def everything(x, loc, scale):
        law = norm(loc, scale=scale)
        return [
            *(getattr(norm, name)(x, loc, scale=scale) for name in OF_A_POINT),
            *(getattr(norm, name)(loc=loc, scale=scale) for name in OF_THE_LAW),
            *(*law.support(), *law.interval(0.9), *law.stats("kvm"), law.isf(q=x)),
            *(norm.moment(5, loc, scale), norm.stats(loc, scale, "v"), norm.ppf(x)),
        ]

    x = [-inf, -50, 0, 1e-200, 0.3, 0.5, 1, 9, inf, nan, 0.3, 0.3, 0.3]
    assert_like_python(everything, x, [0.25] * 13, [2.0] * 10 + [0, -1, nan])


def test_a_law_from_outside_is_read_at_each_call(device):
    prior = norm(1, scale=2)
    several, below = norm([0, 1], np.array([1.0, 3])), prior.cdf

    @shoal.kernel(device=device)
    def outside(x):
        return [prior.logpdf(x), below(x), prior.std(), *several.ppf(x), *norm.cdf([x, 1], [0, 2])]

    assert_like_python(outside, [0.2, 0.9])
    prior.kwds["scale"] = 5
    several = norm([4, 4])
    assert_like_python(outside, [0.2, 0.9])


def test_a_law_is_a_static_argument():
    @shoal.kernel
    def quantile(law: shoal.Static, q):
        return law.ppf(q)

    for law in (norm, norm(3, 2), norm(3, 4)):
        assert quantile(law, 0.8) == pytest.approx(law.ppf(0.8), 1e-14)
    with pytest.raises(shoal.CompileError, match="cannot call scipy"):
        quantile(stats.cauchy(3, 2), 0.8)


def test_float32_stays_float32(device):
    @shoal.kernel(device=device)
    def narrow(x):
        return norm.ppf(x, 1, 2), norm.logpdf(x, scale=3), norm(x).entropy(), norm.logsf(x)

    x = np.float32([0.1, 0.7])
    assert {each.dtype for each in narrow(x)} == {x.dtype}
    assert_like_python(narrow, x, rtol=1e-6)


def test_draws_and_fits(device):
    @shoal.kernel(device=device)
    def refit(loc, rng: shoal.Rng):
        data = norm.rvs(loc, 2, size=6, random_state=rng)
        return [*norm.fit(data), *norm.fit(data, floc=0), norm(loc).rvs(random_state=rng)]

    assert_like_python(refit, [0.0, 5.0], 1)


def test_slopes():
    @shoal.kernel
    def inverse_and_tail(x, scale):
        return norm.ppf(norm.cdf(x, 1, scale), 1, scale) + norm(0, scale).logsf(x)

    by_x, by_scale = shoal.grad(inverse_and_tail, (0, 1))(3.0, 2.0)
    hazard = norm.pdf(1.5) / norm.sf(1.5)
    assert (by_x, by_scale) == pytest.approx((1 - hazard / 2, hazard * 3 / 4), 1e-12)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: norm.rvs(x), "pass random_state=rng"),
        (lambda x: x * norm(0, 1).rvs(random_state=1), "pass random_state=rng"),
        (lambda x: norm.cdf(x, sigma=2), "no argument 'sigma'"),
        (lambda x: norm.cdf(x, 1, loc=2), "'loc' twice"),
    ],
)
def test_refusals(function, message):
    with pytest.raises(shoal.CompileError, match=message):
        shoal.kernel(function)(1.0)


def test_an_impossible_confidence_fails_its_sample():
    with pytest.raises(ValueError, match="from 0 to 1"):
        shoal.kernel(lambda c: norm.interval(c))([0.5, 1.5])
