from benchmarks.model import Job
from benchmarks.workloads.primitives import EXACT


def prepare(problem, device):
    operation, x, mask = problem.inputs.values()
    return Job(run=lambda: EXACT[operation](x, mask), fetch=lambda result: result)
