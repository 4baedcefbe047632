// Operations on single numbers that plain C++ lacks, or gets wrong.

typedef long long int64;
typedef unsigned long long uint64;

// NVRTC turns `x < 0 ? x : 0` into a minimum, which gives the wrong zero for x = -0.
static __device__ __forceinline__ double select(bool condition, double a, double b) {
    asm("{ .reg .pred p; setp.ne.u32 p, %2, 0; selp.f64 %0, %0, %1, p; }"
        : "+d"(a) : "d"(b), "r"((unsigned)condition));
    return a;
}

static __device__ __forceinline__ float select(bool condition, float a, float b) {
    asm("{ .reg .pred p; setp.ne.u32 p, %2, 0; selp.f32 %0, %0, %1, p; }"
        : "+f"(a) : "f"(b), "r"((unsigned)condition));
    return a;
}

// CUDA's exp2f squares a root to reach the subnormals, and so misses 2**-127.
static __device__ __forceinline__ float power_of_twof(float x) {
    const bool is_tiny = x < -126.0f;
    if (is_tiny) x += 64.0f;
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return is_tiny ? x * 0x1p-64f : x;
}

static __device__ __forceinline__ unsigned high_word_of(long long bits) {
    return __double2hiint(__longlong_as_double(bits));
}

static __device__ __forceinline__ long long with_high_word(long long bits, unsigned word) {
    return __double_as_longlong(__hiloint2double(word, __double2loint(__longlong_as_double(bits))));
}

static __device__ __forceinline__ float from_float16(unsigned short bits) {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
}

static __device__ __forceinline__ unsigned short to_float16(float x) {
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return bits;
}

static __device__ __forceinline__ float from_bfloat16(unsigned short bits) {
    return __uint_as_float((unsigned)bits << 16);
}

static __device__ __forceinline__ unsigned short to_bfloat16(float x) {
#if __CUDA_ARCH__ >= 800
    unsigned short bits;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return bits;
#else
    unsigned bits = __float_as_uint(x);
    return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
}

// The least value in the warp. All lanes call this together.
static __device__ __forceinline__ int warp_min(int value) {
#if __CUDA_ARCH__ >= 800
    return __reduce_min_sync(~0u, value);
#else
    for (int by = 16; by; by /= 2) value = min(value, __shfl_xor_sync(~0u, value, by));
    return value;
#endif
}

// A number that all lanes have, moved to the register that they share. A multiply-add is faster if
// no more than two of its operands are the lane's own.
static __device__ __forceinline__ float shared_by_warp(float x) {
#if __CUDA_ARCH__ >= 800
    return __uint_as_float(__reduce_or_sync(~0u, __float_as_uint(x)));
#else
    return x;
#endif
}

// Prefetches, and returns `value` unchanged. Without a result the asm would count as a write to all
// of memory.
static __device__ __forceinline__ double prefetching(double value, const double* address) {
    asm("prefetch.global.L2 [%1];" : "+d"(value) : "l"(address));
    return value;
}

static __device__ __forceinline__ float prefetching(float value, const float* address) {
    asm("prefetch.global.L2 [%1];" : "+f"(value) : "l"(address));
    return value;
}
