// A block reduces one segment of a row.

// A thread's own elements of a tile of `count`, combined.
template <bool IS_FULL>
static __device__ __forceinline__ State reduce_own(
    const Launch& launch, int64 row, int64 first, int count
) {
    const int thread = threadIdx.x;
    const int own = COMMUTES ? (count - thread + BLOCK - 1) / BLOCK : count - thread * ITEMS;
    const int mine = IS_FULL ? ITEMS : own;
    State items[ITEMS] = {};
    UNROLLED for (int k = 0; k < ITEMS; ++k) {
        int at = COMMUTES ? k * BLOCK + thread : thread * ITEMS + k;
        if (k < mine) items[k] = read(launch, row, first + at);
    }
    UNROLLED for (int by = 1; by < ITEMS; by *= 2) {
        UNROLLED for (int k = 0; k + by < ITEMS; k += 2 * by) {
            if (k + by < mine) items[k] = combine(launch, items[k], items[k + by]);
        }
    }
    return items[0];
}

// Thread 0 gets the first `count` threads' states, combined.
static __device__ __forceinline__ State reduce_threads(
    const Launch& launch, State state, int count, State* warp_totals
) {
    const int thread = threadIdx.x, warp = thread / 32;
    state = reduce_lanes(launch, state, clamped(count - 32 * warp, 32));
    if (thread % 32 == 0) warp_totals[warp] = state;
    __syncthreads();
    return warp ? state : reduce_lanes(launch, warp_totals[thread % WARPS], (count + 31) / 32);
}

static __device__ __forceinline__ void reduce_segment(Launch launch) {
    __shared__ State warp_totals[2][WARPS];
    const Sizes size = sizes(launch);
    launch.known_0_0 = size.known;
    const int64 row = blockIdx.x / (unsigned)size.segments;
    const int64 segment = blockIdx.x - row * size.segments;
    const int64 start = segment * size.span, end = min(start + size.span, size.length);
    State total = {};
    int side = 0;
    for (int64 first = start; first < end; first += TILE, side ^= 1) {
        const int count = min(end - first, (int64)TILE);
        State state = count == TILE ? reduce_own<true>(launch, row, first, count)
                                    : reduce_own<false>(launch, row, first, count);
        // If order does not matter, each thread keeps a total of its own until the end.
        if (!COMMUTES) {
            state = reduce_threads(launch, state, (count + ITEMS - 1) / ITEMS, warp_totals[side]);
        }
        if (threadIdx.x < (COMMUTES ? count : 1)) {
            total = first == start ? state : combine(launch, total, state);
        }
    }
    if (COMMUTES && start < end) {
        total = reduce_threads(launch, total, min(end - start, (int64)BLOCK), warp_totals[0]);
    }
    if (threadIdx.x == 0 && (start < end || segment == 0)) write(launch, row, segment, total);
}
