"""shoal: an ordinary call, which allocates its results."""

import numpy as np

import shoal
from benchmarks.model import Job, Problem


def job(kernel, problem: Problem, device: str, **options) -> Job:
    """Call `kernel` with the problem's inputs, in their order."""
    if options:
        kernel = kernel.options(**options)
    args = list(problem.inputs.values())
    if device != "cpu":
        args = [shoal.asarray(a, device=device) if isinstance(a, np.ndarray) else a for a in args]
    return Job(run=lambda: kernel(*args), fetch=_fetch)


def _fetch(result) -> np.ndarray:
    if isinstance(result, tuple):
        return np.stack([_fetch(part) for part in result], axis=1)
    return result if isinstance(result, np.ndarray) else result.numpy()
