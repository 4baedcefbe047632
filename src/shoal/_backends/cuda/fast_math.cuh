// Division and roots, good to 4 ulp: the hardware's 20-bit estimate and one cubic correction.
// There are no branches, so neighbouring arithmetic fills the latency. Special values are handled
// on the integer unit, which is otherwise idle.

typedef unsigned long long bits64;
#define SHOAL_INLINE static __device__ __forceinline__

SHOAL_INLINE unsigned high_word(double x) { return __double2hiint(x); }
SHOAL_INLINE unsigned exponent_of(double x) { return high_word(x) & 0x7ff00000u; }
SHOAL_INLINE double two_to(int n) { return __hiloint2double((1023 + n) << 20, 0); }

// The hardware reads only the high word, and takes subnormals for zero.
SHOAL_INLINE double estimate_rsqrt(double x) {
    double r;
    asm("rsqrt.approx.ftz.f64 %0, %1;" : "=d"(r) : "d"(x));
    return r;
}

SHOAL_INLINE double estimate_reciprocal(double x) {
    double r;
    asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(r) : "d"(x));
    return r;
}

#define SHOAL_INSTRUCTION(name, instruction) \
    SHOAL_INLINE float name(float x) { \
        asm(instruction ".f32 %0, %0;" : "+f"(x)); \
        return x; \
    }

SHOAL_INSTRUCTION(approximate_reciprocalf, "rcp.approx.ftz")
SHOAL_INSTRUCTION(approximate_rsqrtf, "rsqrt.approx.ftz")
SHOAL_INSTRUCTION(approximate_sqrtf, "sqrt.approx.ftz")
SHOAL_INSTRUCTION(approximate_exp2f, "ex2.approx.ftz")
SHOAL_INSTRUCTION(approximate_log2f, "lg2.approx.ftz")
SHOAL_INSTRUCTION(approximate_sinf, "sin.approx.ftz")
SHOAL_INSTRUCTION(approximate_cosf, "cos.approx.ftz")
#if __CUDA_ARCH__ >= 750
SHOAL_INSTRUCTION(approximate_tanhf, "tanh.approx")
#else
#define approximate_tanhf tanhf
#endif

SHOAL_INLINE double normal_div(double a, double b) {
    double r = estimate_reciprocal(b), e = fma(-b, r, 1.0), q = a * r;
    return fma(q, fma(e, e, e), q);
}

SHOAL_INLINE float normal_divf(float a, float b) { return a * approximate_reciprocalf(b); }

SHOAL_INLINE double normal_sqrt(double x) {
    double r = estimate_rsqrt(x), root = x * r, half = 0.5 * r;
    root = fma(root, fma(-root, half, 0.5), root);
    return fma(fma(-root, root, x), half, root);
}

SHOAL_INLINE float normal_sqrtf(float x) {
    float r = approximate_rsqrtf(x), root = x * r;
    return fmaf(fmaf(-root, root, x), 0.5f * r, root);
}

// A correction factor is about 1, or else infinite or NaN because the estimate is already final.
SHOAL_INLINE double about_one(double factor) {
    return __hiloint2double(min(high_word(factor), 0x3ff00100u), __double2loint(factor));
}

SHOAL_INLINE double fast_div(double a, double b) {
    unsigned exponent = exponent_of(b);
    double scale = two_to(exponent < 0x00200000u ? 64 : exponent > 0x7fc00000u ? -64 : 0);
    double scaled = b * scale, r;
    asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(r) : "d"(scaled));
    double e = fma(-scaled, r, 1.0);
    double refined = fma(r, fma(e, e, e), r);
    double q = a * (exponent_of(e) == 0x7ff00000u ? r : refined);
    // The residual makes x / x and 6 / 3 exact, which tests for zero rely on.
    double residual = fma(-scaled, q, a);
    bool is_normal = exponent_of(residual) - 0x00100000u < 0x7fe00000u;
    return (is_normal ? fma(residual, refined, q) : q) * scale;
}

SHOAL_INLINE double fast_sqrt(double x) {
    bool tiny = exponent_of(x) < 0x03500000u;
    double scaled = x * two_to(tiny ? 108 : 0), r = estimate_rsqrt(scaled);
    double root = scaled * r, e = fma(-root, r, 1.0);
    double refined = fma(root * e, fma(e, 0.375, 0.5), root) * two_to(tiny ? -54 : 0);
    bool is_own_root = (high_word(r) << 1) == 0 || (high_word(r) << 1) == 0xffe00000u;
    return is_own_root ? x : refined;
}

SHOAL_INLINE double fast_div_sqrt(double a, double x) {
    bool tiny = exponent_of(x) < 0x03500000u;
    double scaled = x * two_to(tiny ? 108 : 0), r = estimate_rsqrt(scaled);
    double e = fma(-scaled * r, r, 1.0);
    return a * (r * two_to(tiny ? 54 : 0) * about_one(fma(e, fma(e, 0.375, 0.5), 1.0)));
}

struct RootCubed { double r, square, factor; };

// A subnormal's power overflows anyway, so only its sign needs care.
SHOAL_INLINE RootCubed root_cubed(double x) {
    bool is_negative = (bits64)__double_as_longlong(x) > 0x8000000000000000ull;
    double r = fabs(estimate_rsqrt(__hiloint2double(is_negative ? 0xbff00000u : high_word(x), 0)));
    double square = r * r, e = fma(-x, square, 1.0);
    return {r, square, about_one(fma(e, fma(e, 1.875, 1.5), 1.0))};
}

SHOAL_INLINE double fast_rsqrt3(double x) {
    RootCubed c = root_cubed(x);
    return c.square * c.r * c.factor;
}

SHOAL_INLINE double fast_div_sqrt3(double a, double x) {
    RootCubed c = root_cubed(x);
    // Far from 1 the cube alone could leave the range that the quotient stays in.
    bool is_extreme = exponent_of(x) - 0x20000000u > 0x40000000u;
    double first = is_extreme ? c.square : c.square * c.r;
    return a * first * ((is_extreme ? c.r : 1.0) * c.factor);
}

SHOAL_INLINE float fast_div(float a, float b) {
    float scale = fabsf(b) < 0x1p-125f ? 0x1p32f : fabsf(b) > 0x1p125f ? 0x1p-32f : 1.0f;
    float scaled = b * scale, r;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(r) : "f"(scaled));
    float q = a * r, residual = fmaf(-scaled, q, a);
    bool is_normal = fabsf(residual) >= 0x1p-126f && fabsf(residual) <= 0x1.fffffep127f;
    return (is_normal ? fmaf(residual, r, q) : q) * scale;
}

SHOAL_INLINE float fast_sqrt(float x) {
    float root;
    asm("sqrt.approx.f32 %0, %1;" : "=f"(root) : "f"(x));
    return root;
}

SHOAL_INLINE float fast_div_sqrt(float a, float x) { return a * rsqrtf(x); }
SHOAL_INLINE float fast_div_sqrt3(float a, float x) { return fast_div(a, x * sqrtf(x)); }
SHOAL_INLINE float fast_rsqrt3(float x) { return fast_div_sqrt3(1.0f, x); }
