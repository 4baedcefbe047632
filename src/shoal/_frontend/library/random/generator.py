"""What a `shoal.Rng` parameter is inside a kernel, and under `kernel.python`."""

from functools import partial
from typing import Any

import numpy as np

from shoal._frontend.library.random import continuous, discrete, picking, transformed, vectors
from shoal._frontend.library.random.intrinsics import each
from shoal._frontend.library.random.stream import Stream, as_float, exponential, unit


class Generator:
    """One sample's random numbers, with the methods of `numpy.random.Generator`.

    A `size`, or parameters that are arrays, give an array of draws.
    """

    def __init__(self, seed: int, epoch: int, index: int) -> None:
        self.index = index
        self._stream = Stream(seed, epoch, index)

    def random(self, size: Any = None, dtype: Any = None) -> Any:
        """Uniform in [0, 1)."""
        return each(lambda: unit(self._stream.word(), dtype), size)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        return self._draw(continuous.uniform, size, low, high)

    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: Any = np.int64,
        endpoint: bool = False,
    ) -> Any:
        """Uniform from `low` up to `high`, or from 0 up to `low` if that is the only bound."""
        if high is None:
            low, high = 0, low
        return each(
            lambda a, b: discrete.integers(self._stream, a, b, dtype, endpoint), size, low, high
        )

    def standard_normal(self, size: Any = None, dtype: Any = None) -> Any:
        return each(lambda: as_float(self._stream.normal(), dtype), size)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return self._draw(continuous.normal, size, loc, scale)

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
        return self._draw(continuous.lognormal, size, mean, sigma)

    def standard_exponential(self, size: Any = None, dtype: Any = None) -> Any:
        return each(lambda: as_float(exponential(self._stream.word()), dtype), size)

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        return self._draw(continuous.scaled_exponential, size, scale)

    def standard_gamma(self, shape: Any, size: Any = None, dtype: Any = None) -> Any:
        return each(lambda a: as_float(continuous.gamma(self._stream, a, 1.0), dtype), size, shape)

    def gamma(self, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
        return self._draw(continuous.gamma, size, shape, scale)

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        return self._draw(discrete.poisson, size, lam)

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        return self._draw(discrete.binomial, size, n, p)

    def geometric(self, p: Any, size: Any = None) -> Any:
        return self._draw(discrete.geometric, size, p)

    def negative_binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        return self._draw(transformed.negative_binomial, size, n, p, is_long=True)

    def beta(self, a: Any, b: Any, size: Any = None) -> Any:
        return self._draw(transformed.beta, size, a, b, is_long=True)

    def chisquare(self, df: Any, size: Any = None) -> Any:
        return self._draw(transformed.chisquare, size, df, is_long=True)

    def noncentral_chisquare(self, df: Any, nonc: Any, size: Any = None) -> Any:
        return self._draw(transformed.noncentral_chisquare, size, df, nonc, is_long=True)

    def standard_t(self, df: Any, size: Any = None) -> Any:
        return self._draw(transformed.standard_t, size, df, is_long=True)

    def f(self, dfnum: Any, dfden: Any, size: Any = None) -> Any:
        return self._draw(transformed.f, size, dfnum, dfden, is_long=True)

    def weibull(self, a: Any, size: Any = None) -> Any:
        return self._draw(transformed.weibull, size, a)

    def pareto(self, a: Any, size: Any = None) -> Any:
        return self._draw(transformed.pareto, size, a)

    def power(self, a: Any, size: Any = None) -> Any:
        return self._draw(transformed.power, size, a)

    def rayleigh(self, scale: Any = 1.0, size: Any = None) -> Any:
        return self._draw(transformed.rayleigh, size, scale)

    def laplace(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return self._draw(transformed.laplace, size, loc, scale)

    def logistic(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return self._draw(transformed.logistic, size, loc, scale)

    def gumbel(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return self._draw(transformed.gumbel, size, loc, scale)

    def standard_cauchy(self, size: Any = None) -> Any:
        return self._draw(transformed.standard_cauchy, size)

    def triangular(self, left: Any, mode: Any, right: Any, size: Any = None) -> Any:
        return self._draw(transformed.triangular, size, left, mode, right)

    def wald(self, mean: Any, scale: Any, size: Any = None) -> Any:
        return self._draw(transformed.wald, size, mean, scale)

    def vonmises(self, mu: Any, kappa: Any, size: Any = None) -> Any:
        return self._draw(transformed.vonmises, size, mu, kappa, is_long=True)

    def multivariate_normal(
        self,
        mean: Any,
        cov: Any,
        size: Any = None,
        check_valid: str = "warn",
        tol: float = 1e-8,
        *,
        method: str = "svd",
    ) -> Any:
        return vectors.multivariate_normal(self._stream, mean, cov, size, check_valid, tol, method)

    def dirichlet(self, alpha: Any, size: Any = None) -> Any:
        return vectors.dirichlet(self._stream, alpha, size)

    def multinomial(self, n: Any, pvals: Any, size: Any = None) -> Any:
        return vectors.multinomial(self._stream, n, pvals, size)

    def choice(
        self,
        a: Any,
        size: Any = None,
        replace: bool = True,
        p: Any = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Any:
        """Items of `a` along an axis, or integers below `a`, with the probabilities `p`."""
        return picking.choice(self._stream, a, size, replace, p, axis, shuffle)

    def permutation(self, x: Any, axis: int = 0) -> Any:
        return picking.permutation(self._stream, x, axis)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        picking.shuffle(self._stream, x, axis)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """SciPy's `rvs(random_state=rng)` takes only NumPy's class, and `kernel.python` runs it."""
        return np.random.Generator

    def __reduce__(self) -> tuple[Any, ...]:
        return Generator, (0, 0, 0), vars(self)

    def _draw(self, law: Any, size: Any, *parameters: Any, is_long: bool = False) -> Any:
        return each(partial(law, self._stream), size, *parameters, is_long=is_long)


def state_of(generator: Generator) -> tuple[Any, ...]:
    return generator._stream.state()


def set_state(generator: Generator, state: tuple[Any, ...]) -> None:
    generator._stream.restore(*state)
