"""Hand-written CUDA C++: one thread for each sample, filling an array made beforehand."""

from pathlib import Path

import cupy
import numpy as np

from benchmarks.model import Job

# Small blocks give their place up soonest when samples differ in length.
BLOCK = 128


def job(source: str, name: str, args, out: np.ndarray) -> Job:
    """Launch `name(*args, out, n)`, where `out` is like the host array and n is its length.

    Scalars must be NumPy scalars of the parameter's own type, because CuPy passes their bytes.
    """
    kernel = cupy.RawKernel(source, name)
    n = len(out)
    result = cupy.empty(out.shape, out.dtype)
    uploaded = [cupy.asarray(a, order="C") if isinstance(a, np.ndarray) else a for a in args]
    launch = ((n + BLOCK - 1) // BLOCK,), (BLOCK,), (*uploaded, result, np.int32(n))
    return Job(run=lambda: kernel(*launch), fetch=lambda _: result.get())


def with_philox(path: Path) -> str:
    """The text of a source file, after that of the random number generator."""
    return Path(__file__).with_name("philox.cuh").read_text() + path.read_text()
