"""What a `shoal.Rng` parameter is inside a kernel, and under `kernel.python`."""

from typing import Any

import numpy as np

from shoal._frontend.library.random import continuous, discrete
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

    def _draw(self, law: Any, size: Any, *parameters: Any) -> Any:
        return each(lambda *numbers: law(self._stream, *numbers), size, *parameters)


def state_of(generator: Generator) -> tuple[Any, ...]:
    return generator._stream.state()


def set_state(generator: Generator, state: tuple[Any, ...]) -> None:
    generator._stream.restore(*state)
