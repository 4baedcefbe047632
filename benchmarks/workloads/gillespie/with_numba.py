import numpy as np

from benchmarks.libraries import numba_job
from benchmarks.libraries.numba_job import exponential, jit, uniform


@jit
def gillespie(births, deaths, duration, rng, out):
    for i in range(len(out)):
        birth, death, count, t = births[i], deaths[i], 0, 0.0
        while True:
            rate = birth + death * count
            t += exponential(rng) / rate
            if t > duration:
                break
            count += 1 if uniform(rng) * rate < birth else -1
        out[i] = count


def prepare(problem, device, bits):
    birth, *others, seed = problem.inputs.values()
    rng = numba_job.generator(bits, seed)
    return numba_job.job(gillespie, (birth, *others, rng), np.empty(len(birth), np.int64))
