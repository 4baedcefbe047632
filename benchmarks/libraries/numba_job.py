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
