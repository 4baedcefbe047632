extern "C" __global__ void cooling(const float* starts, const float* rates, float dt, float* out,
                                   int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    const float loss = dt * rates[i];
    float temperature = starts[i], t = 0, drop = 0;
    while (temperature > 1) {
        const float square = temperature * temperature;
        const float middle = temperature - 0.5f * loss * (square * square);
        drop = loss * ((middle * middle) * (middle * middle));
        temperature -= drop;
        t += 1;
    }
    out[i] = dt * (t - (1 - temperature) / drop);
}
