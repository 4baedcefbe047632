import numpy as np

from benchmarks.libraries import numba_job


@numba_job.jit
def line(x, a, b, out):
    for i in range(len(out)):
        out[i] = a * x[i] + b


def prepare(problem, device):
    return numba_job.job(line, tuple(problem.inputs.values()), np.empty_like(problem.inputs["x"]))
