import numpy as np

from benchmarks.libraries import numba_job
from benchmarks.libraries.numba_job import jit
from benchmarks.workloads.rod import NODES


@jit
def rod(starts, diffusivities, out):
    u, change = np.zeros(NODES + 2), np.zeros(NODES)
    for i in range(len(out)):
        u[1:-1] = starts[i]
        steps = 0
        while u[1 + NODES // 2] > 1.0:
            for j in range(NODES):
                change[j] = u[j] - 2.0 * u[j + 1] + u[j + 2]
            for j in range(NODES):
                u[j + 1] += diffusivities[i] * change[j]
            steps += 1
        out[i] = steps


def prepare(problem, device):
    out = np.empty(len(problem.inputs["u"]), np.int64)
    return numba_job.job(rod, tuple(problem.inputs.values()), out)
