// with_cuda.py puts philox.cuh first.

extern "C" __global__ void payoff(const double* spots, const double* sigmas, double strike,
                                  double barrier, double rate, double expiry, int steps,
                                  unsigned long long seed, double* out, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    const double dt = expiry / steps, sigma = sigmas[i];
    const double drift = (rate - 0.5 * sigma * sigma) * dt, spread = sigma * sqrt(dt);
    double spot = spots[i];
    // Box and Muller's method gives two normals, so a pass takes two steps.
    for (int step = 0; step < steps && spot > barrier; step += 2) {
        const Words words = philox(seed, step / 2, i);
        const double radius = spread * sqrt(2 * exponential(words.first));
        double sine, cosine;
        sincospi(2 * uniform(words.second), &sine, &cosine);
        spot *= exp(drift + radius * cosine);
        if (spot > barrier && step + 1 < steps) spot *= exp(drift + radius * sine);
    }
    out[i] = spot > barrier ? exp(-rate * expiry) * fmax(spot - strike, 0.0) : 0.0;
}
