// Compaction: a block picks the true elements of one segment. A thread holds a bit for each
// element, and ballots rank them.

#ifndef HAS_OTHERWISE
#define read_otherwise read
#define write_otherwise write
#endif

struct Picking {
    unsigned short places[WARPS][32 * ITEMS];
    Totals totals;
};

// Returns `carry` plus all that was picked up to the tile's end.
template <bool IS_FULL, bool IS_FIRST_WAY>
static __device__ __forceinline__ State pick_tile(
    const Launch& launch, Picking& shared, Level level, int64 first, int count, State carry
) {
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32, stripe = warp * 32 * ITEMS + lane;
    constexpr int COPIES = IS_FULL && IS_FIRST_WAY ? ITEMS : 4;
    first += stripe;
    unsigned picked = 0;
    _Pragma("unroll COPIES") for (int k = 0; k < ITEMS; ++k) {
        if (IS_FULL || stripe + 32 * k < count) {
            const int64 at = first + 32 * k;
            const unsigned bit = IS_FIRST_WAY ? read(launch, 0, at) : read_otherwise(launch, 0, at);
            picked |= bit << k;
        }
    }
    // The places are packed first, so that all lanes write, to whole sectors of memory.
    unsigned short* places = shared.places[warp];
    int total = 0;
    __syncwarp();
    // Unrolled in full, this loop would keep each bit in a register of its own.
    _Pragma("unroll 8") for (int k = 0; k < ITEMS; ++k) {
        const bool is_picked = picked >> k & 1;
        const unsigned ballot = __ballot_sync(~0u, is_picked);
        if (is_picked) places[total + __popc(ballot & ((1u << lane) - 1))] = 32 * k + lane;
        total += __popc(ballot);
    }
    Totals& totals = shared.totals;
    if (lane == 0) totals.of_warps[warp] = {total};
    carry = look_back<true>(launch, totals, level, WARPS, carry);

    const int64 before = carry.p0 + (warp ? totals.through[warp - 1].p0 : 0);
    _Pragma("unroll 4") for (int at = lane; at < total; at += 32) {
        const int64 position = first - lane + places[at];
        if (IS_FIRST_WAY) write(launch, 0, position, {before + at});
        else write_otherwise(launch, 0, position, {before + at});
    }
    return {carry.p0 + totals.through[WARPS - 1].p0};
}

static __device__ __forceinline__ void pick_segment(Launch launch) {
    __shared__ Picking shared;
    const Sizes size = sizes(launch);
    launch.known_0_0 = size.known;
    const Level level = {(Carry*)launch.carries_0_0, blockIdx.x, (unsigned)size.segments};
    const int64 start = blockIdx.x * size.span, end = min(start + size.span, size.length);
    State carry = {0};
    for (int64 first = start; first < end; first += TILE) {
        const int count = min(end - first, (int64)TILE);
        if (size.known && count == TILE) {
            carry = pick_tile<true, true>(launch, shared, level, first, count, carry);
        } else if (size.known) {
            carry = pick_tile<false, true>(launch, shared, level, first, count, carry);
        } else {
            carry = pick_tile<false, false>(launch, shared, level, first, count, carry);
        }
    }
    const bool is_last = end == size.length && (start < end || blockIdx.x == 0);
    if (is_last && threadIdx.x == 0) finish(launch, carry);
}
