// The hardware's estimates, and the division and roots that are refined from them.
// Special values are found on the integer unit, which is otherwise idle.

typedef unsigned long long bits64;
#define SHOAL_INLINE static __device__ __forceinline__
#define SHOAL_RARELY(condition) __builtin_expect(condition, 0)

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

// Clamps a correction factor to about 1. It is infinite or NaN where the estimate is already final.
SHOAL_INLINE double about_one(double factor) {
    return __hiloint2double(min(high_word(factor), 0x3ff00100u), __double2loint(factor));
}

// A double's high word read as a float, which can be tested in one instruction. For a double of
// 2**1017 or more it is NaN.
SHOAL_INLINE float rough_size(double x) { return fabsf(__uint_as_float(high_word(x))); }

SHOAL_INLINE double any_quotient(double a, double b) {
    double scale = two_to(rough_size(b) < 0x1p-120f ? 64 : rough_size(b) < 0x1p120f ? 0 : -64);
    double scaled = b * scale, r = estimate_reciprocal(scaled), e = fma(-scaled, r, 1.0);
    double refined = fma(r, fma(e, e, e), r);
    double q = a * (rough_size(e) < 2.0f ? refined : r), residual = fma(-scaled, q, a);
    return (rough_size(residual) > 0.0f ? fma(residual, refined, q) : q) * scale;
}

SHOAL_INLINE double fast_div(double a, double b) {
    double r = normal_div(1.0, b), q = a * r;
    // The residual makes x / x and 6 / 3 exact, which tests for zero rely on.
    q = fma(fma(-b, q, a), r, q);
    if (SHOAL_RARELY(!(rough_size(q) > 0x1p-126f))) q = any_quotient(a, b);
    return q;
}

SHOAL_INLINE double refined_root(double x, double r) {
    double root = x * r, e = fma(-root, r, 1.0);
    return fma(root * e, fma(e, 0.375, 0.5), root);
}

SHOAL_INLINE double any_root(double x) {
    bool tiny = rough_size(x) < 0x1p-120f;
    double scaled = x * two_to(tiny ? 108 : 0), r = estimate_rsqrt(scaled);
    bool is_own_root = (high_word(r) + 0x00100000u & 0x7fefffffu) == 0;  // r is zero or infinite
    return is_own_root ? x : refined_root(scaled, r) * two_to(tiny ? -54 : 0);
}

SHOAL_INLINE double fast_sqrt(double x) {
    double r = estimate_rsqrt(x), root = refined_root(x, r);
    if (SHOAL_RARELY(!(rough_size(r) > 0.0f))) root = any_root(x);
    return root;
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

SHOAL_INLINE float any_quotient(float a, float b) {
    float scale = fabsf(b) < 0x1p-125f ? 0x1p32f : fabsf(b) > 0x1p125f ? 0x1p-32f : 1.0f;
    float scaled = b * scale, r = approximate_reciprocalf(scaled), q = a * r;
    float refined = fmaf(fmaf(-scaled, q, a), r, q);
    return (fabsf(refined) > 0.0f ? refined : q) * scale;
}

SHOAL_INLINE float fast_div(float a, float b) {
    float r = approximate_reciprocalf(b), q = a * r;
    q = fmaf(fmaf(-b, q, a), r, q);
    if (SHOAL_RARELY(!(fabsf(q) > 0x1p-126f))) q = any_quotient(a, b);
    return q;
}

SHOAL_INLINE float fast_sqrt(float x) {
    float root;
    asm("sqrt.approx.f32 %0, %1;" : "=f"(root) : "f"(x));
    return root;
}

SHOAL_INLINE float fast_div_sqrt(float a, float x) { return a * rsqrtf(x); }
SHOAL_INLINE float fast_div_sqrt3(float a, float x) { return fast_div(a, x * sqrtf(x)); }
SHOAL_INLINE float fast_rsqrt3(float x) { return fast_div(rsqrtf(x), x); }
