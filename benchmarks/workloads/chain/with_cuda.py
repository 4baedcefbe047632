from pathlib import Path

import numpy as np

from benchmarks.libraries import cuda_job
from benchmarks.workloads.chain import SPECIES


def prepare(problem, device):
    rate, steps, dt = problem.inputs.values()
    source = f"#define SPECIES {SPECIES}\n" + Path(__file__).with_name("chain.cu").read_text()
    return cuda_job.job(
        source, "chain", (rate, steps, np.float64(dt)), np.empty((len(rate), SPECIES))
    )
