// How a block of a scan learns the total of all the blocks before it.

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

// Tiles' totals form a tree with 32 children to a node, and a last child publishes its parent. So
// no chain of waits is longer than the tree is high. A block waits only for earlier ones, which the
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

    // Publishes a full tile's total and the ancestors that it completes, and returns the total of
    // its elder siblings.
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

// A block's partial results, in shared memory: each warp's total, the running totals through each
// warp, and the total of the elder siblings at each level of the tree.
struct Totals { State of_warps[WARPS], through[WARPS], elders[LEVELS]; };

// From the totals of the tile's first `warps` warps, fills in `through`. Returns `carry` combined
// with all earlier segments.
template <bool IS_FULL>
static __device__ __forceinline__ State look_back(
    const Launch& launch, Totals& totals, Level level, int warps, State carry
) {
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const unsigned segment = level.at;
    __syncthreads();
    // Each level of the tree has a warp, so that they all wait at once.
    if (warp == 0) {
        State total = scan_lanes<WARPS>(launch, totals.of_warps[lane % WARPS], warps);
        if (lane < WARPS) totals.through[lane] = total;
        if (level.width > 1) {
            total = shoal::shuffle(total, WARPS - 1);
            total = IS_FULL ? level.publish(launch, total) : level.elders(launch);
            if (lane == 0) totals.elders[0] = total;
        }
    } else if (warp < LEVELS && segment >> 5 * warp) {
        for (int k = 0; k < warp; ++k) level.rise();
        const State total = level.elders(launch);
        if (lane == 0) totals.elders[warp] = total;
    }
    __syncthreads();
    for (int k = (31 - __clz(segment | 1)) / 5; k >= 0; --k) {
        if (segment >> 5 * k & 31) carry = combine(launch, carry, totals.elders[k]);
    }
    return carry;
}
