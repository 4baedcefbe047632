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

// Thread 0 gets the result.
template <bool IS_FULL>
static __device__ __forceinline__ State reduce_tile(
    const Launch& launch, int64 row, int64 first, int count, State* warp_totals
) {
    const int thread = threadIdx.x, warp = thread / 32;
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
    const int holders = IS_FULL ? BLOCK : COMMUTES ? min(count, BLOCK) : (count + ITEMS - 1) / ITEMS;
    State state = reduce_lanes(launch, items[0], clamped(holders - 32 * warp, 32));
    if (thread % 32 == 0) warp_totals[warp] = state;
    __syncthreads();
    if (warp == 0) state = reduce_lanes(launch, warp_totals[thread % WARPS], (holders + 31) / 32);
    return state;
}

static __device__ __forceinline__ void reduce_segment(const Launch& launch) {
    __shared__ State warp_totals[2][WARPS];
    const Sizes size = sizes(launch);
    const int64 row = blockIdx.x / (unsigned)size.segments, segment = blockIdx.x - row * size.segments;
    const int64 start = segment * size.span, end = min(start + size.span, size.length);
    State total = {};
    int side = 0;
    for (int64 first = start; first < end; first += TILE, side ^= 1) {
        State state = end - first >= TILE
            ? reduce_tile<true>(launch, row, first, TILE, warp_totals[side])
            : reduce_tile<false>(launch, row, first, end - first, warp_totals[side]);
        if (threadIdx.x == 0) total = first == start ? state : combine(launch, total, state);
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
        }
        State state;
        memcpy(&state, words, sizeof state);
        return state;
    }
};

// `start` combined with all tiles before tile `at`, for a whole warp. Totals form a tree with 32
// children to a node, and the last child publishes its parent. So no chain of waits is longer than
// the tree is high. A block waits only for earlier ones, which the hardware has started first.
static __device__ __forceinline__ State look_back(
    const Launch& launch, Carry* level, int64 at, int64 width, State start, State own, bool publishes
) {
    const int lane = threadIdx.x % 32;
    State before = {};
    bool has_any = false;
    for (; at || publishes; at /= 32, level += width, width = (width + 31) / 32) {
        if (publishes && lane == 0) level[at].publish(own);
        const int elders = at % 32;
        publishes &= elders == 31;
        if (elders) {
            State state = {};
            if (lane < elders) state = level[at - elders + lane].wait(launch);
            state = shoal::shuffle(reduce_lanes(launch, state, elders), 0);
            if (publishes) own = combine(launch, state, own);
            before = has_any ? combine(launch, state, before) : state;
            has_any = true;
        }
    }
    return has_any ? combine(launch, start, before) : start;
}

// A row has one segment of several tiles, or many segments of one.
static __device__ __forceinline__ void scan_segment(const Launch& launch) {
    // Memory is read and written in stripes, but a thread works on neighbouring elements.
    __shared__ State staging[ITEMS > 1 ? TILE : 1], warp_totals[WARPS], prefixes[WARPS + 1];
    const int thread = threadIdx.x, warp = thread / 32, lane = thread % 32;
    const int stripe = warp * 32 * ITEMS + lane;
    const Sizes size = sizes(launch);
    const int64 row = blockIdx.x / (unsigned)size.segments, segment = blockIdx.x - row * size.segments;
    const int64 end = min((segment + 1) * size.span, size.length);
    State carry = start(launch);
    for (int64 first = segment * size.span; first < end; first += TILE) {
        const int count = min(end - first, (int64)TILE), mine = count - thread * ITEMS;
        State items[ITEMS] = {};
        if (count == TILE) {
            UNROLLED for (int k = 0; k < ITEMS; ++k) items[k] = read(launch, row, first + stripe + 32 * k);
        } else {
            UNROLLED for (int k = 0; k < ITEMS; ++k) {
                if (stripe + 32 * k < count) items[k] = read(launch, row, first + stripe + 32 * k);
            }
        }
        State* own = ITEMS > 1 ? staging + thread * ITEMS : items;
        if (ITEMS > 1) {
            UNROLLED for (int k = 0; k < ITEMS; ++k) staging[stripe + 32 * k] = items[k];
            __syncwarp();
        }

        State total = own[0];
        UNROLLED for (int k = 1; k < ITEMS; ++k) {
            if (k < mine) total = combine(launch, total, own[k]);
        }
        total = scan_lanes<32>(launch, total, (count + ITEMS - 1) / ITEMS - 32 * warp);
        if (lane == 31) warp_totals[warp] = total;
        const State before_in_warp = shoal::shuffle_up(total, 1);
        __syncthreads();
        if (warp == 0) {
            const int full_warps = count / (32 * ITEMS);
            total = scan_lanes<WARPS>(launch, warp_totals[lane % WARPS], full_warps);
            if (size.segments > 1) {
                Carry* carries = (Carry*)launch.carries_0_0 + row * CARRIES_IN_ROW(size.segments);
                State all = shoal::shuffle(total, WARPS - 1);
                carry = look_back(launch, carries, segment, size.segments, carry, all, count == TILE);
            }
            if (lane == 0) prefixes[0] = carry;
            if (lane < full_warps) prefixes[lane + 1] = combine(launch, carry, total);
        }
        __syncthreads();

        State running = prefixes[warp];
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
            int at = stripe + 32 * k;
            if (at < count) write(launch, row, first + at, ITEMS > 1 ? staging[at] : items[0]);
        }
        carry = prefixes[WARPS];
        __syncwarp();
    }
}
