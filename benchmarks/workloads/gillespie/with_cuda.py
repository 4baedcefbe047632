from pathlib import Path

import numpy as np

from benchmarks.libraries import cuda_job


def prepare(problem, device):
    birth, death, duration, seed = problem.inputs.values()
    source = cuda_job.with_philox(Path(__file__).with_name("gillespie.cu"))
    args = (birth, death, np.float64(duration), np.uint64(seed))
    return cuda_job.job(source, "gillespie", args, np.empty(len(birth), np.int64))
