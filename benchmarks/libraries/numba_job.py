"""Numba: a serial function that fills an array made beforehand."""

import numba
import numpy as np

from benchmarks.model import Job

# NumPy's error model leaves out the test for zero before each division.
jit = numba.njit(fastmath=True, error_model="numpy")
inline = numba.njit(fastmath=True, error_model="numpy", forceinline=True)


def job(function, args, out: np.ndarray) -> Job:
    """Call `function(*args, out)`."""
    return Job(run=lambda: function(*args, out), fetch=lambda _: out)


def generator(bits: str | None, seed: int):
    """A Generator, or None for Numba's own `np.random` functions, which are the usual way."""
    if bits is None:
        jit(lambda seed: np.random.seed(seed))(seed)
        return None
    return np.random.Generator(getattr(np.random, bits)(seed))


@inline
def uniform(rng):
    return np.random.random() if rng is None else rng.random()


@inline
def normal(rng):
    return np.random.standard_normal() if rng is None else rng.standard_normal()


@inline
def exponential(rng):
    return np.random.standard_exponential() if rng is None else rng.standard_exponential()
