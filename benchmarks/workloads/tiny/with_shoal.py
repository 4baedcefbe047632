import shoal
from benchmarks.libraries import shoal_job


@shoal.kernel
def line(x, a, b):
    return a * x + b


def prepare(problem, device):
    return shoal_job.job(line, problem, device)
