import shoal
from benchmarks.libraries import shoal_job


@shoal.kernel
def gillespie(birth, death, duration, rng: shoal.Rng):
    count, t = 0, 0.0
    while True:
        rate = birth + death * count
        t += rng.standard_exponential() / rate
        if t > duration:
            return count
        count += 1 if rng.random() * rate < birth else -1


def prepare(problem, device, **options):
    return shoal_job.job(gillespie, problem, device, **options)
