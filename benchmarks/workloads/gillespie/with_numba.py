import numpy as np

from benchmarks.libraries import numba_job
from benchmarks.libraries.numba_job import jit


@jit
def gillespie(births, deaths, duration, rng, out):
    for i in range(len(out)):
        birth, death, count, t = births[i], deaths[i], 0, 0.0
        while True:
            rate = birth + death * count
            t += rng.standard_exponential() / rate
            if t > duration:
                break
            count += 1 if rng.random() * rate < birth else -1
        out[i] = count


def prepare(problem, device, bits):
    birth, *others, seed = problem.inputs.values()
    rng = np.random.Generator(getattr(np.random, bits)(seed))
    return numba_job.job(gillespie, (birth, *others, rng), np.empty(len(birth), np.int64))
