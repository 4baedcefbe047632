// Loops burn fuel, so that an endless one still looks at the cancel flag every few milliseconds.
// `Launch` and the `Control` words are generated above.

// A thread starts with little fuel, so that a cancelled grid soon drains. With none, short samples
// would all queue up to read the flag.
#define FIRST_TANK (1 << 13)
#define FULL_TANK (1 << 18)

static __device__ __forceinline__ bool is_cancelled(const Launch& launch) {
    return ((volatile int64*)launch.control)[CANCEL];
}

static __device__ __forceinline__ void spend(const Launch& launch, int& fuel, int amount) {
    if (__builtin_expect((fuel -= amount) < 0, 0)) {
        fuel = FULL_TANK;
        if (is_cancelled(launch)) asm volatile("exit;");
    }
}

// How many passes a loop will make, up to `most`. It is about to make one, and goes on while its
// counter, once advanced, is below the bound.
static __device__ __forceinline__ int passes_left(int64 counter, int64 bound, int most) {
    const int64 following = (uint64)counter + 1;
    const uint64 more = (uint64)bound - following;
    return following >= bound ? 1 : more < most - 1 ? 1 + (int)more : most;
}
