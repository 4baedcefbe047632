// Python's // and %. The hardware has no integer divider, and its routine for 64 bits takes about
// four times as long as that for 32.

template <class T> struct Division { T quot, rem; };

// In PTX, unlike C++, a divisor of 0 is harmless.
static __device__ __forceinline__ unsigned over(unsigned a, unsigned b) {
    asm("div.u32 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
}

static __device__ __forceinline__ uint64 over(uint64 a, uint64 b) {
    asm("div.u64 %0, %0, %1;" : "+l"(a) : "l"(b));
    return a;
}

template <class T, class U> static __device__ __forceinline__ Division<T> by_any(T a, T b) {
    const U size = a < 0 ? -(U)a : (U)a, divisor = b < 0 ? -(U)b : (U)b;
    const U quot = (a < 0) == (b < 0) ? over(size, divisor) : -over(size + divisor - 1, divisor);
    return {(T)quot, (T)((U)a - quot * (U)b)};
}

template <class T> static __device__ __forceinline__ bool fit_32_bits(T a, T b) {
    return !((uint64)(a | b) >> 32);
}

template <class T> static __device__ __forceinline__ Division<T> in_32_bits(T a, T b) {
    const unsigned quot = over((unsigned)a, (unsigned)b);
    return {(T)quot, (T)((unsigned)a - quot * (unsigned)b)};
}

// The exact division, from a quotient that may be 1 short.
template <class T>
static __device__ __forceinline__ Division<T> corrected(uint64 quot, uint64 a, uint64 b) {
    const uint64 rem = a - quot * b;
    return {(T)(quot + (rem >= b)), (T)(rem >= b ? rem - b : rem)};
}

// U is the unsigned type, of 32 bits or 64, that holds T.
template <class T, class U> static __device__ __forceinline__ Division<T> divide(T a, T b) {
    if (sizeof(T) == 8 && __builtin_expect(fit_32_bits(a, b), 1)) return in_32_bits(a, b);
    if (__builtin_expect((a | b) < 0, 0)) return by_any<T, U>(a, b);
    if (sizeof(T) == 8) {
        // Every rounding errs low, and by so little that a small quotient is at most 1 short.
        const float estimate = __fdividef(__ull2float_rz(a), __ull2float_ru(b)) * (1 - 0x1p-21f);
        if (estimate < 0x1p18f) return corrected<T>(__float2uint_rz(estimate), a, b);
    }
    const U quot = over((U)a, (U)b);
    return {(T)quot, (T)((U)a - quot * (U)b)};
}

// For a positive B, a // B is ~(~a // B), and ~a is not negative where a is.
template <class T, class U, T B> static __device__ __forceinline__ Division<T> divide_by(T a) {
    const U flip = a < 0 ? ~(U)0 : 0, quot = ((U)a ^ flip) / (U)B ^ flip, rem = (U)a - quot * (U)B;
    return {(T)quot, (T)((uint64)B >> 32 ? rem : (unsigned)rem)};
}

// A divisor of 64 bits that seldom changes. Its inverse, worked out when a large dividend first
// needs it, gives a quotient that is at most 1 too small.
template <class T> struct Divisor {
    T known = 0;
    uint64 inverse = 0;

    __device__ __forceinline__ Division<T> operator()(T a, T b) {
        if (fit_32_bits(a, b)) return in_32_bits(a, b);
        if (__builtin_expect(b != known, 0)) {
            if (b < 0) return by_any<T, uint64>(a, b);
            known = b, inverse = over(~0ull, (uint64)b);
        }
        const uint64 flip = a < 0 ? ~0ull : 0, size = a ^ flip;
        const auto [quot, rem] = corrected<uint64>(__umul64hi(size, inverse), size, b);
        return {(T)(quot ^ flip), (T)((rem ^ flip) + (b & flip))};
    }
};
