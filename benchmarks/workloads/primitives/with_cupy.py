import cupy

from benchmarks.model import Job
from benchmarks.workloads.primitives import EXACT


def prepare(problem, device):
    operation, *arrays = problem.inputs.values()
    x, mask = map(cupy.asarray, arrays)
    run = (lambda x, mask: mask.nonzero()[0]) if operation == "indices" else EXACT[operation]
    return Job(run=lambda: run(x, mask), fetch=cupy.asnumpy)
