// with_cuda.py defines the type `real`.

extern "C" __global__ void oscillator(const real* x0, const real* v0, const real* omega,
                                      const real* zeta, const int* steps, real dt, real* out,
                                      int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    const real stiffness = omega[i] * omega[i], damping = 2 * zeta[i] * omega[i];
    const real half_dt = dt / 2, sixth_dt = dt / 6;
    real x = x0[i], v = v0[i];
    for (int left = steps[i]; left > 0; --left) {
        const real a1 = -stiffness * x - damping * v;
        const real v2 = v + half_dt * a1;
        const real a2 = -stiffness * (x + half_dt * v) - damping * v2;
        const real v3 = v + half_dt * a2;
        const real a3 = -stiffness * (x + half_dt * v2) - damping * v3;
        const real v4 = v + dt * a3;
        const real a4 = -stiffness * (x + dt * v3) - damping * v4;
        x += sixth_dt * (v + 2 * (v2 + v3) + v4);
        v += sixth_dt * (a1 + 2 * (a2 + a3) + a4);
    }
    out[2 * i] = x;
    out[2 * i + 1] = v;
}
