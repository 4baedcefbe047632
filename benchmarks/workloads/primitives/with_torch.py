import torch

from benchmarks.model import Job
from benchmarks.workloads.primitives import EXACT

OWN = {"cumsum": lambda x, mask: x.cumsum(0), "indices": lambda x, mask: mask.nonzero()[:, 0]}


def prepare(problem, device):
    operation, *arrays = problem.inputs.values()
    x, mask = (torch.as_tensor(array, device=device) for array in arrays)
    run = (EXACT | OWN)[operation]
    return Job(run=lambda: run(x, mask), fetch=lambda result: result.cpu().numpy())
