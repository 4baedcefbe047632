import numpy as np

from benchmarks.libraries import numba_job
from benchmarks.libraries.numba_job import jit
from benchmarks.workloads.chain import SPECIES


@jit
def chain(rates, steps, dt, out):
    for i in range(len(out)):
        rate, y = rates[i], out[i]
        y[:] = 0.0
        y[0] = 1.0
        for _ in range(steps[i]):
            # Each species needs only its parent's four stages, so one sweep makes a whole step.
            a = b = c = d = 0.0
            for j in range(SPECIES):
                k1, a = rate * (a - y[j]), y[j]
                k2, b = rate * (b - (a + 0.5 * dt * k1)), a + 0.5 * dt * k1
                k3, c = rate * (c - (a + 0.5 * dt * k2)), a + 0.5 * dt * k2
                k4, d = rate * (d - (a + dt * k3)), a + dt * k3
                y[j] += dt / 6.0 * (k1 + 2.0 * (k2 + k3) + k4)


def prepare(problem, device):
    out = np.empty((len(problem.inputs["rate"]), SPECIES))
    return numba_job.job(chain, tuple(problem.inputs.values()), out)
