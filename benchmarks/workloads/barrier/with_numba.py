import math

import numpy as np

from benchmarks.libraries import numba_job
from benchmarks.libraries.numba_job import jit, normal


@jit
def payoffs(spots, sigmas, strike, barrier, rate, expiry, steps, rng, out):
    dt, discount = expiry / steps, math.exp(-rate * expiry)
    for i in range(len(out)):
        spot, sigma = spots[i], sigmas[i]
        drift, spread = (rate - 0.5 * sigma**2) * dt, sigma * math.sqrt(dt)
        for _ in range(steps):
            spot *= math.exp(drift + spread * normal(rng))
            if spot <= barrier:
                break
        out[i] = discount * max(spot - strike, 0.0) if spot > barrier else 0.0


def prepare(problem, device, bits):
    spot, *others, seed = problem.inputs.values()
    rng = numba_job.generator(bits, seed)
    return numba_job.job(payoffs, (spot, *others, rng), np.empty(len(spot)))
