from pathlib import Path

import numpy as np

from benchmarks.libraries import cuda_job
from shoal._demo.kepler import ERROR_WEIGHTS, TABLEAU, WEIGHTS


def braces(value) -> str:
    return "{" + ", ".join(map(braces, value)) + "}" if isinstance(value, tuple) else repr(value)


def prepare(problem, device):
    tables = {"TABLEAU": TABLEAU, "WEIGHTS": WEIGHTS, "ERROR_WEIGHTS": ERROR_WEIGHTS}
    source = "".join(f"#define {name} {braces(table)}\n" for name, table in tables.items())
    source += Path(__file__).with_name("orbit.cu").read_text()
    start, t_end, tol = problem.inputs.values()
    args = start, np.float64(t_end), np.float64(tol)
    return cuda_job.job(source, "orbit", args, np.empty_like(start))
