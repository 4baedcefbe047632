import numpy as np

from benchmarks.libraries import cuda_job

SOURCE = """
extern "C" __global__ void line(const double* x, double a, double b, double* out, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = a * x[i] + b;
}
"""


def prepare(problem, device):
    x, a, b = problem.inputs.values()
    return cuda_job.job(SOURCE, "line", (x, np.float64(a), np.float64(b)), np.empty_like(x))
