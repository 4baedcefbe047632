// A block reduces or scans one segment of a row. Generated above are `State`, the stages, `ITEMS`
// (the elements that a thread holds), `BLOCK`, `COMMUTES` and `INCLUSIVE`. What is combined with
// what depends on positions alone, so every run gives the same bits.

constexpr int WARPS = BLOCK / 32, TILE = BLOCK * ITEMS;
#define UNROLLED _Pragma("unroll")

static __device__ __forceinline__ int clamped(int n, int most) { return max(0, min(n, most)); }

// Lane 0 gets the first `count` lanes' states, combined.
static __device__ __forceinline__ State reduce_lanes(const Launch& launch, State state, int count) {
    UNROLLED for (int by = 1; by < 32; by *= 2) {
        State later = shoal::shuffle_down(state, by);
        int lane = threadIdx.x % 32;
        if (lane % (2 * by) == 0 && lane + by < count) state = combine(launch, state, later);
    }
    return state;
}

// Each of the first `count` lanes gets its own state combined with all before it.
template <int LANES>
static __device__ __forceinline__ State scan_lanes(const Launch& launch, State state, int count) {
    UNROLLED for (int by = 1; by < LANES; by *= 2) {
        State earlier = shoal::shuffle_up(state, by);
        int lane = threadIdx.x % 32;
        if (lane >= by && lane < count) state = combine(launch, earlier, state);
    }
    return state;
}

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
    const int64 row = blockIdx.x / (unsigned)size.segments, segment = blockIdx.x - row * size.segments;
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

// A state for other blocks to read. Each word has its own flag, so that no fence is needed.
struct Carry {
    static constexpr int WORDS = (sizeof(State) + 3) / 4;
    volatile unsigned long long flagged[WORDS];

    __device__ __forceinline__ void publish(State state) {
        unsigned words[WORDS] = {};
        memcpy(words, &state, sizeof state);
        UNROLLED for (int k = 0; k < WORDS; ++k) flagged[k] = 1ull << 32 | words[k];
    }

    __device__ __forceinline__ State wait(const Launch& launch) const {
        unsigned words[WORDS];
        for (int fuel = FULL_TANK;; spend(launch, fuel, 256)) {
            unsigned is_there = 1;
            UNROLLED for (int k = 0; k < WORDS; ++k) {
                unsigned long long word = flagged[k];
                words[k] = word, is_there &= word >> 32;
            }
            if (is_there) break;
            __nanosleep(100);  // or the waiting blocks would crowd out the one that is to write
        }
        State state;
        memcpy(&state, words, sizeof state);
        return state;
    }
};

// Tiles' totals form a tree with 32 children to a node, and a last child publishes its parent. So no
// chain of waits is longer than the tree is high. A block waits only for earlier ones, which the
// hardware has started first. All lanes of a warp call these methods together.
struct Level {
    Carry* nodes;
    unsigned at, width;

    __device__ __forceinline__ void rise() { nodes += width, at /= 32, width = (width + 31) / 32; }

    // The total of this node's elder siblings, if it has any.
    __device__ __forceinline__ State elders(const Launch& launch) const {
        const int lane = threadIdx.x % 32, count = at % 32;
        State state = {};
        if (lane < count) state = nodes[at - count + lane].wait(launch);
        return shoal::shuffle(reduce_lanes(launch, state, count), 0);
    }

    // Publishes a full tile's total and the ancestors that it completes, and gives its elders'.
    __device__ __forceinline__ State publish(const Launch& launch, State own) {
        if (threadIdx.x == 0) nodes[at].publish(own);
        const State first = elders(launch);
        for (State state = first; at % 32 == 31;) {
            own = combine(launch, state, own);
            rise();
            if (threadIdx.x == 0) nodes[at].publish(own);
            if (at % 32 == 31) state = elders(launch);
        }
        return first;
    }
};

constexpr int LEVELS = 7;  // enough for any grid

struct Staging { State items[ITEMS > 1 ? TILE : 1], warp_totals[WARPS], through[WARPS], elders[LEVELS]; };

