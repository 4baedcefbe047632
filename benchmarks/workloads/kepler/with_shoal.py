from benchmarks.libraries import shoal_job
from shoal._demo.kepler import orbit


def prepare(problem, device, **options):
    return shoal_job.job(orbit, problem, device, **options)
