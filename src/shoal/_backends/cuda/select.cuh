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
