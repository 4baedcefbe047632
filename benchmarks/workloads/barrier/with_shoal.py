import math

import shoal
from benchmarks.libraries import shoal_job


@shoal.kernel
def payoff(spot, sigma, strike, barrier, rate, expiry, steps, rng: shoal.Rng):
    dt = expiry / steps
    drift, spread = (rate - 0.5 * sigma**2) * dt, sigma * math.sqrt(dt)
    for _ in range(steps):
        spot *= math.exp(drift + spread * rng.standard_normal())
        if spot <= barrier:
            return 0.0
    return math.exp(-rate * expiry) * max(spot - strike, 0.0)


def prepare(problem, device, **options):
    return shoal_job.job(payoff, problem, device, **options)
