// Loops burn fuel, so that an endless one still looks at the cancel flag every few milliseconds.
// `Launch` and the `Control` words are generated above.

// A thread starts with little, so that a cancelled grid soon drains, but not with none: short
// samples would all queue up at the flag.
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

// For a loop that is about to make a pass, and goes on while its counter is then below the bound.
static __device__ __forceinline__ int passes_left(int64 counter, int64 bound, int most) {
    const int64 following = (uint64)counter + 1;
    const uint64 more = (uint64)bound - following;
    return following >= bound ? 1 : more < most - 1 ? 1 + (int)more : most;
}
