from pathlib import Path

import numpy as np

from benchmarks.libraries import cuda_job
from benchmarks.workloads.rod import NODES


def prepare(problem, device):
    source = f"#define NODES {NODES}\n" + Path(__file__).with_name("rod.cu").read_text()
    out = np.empty(len(problem.inputs["u"]), np.int64)
    return cuda_job.job(source, "rod", problem.inputs.values(), out)
