// A block scans one segment of a row.

struct Staging {
    State items[ITEMS > 1 ? TILE : 1];
    Totals totals;
};

// Returns `carry` combined with all earlier segments. Memory is read and written in stripes, but a
// thread works on neighbouring elements.
template <bool IS_FULL>
static __device__ __forceinline__ State scan_tile(
    const Launch& launch, Staging& shared, Level level, int64 row, int64 first, int given,
    State carry
) {
    const int thread = threadIdx.x, warp = thread / 32, lane = thread % 32;
    const int stripe = warp * 32 * ITEMS + lane, count = IS_FULL ? TILE : given;
    const int mine = IS_FULL ? ITEMS : count - thread * ITEMS;
    State items[ITEMS] = {};
    UNROLLED for (int k = 0; k < ITEMS; ++k) {
        const int at = stripe + 32 * k;
        if (IS_FULL || at < count) items[k] = read(launch, row, first + stripe + 32 * k);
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
    if (lane == 31) shared.totals.of_warps[warp] = total;
    const State before_in_warp = shoal::shuffle_up(total, 1);
    carry = look_back<IS_FULL>(launch, shared.totals, level, count / (32 * ITEMS), carry);

    State running = carry;
    if (warp > 0 && mine > 0) running = combine(launch, carry, shared.totals.through[warp - 1]);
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
        const int at = stripe + 32 * k;
        if (IS_FULL || at < count) {
            write(launch, row, first + stripe + 32 * k, ITEMS > 1 ? shared.items[at] : items[0]);
        }
    }
    return carry;
}

// A row has one segment of several tiles, or many segments of one.
static __device__ __forceinline__ void scan_segment(Launch launch) {
    __shared__ Staging shared;
    const Sizes size = sizes(launch);
    launch.known_0_0 = size.known;
    const unsigned segments = size.segments;
    const unsigned row = blockIdx.x / segments, segment = blockIdx.x % segments;
    Carry* nodes = (Carry*)launch.carries_0_0 + row * CARRIES_IN_ROW(size.segments);
    const Level level = {nodes, segment, segments};
    const int64 end = min((segment + 1) * size.span, size.length);
    State carry = start(launch);
    for (int64 first = segment * size.span; first < end; first += TILE) {
        carry = end - first >= TILE
            ? scan_tile<true>(launch, shared, level, row, first, TILE, carry)
            : scan_tile<false>(launch, shared, level, row, first, end - first, carry);
        if (first + TILE < end) carry = combine(launch, carry, shared.totals.through[WARPS - 1]);
        __syncwarp();
    }
}
