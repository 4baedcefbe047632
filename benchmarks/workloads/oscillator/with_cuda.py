from pathlib import Path

import numpy as np

from benchmarks.libraries import cuda_job


def prepare(problem, device):
    *arrays, dt = problem.inputs.values()
    x = problem.inputs["x"]
    real = {"float64": "double", "float32": "float"}[x.dtype.name]
    source = f"using real = {real};\n" + Path(__file__).with_name("oscillator.cu").read_text()
    out = np.empty((len(x), 2), x.dtype)
    return cuda_job.job(source, "oscillator", (*arrays, x.dtype.type(dt)), out)
