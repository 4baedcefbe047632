// with_cuda.py defines TABLEAU, WEIGHTS and ERROR_WEIGHTS. Every loop over them is unrolled, so
// the stages stay in registers and the zero weights vanish.

constexpr int STAGES = 13;

__device__ __forceinline__ void gravity(const double* y, double* rate) {
    const double r2 = y[0] * y[0] + y[1] * y[1] + y[2] * y[2];
    const double pull = -1.0 / (r2 * sqrt(r2));
#pragma unroll
    for (int c = 0; c < 3; ++c) {
        rate[c] = y[c + 3];
        rate[c + 3] = pull * y[c];
    }
}

__device__ __forceinline__ double combine(const double* row, const double (*k)[6], int c) {
    double sum = -0.0;  // unlike +0.0, adding it can be optimised away
#pragma unroll
    for (int j = 0; j < STAGES; ++j)
        if (row[j] != 0.0) sum += row[j] * k[j][c];
    return sum;
}

extern "C" __global__ void orbit(const double* start, double t_end, double tol, double* out,
                                 int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    const double tableau[STAGES - 1][STAGES] = TABLEAU;
    const double weights[STAGES] = WEIGHTS, error_weights[STAGES] = ERROR_WEIGHTS;

    double y[6], proposal[6], k[STAGES][6], t = 0.0, h = 1.0;
#pragma unroll
    for (int c = 0; c < 6; ++c) y[c] = start[6 * i + c];

    while (t < t_end) {
        h = fmin(h, t_end - t);
        gravity(y, k[0]);
#pragma unroll
        for (int s = 1; s < STAGES; ++s) {
            double stage[6];
#pragma unroll
            for (int c = 0; c < 6; ++c) stage[c] = y[c] + h * combine(tableau[s - 1], k, c);
            gravity(stage, k[s]);
        }
        double err = 0.0;
#pragma unroll
        for (int c = 0; c < 6; ++c) {
            proposal[c] = y[c] + h * combine(weights, k, c);
            const double scale = tol + tol * fmax(fabs(y[c]), fabs(proposal[c]));
            err = fmax(err, fabs(h * combine(error_weights, k, c)) / scale);
        }
        if (err <= 1.0) {
            t += h;
#pragma unroll
            for (int c = 0; c < 6; ++c) y[c] = proposal[c];
        }
        h *= fmin(5.0, fmax(0.2, 0.9 * pow(err, -0.125)));
    }
#pragma unroll
    for (int c = 0; c < 6; ++c) out[6 * i + c] = y[c];
}
