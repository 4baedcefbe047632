from pathlib import Path

import numpy as np

from benchmarks.libraries import cuda_job


def prepare(problem, device):
    spot, sigma, *contract, steps, seed = problem.inputs.values()
    source = cuda_job.with_philox(Path(__file__).with_name("barrier.cu"))
    args = (spot, sigma, *map(np.float64, contract), np.int32(steps), np.uint64(seed))
    return cuda_job.job(source, "payoff", args, np.empty(len(spot)))
