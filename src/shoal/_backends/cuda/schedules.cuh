// How samples are dealt out to threads. `Launch` and the `Control` words are generated above.

typedef long long int64;

// Loops burn fuel, so that an endless one still looks at the cancel flag every few milliseconds.
#define FULL_TANK (1 << 18)

static __device__ __forceinline__ void leave_if_cancelled(const Launch& launch) {
    if (((volatile int64*)launch.control)[CANCEL]) asm volatile("exit;");
}

static __device__ __forceinline__ void spend(const Launch& launch, int& fuel, int amount) {
    if (__builtin_expect((fuel -= amount) < 0, 0)) {
        fuel = FULL_TANK;
        leave_if_cancelled(launch);
    }
}

// A warp's share of the work queue. All lanes call its methods together.
struct Dealer {
    int64 next;
    int left;
    bool is_last;

    // Each warp starts with a chunk of its own, and takes the later ones from the queue.
    __device__ __forceinline__ Dealer(const Launch& launch, int64 count) {
        open(launch, count, (blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32) * launch.chunk);
    }

    __device__ __forceinline__ void open(const Launch& launch, int64 count, int64 first) {
        next = first;
        left = (int)max(0ll, min(launch.chunk, count - first));
        is_last = count <= max(first + launch.chunk, warps() * launch.chunk);
    }

    static __device__ __forceinline__ int64 warps() { return gridDim.x * (blockDim.x / 32); }

    // A position for each lane that wants one, or -1 if none is left.
    __device__ __forceinline__ int64 deal(const Launch& launch, int64 count, bool wants) {
        unsigned askers = __ballot_sync(~0u, wants), lane = threadIdx.x % 32;
        int rank = __popc(askers & ((1u << lane) - 1)), needed = __popc(askers);
        int64 position = wants && rank < left ? next + rank : -1;
        if (needed > left && !is_last) {
            rank -= left;
            needed -= left;
            unsigned long long taken = 0;
            if (lane == 0) taken = atomicAdd(word(launch, QUEUE), launch.chunk);
            open(launch, count, warps() * launch.chunk + __shfl_sync(~0u, taken, 0));
            if (wants && rank >= 0 && rank < left) position = next + rank;
        }
        needed = min(needed, left);
        next += needed;
        left -= needed;
        return position;
    }

    // The last warp to leave empties the queue, so that a launch needs no memset before it.
    __device__ __forceinline__ void retire(const Launch& launch) {
        if (threadIdx.x % 32 == 0 && atomicAdd(word(launch, RETIRED), 1) == warps() - 1) {
            *word(launch, QUEUE) = *word(launch, RETIRED) = 0;
        }
    }

    static __device__ __forceinline__ unsigned long long* word(const Launch& launch, int at) {
        return (unsigned long long*)launch.control + at;
    }
};
