import numpy as np

import shoal
from benchmarks.libraries import shoal_job
from benchmarks.workloads.rod import NODES


@shoal.kernel
def rod(u: shoal.Vec[NODES], diffusivity):
    steps = 0
    while u[NODES // 2] > 1.0:
        padded = np.array([0.0, *u, 0.0])
        u = u + diffusivity * (padded[:-2] - 2.0 * u + padded[2:])
        steps += 1
    return steps


def prepare(problem, device, **options):
    return shoal_job.job(rod, problem, device, **options)
