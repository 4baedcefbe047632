import shoal
from benchmarks.libraries import shoal_job


@shoal.kernel
def cooling(temperature, rate, dt):
    t = drop = 0.0
    while temperature > 1.0:
        middle = temperature - 0.5 * dt * rate * temperature**4
        drop = dt * rate * middle**4
        temperature -= drop
        t += 1.0
    return dt * (t - (1.0 - temperature) / drop)


def prepare(problem, device, **options):
    return shoal_job.job(cooling, problem, device, **options)
