import numpy as np

from benchmarks.libraries import numba_job
from benchmarks.libraries.numba_job import jit


@jit
def cooling(starts, rates, dt, out):
    # A bare literal would turn float32 arithmetic into float64.
    zero, half, one = np.float32(0), np.float32(0.5), np.float32(1)
    for i in range(len(out)):
        temperature, t, drop = starts[i], zero, zero
        while temperature > one:
            square = temperature * temperature
            middle = temperature - half * dt * rates[i] * square * square
            drop = dt * rates[i] * (middle * middle) * (middle * middle)
            temperature -= drop
            t += one
        out[i] = dt * (t - (one - temperature) / drop)


def prepare(problem, device):
    start, rate, dt = problem.inputs.values()
    return numba_job.job(cooling, (start, rate, np.float32(dt)), np.empty_like(start))
