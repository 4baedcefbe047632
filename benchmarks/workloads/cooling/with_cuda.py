from pathlib import Path

import numpy as np

from benchmarks.libraries import cuda_job


def prepare(problem, device):
    start, rate, dt = problem.inputs.values()
    source = Path(__file__).with_name("cooling.cu").read_text()
    return cuda_job.job(source, "cooling", (start, rate, np.float32(dt)), np.empty_like(start))
