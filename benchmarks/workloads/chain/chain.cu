// with_cuda.py defines SPECIES.

extern "C" __global__ void chain(const double* rates, const int* steps, double dt, double* out,
                                 int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    const double rate = rates[i], half_dt = dt / 2, sixth_dt = dt / 6;
    double y[SPECIES] = {1};
    for (int left = steps[i]; left > 0; --left) {
        double a = 0, b = 0, c = 0, d = 0;  // the parent's four stages
#pragma unroll
        for (int j = 0; j < SPECIES; ++j) {
            const double k1 = rate * (a - y[j]), second = y[j] + half_dt * k1;
            const double k2 = rate * (b - second), third = y[j] + half_dt * k2;
            const double k3 = rate * (c - third), fourth = y[j] + dt * k3;
            const double k4 = rate * (d - fourth);
            a = y[j], b = second, c = third, d = fourth;
            y[j] += sixth_dt * (k1 + 2 * (k2 + k3) + k4);
        }
    }
#pragma unroll
    for (int j = 0; j < SPECIES; ++j) out[(long long)SPECIES * i + j] = y[j];
}
