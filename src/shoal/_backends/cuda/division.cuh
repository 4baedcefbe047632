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

// For a positive b, a // b is ~(~a // b), and ~a is not negative where a is.
template <class T, class U, class Over>
static __device__ __forceinline__ Division<T> by_positive(T a, T b, Over over) {
    const U flip = a < 0 ? ~(U)0 : 0, quot = over((U)a ^ flip) ^ flip;
    return {(T)quot, (T)((U)a - quot * (U)b)};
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

// U is the unsigned type, of 32 bits or 64, that holds T.
template <class T, class U> static __device__ __forceinline__ Division<T> divide(T a, T b) {
    if (sizeof(T) == 8 && __builtin_expect(fit_32_bits(a, b), 1)) return in_32_bits(a, b);
    return by_any<T, U>(a, b);
}

template <class T, class U, T B> static __device__ __forceinline__ Division<T> divide_by(T a) {
    Division<T> result = by_positive<T, U>(a, B, [](U size) { return size / (U)B; });
    if ((uint64)B >> 32 == 0) result.rem = (T)(unsigned)result.rem;
    return result;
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
        uint64 quot = __umul64hi(size, inverse), rem = size - quot * b;
        if (rem >= (uint64)b) ++quot, rem -= b;
        return {(T)(quot ^ flip), (T)((rem ^ flip) + (b & flip))};
    }
};
