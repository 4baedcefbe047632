// with_cuda.py puts philox.cuh first.

extern "C" __global__ void gillespie(const double* births, const double* deaths, double duration,
                                     unsigned long long seed, long long* out, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    const double birth = births[i], death = deaths[i];
    double t = 0;
    int count = 0;
    for (unsigned event = 0;; ++event) {
        const Words words = philox(seed, event, i);
        const double rate = birth + death * count;
        t += exponential(words.first) / rate;
        if (t > duration) break;
        count += uniform(words.second) * rate < birth ? 1 : -1;
    }
    out[i] = count;
}
