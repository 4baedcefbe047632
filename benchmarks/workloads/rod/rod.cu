// with_cuda.py defines NODES.

extern "C" __global__ void rod(const double* starts, const double* diffusivities, long long* out,
                               int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    const double diffusivity = diffusivities[i];
    double u[NODES + 1] = {};
#pragma unroll
    for (int j = 0; j < NODES; ++j) u[j] = starts[(long long)NODES * i + j];
    int steps = 0;
    for (; u[NODES / 2] > 1; ++steps) {
        double left = 0;
#pragma unroll
        for (int j = 0; j < NODES; ++j) {
            const double own = u[j];
            u[j] += diffusivity * (left - 2 * own + u[j + 1]);
            left = own;
        }
    }
    out[i] = steps;
}