// Returns `carry` combined with all earlier segments. Memory is read and written in stripes, but a
// thread works on neighbouring elements.
template <bool IS_FULL>
static __device__ __forceinline__ State scan_tile(
    const Launch& launch, Staging& shared, Level level, int64 row, int64 first, int given, State carry
) {
    const int thread = threadIdx.x, warp = thread / 32, lane = thread % 32;
    const int stripe = warp * 32 * ITEMS + lane, count = IS_FULL ? TILE : given;
    const int mine = IS_FULL ? ITEMS : count - thread * ITEMS;
    const unsigned segment = level.at;
    State items[ITEMS] = {};
    UNROLLED for (int k = 0; k < ITEMS; ++k) {
        if (IS_FULL || stripe + 32 * k < count) items[k] = read(launch, row, first + stripe + 32 * k);
    }
    State* own = ITEMS > 1 ? shared.items + thread * ITEMS : items;
    if (ITEMS > 1) {
        UNROLLED for (int k = 0; k < ITEMS; ++k) shared.items[stripe + 32 * k] = items[k];
        __syncwarp();
    }

    State total = own[0];
    UNROLLED for (int k = 1; k < ITEMS; ++k) {
        if (k < mine) total = combine(launch, total, own[k]);
    }
    total = scan_lanes<32>(launch, total, IS_FULL ? 32 : (count + ITEMS - 1) / ITEMS - 32 * warp);
    if (lane == 31) shared.warp_totals[warp] = total;
    const State before_in_warp = shoal::shuffle_up(total, 1);
    __syncthreads();
    // Each level of the tree has a warp, so that they all wait at once.
    if (warp == 0) {
        total = scan_lanes<WARPS>(launch, shared.warp_totals[lane % WARPS], count / (32 * ITEMS));
        if (lane < WARPS) shared.through[lane] = total;
        if (level.width > 1) {
            total = shoal::shuffle(total, WARPS - 1);
            total = IS_FULL ? level.publish(launch, total) : level.elders(launch);
            if (lane == 0) shared.elders[0] = total;
        }
    } else if (warp < LEVELS && segment >> 5 * warp) {
        for (int k = 0; k < warp; ++k) level.rise();
        total = level.elders(launch);
        if (lane == 0) shared.elders[warp] = total;
    }
    __syncthreads();

    for (int k = (31 - __clz(segment | 1)) / 5; k >= 0; --k) {
        if (segment >> 5 * k & 31) carry = combine(launch, carry, shared.elders[k]);
    }
    State running = warp > 0 && mine > 0 ? combine(launch, carry, shared.through[warp - 1]) : carry;
    if (lane > 0 && mine > 0) running = combine(launch, running, before_in_warp);
    UNROLLED for (int k = 0; k < ITEMS; ++k) {
        if (k < mine) {
            State next = combine(launch, running, own[k]);
            own[k] = INCLUSIVE ? next : running;
            running = next;
        }
    }
    __syncwarp();
    UNROLLED for (int k = 0; k < ITEMS; ++k) {
        if (IS_FULL || stripe + 32 * k < count) {
            write(launch, row, first + stripe + 32 * k, ITEMS > 1 ? shared.items[stripe + 32 * k] : items[0]);
        }
    }
    return carry;
}

// A row has one segment of several tiles, or many segments of one.
static __device__ __forceinline__ void scan_segment(Launch launch) {
    __shared__ Staging shared;
    const Sizes size = sizes(launch);
    launch.known_0_0 = size.known;
    const unsigned segments = size.segments, row = blockIdx.x / segments, segment = blockIdx.x % segments;
    const Level level = {(Carry*)launch.carries_0_0 + row * CARRIES_IN_ROW(size.segments), segment, segments};
    const int64 end = min((segment + 1) * size.span, size.length);
    State carry = start(launch);
    for (int64 first = segment * size.span; first < end; first += TILE) {
        carry = end - first >= TILE ? scan_tile<true>(launch, shared, level, row, first, TILE, carry)
                                    : scan_tile<false>(launch, shared, level, row, first, end - first, carry);
        if (first + TILE < end) carry = combine(launch, carry, shared.through[WARPS - 1]);
        __syncwarp();
    }
}
