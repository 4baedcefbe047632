// Philox4x32-10 as shoal lays it out: the key is the seed and the counter is (block, sample).

struct Words {
    unsigned long long first, second;
};

__device__ inline Words philox(unsigned long long seed, unsigned block, unsigned sample) {
    unsigned a = block, b = 0, c = sample, d = 0, k0 = seed, k1 = seed >> 32;
#pragma unroll
    for (int round = 0; round < 10; ++round) {
        const unsigned long long p = 0xD2511F53ull * a, q = 0xCD9E8D57ull * c;
        a = unsigned(q >> 32) ^ b ^ k0;
        b = unsigned(q);
        c = unsigned(p >> 32) ^ d ^ k1;
        d = unsigned(p);
        k0 += 0x9E3779B9u;
        k1 += 0xBB67AE85u;
    }
    return {(unsigned long long)b << 32 | a, (unsigned long long)d << 32 | c};
}

// In [0, 1).
__device__ inline double uniform(unsigned long long word) { return (word >> 11) * 0x1p-53; }

__device__ inline double exponential(unsigned long long word) {
    return -log((word >> 11 | 1) * 0x1p-53);
}
