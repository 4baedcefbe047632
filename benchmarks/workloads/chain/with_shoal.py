import numpy as np

import shoal
from benchmarks.libraries import shoal_job
from benchmarks.workloads.chain import SPECIES


def slope(y, rate):
    return rate * np.array([-y[0], *(y[:-1] - y[1:])])


@shoal.kernel
def chain(rate, steps, dt):
    y = np.zeros(SPECIES)
    y[0] = 1.0
    for _ in range(steps):
        k1 = slope(y, rate)
        k2 = slope(y + 0.5 * dt * k1, rate)
        k3 = slope(y + 0.5 * dt * k2, rate)
        k4 = slope(y + dt * k3, rate)
        y += dt / 6.0 * (k1 + 2.0 * (k2 + k3) + k4)
    return y


def prepare(problem, device, **options):
    return shoal_job.job(chain, problem, device, **options)
