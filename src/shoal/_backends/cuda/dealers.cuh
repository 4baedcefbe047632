// How samples are dealt out to threads. A warp takes a chunk of them at a time, and all its lanes
// call these functions together.

constexpr int WARPS = BLOCK / 32;

static __device__ __forceinline__ int64 warp_count() { return gridDim.x * WARPS; }

// A warp's policy on when to refill, for a loop with branches.
//
// Samples that start together tend to take the same branches. So a warp keeps them together for as
// long as that leaves no more than IDLE lanes idle on average. After that it refills at once, until
// all its samples happen to end in one round.
template <int IDLE> struct Pace {
    // Refilling at once would leave a lane idle for half a round too.
    static constexpr int AT_FIRST = 16 + IDLE, MOST = 1 << 24;
    int credit = AT_FIRST;

    __device__ __forceinline__ bool asks_for_refill(bool running) {
        const int idle = __popc(__ballot_sync(~0u, !running));
        if (idle == 32) credit = max(0, credit - credit / 4) + AT_FIRST;
        else if (credit >= 0) credit = min(MOST, credit + IDLE - idle);
        return idle == 32 || (idle && credit < 0);
    }
};

// Whether most lanes left a round within its first passes. The next round should then be short, or
// it too would run on for a few long samples.
static __device__ __forceinline__ bool were_most_brief(unsigned made, unsigned passes) {
    return __popc(__ballot_sync(~0u, made - 1 < passes)) >= 16;
}

// Chunks that are ranges of consecutive samples.
struct InOrder {
    static constexpr bool IS_COSTLY_TO_OPEN = false;
    const int64 count, size;
    int64 first;

    __device__ __forceinline__ InOrder(const Launch& launch, int64 count)
        : count(count), size(launch.chunk) {}

    __device__ __forceinline__ bool has(int64 chunk) const { return chunk * size < count; }

    // Moves to a chunk, and returns how many samples it holds.
    __device__ __forceinline__ int open(int64 chunk, bool) {
        first = chunk * size;
        return (int)max(0ll, min(size, count - first));
    }

    __device__ __forceinline__ int64 position(int at) const { return first + at; }
};

// Chunks that are each sorted by their samples' forecast lengths. Samples that start together then
// end together, and the last to start are short. A chunk's rows of 32 are spread over the batch, so
// that chunks cost about the same even if the lengths rise along the batch.
template <class Forecast> struct LongestFirst {
    static constexpr bool IS_COSTLY_TO_OPEN = true;
    static constexpr int MOST_ROWS = 16;
    struct Shared { unsigned short keys[32 * MOST_ROWS], order[32 * MOST_ROWS]; int ends[32]; };

    const Forecast& forecast;
    const int64 count;
    int64 chunks, chunk;
    int rows;
    bool is_sorted = false;

    // All warps get equally many chunks, which are as large as that allows.
    __device__ __forceinline__ LongestFirst(const Launch&, int64 count, const Forecast& forecast)
        : forecast(forecast), count(count), chunks((count + 31) / 32), rows(1) {
        if (chunks > warp_count()) {
            const int64 share = (chunks - 1) / warp_count() + 1;
            rows = (share - 1) / ((share - 1) / MOST_ROWS + 1) + 1;
            chunks = (chunks - 1) / rows + 1;
        }
    }

    __device__ __forceinline__ bool has(int64 chunk) const { return chunk < chunks; }

    __device__ __forceinline__ int open(int64 next, bool were_brief) {
        const bool may_sort = is_sorted || !were_brief;
        chunk = next, is_sorted = false;
        if (!has(chunk)) return 0;
        int full = rows - 1;
        while (unsorted(32 * full) >= count) --full;
        const int size = 32 * full + (int)min(32ll, count - unsorted(32 * full));
        if (full && may_sort) sort(size);
        return size;
    }

    __device__ __forceinline__ int64 position(int at) const {
        return unsorted(is_sorted ? shared().order[at] : at);
    }

    __device__ __forceinline__ int64 unsorted(int at) const {
        return 32 * (chunk + at / 32 * chunks) + at % 32;
    }

    // A counting sort into 32 classes, evenly spaced in a float's bits, and so in its logarithm.
    __device__ __forceinline__ void sort(int size) {
        Shared& own = shared();
        const int lane = threadIdx.x % 32;
        int least = 0xffff, most = 0;
        __syncwarp();
        _Pragma("unroll 8") for (int row = 0; row < (size + 31) / 32; ++row) {
            const int at = 32 * row + lane;
            const int key = __float_as_int((float)forecast(unsorted(min(at, size - 1)))) >> 16;
            own.keys[at] = key, least = min(least, key), most = max(most, key);
        }
        least = warp_min(least), most = -warp_min(-most);
        if (least == most) return;
        const int scale = (32 << 16) / (most - least + 1);
        own.ends[lane] = 0;
        __syncwarp();
        for (int at = lane; at < size; at += 32) {
            atomicAdd(&own.ends[(most - own.keys[at]) * scale >> 16], 1);
        }
        __syncwarp();
        int end = own.ends[lane];
        for (int by = 1; by < 32; by *= 2) {
            const int earlier = __shfl_up_sync(~0u, end, by);
            end += lane >= by ? earlier : 0;
        }
        own.ends[lane] = end;
        __syncwarp();
        for (int at = lane; at < size; at += 32) {
            own.order[atomicAdd(&own.ends[(most - own.keys[at]) * scale >> 16], -1) - 1] = at;
        }
        __syncwarp();
        is_sorted = true;
    }

    static __device__ __forceinline__ Shared& shared() {
        __shared__ Shared all[WARPS];
        return all[threadIdx.x / 32];
    }
};

// A warp's supply of samples. It starts with a chunk of its own, and takes later ones from the
// queue. A ticket is a chunk's number, drawn from that queue.
template <class Chunks> struct Dealer {
    Chunks chunks;
    int next, left;
    bool is_first, is_last, has_ticket = false;
    int64 ticket = 0;

    template <class... Arguments>
    __device__ __forceinline__ Dealer(const Arguments&... arguments)
        : chunks(arguments...), next(0), left(0), is_first(true), is_last(false) {}

    // A position for each lane that wants one, or -1 if none is left.
    __device__ __forceinline__ int64 deal(const Launch& launch, bool wants) {
        unsigned askers = __ballot_sync(~0u, wants), lane = threadIdx.x % 32;
        int rank = __popc(askers & ((1u << lane) - 1)), needed = __popc(askers);
        int64 position = wants && rank < left ? chunks.position(next + rank) : -1;
        if (needed > left && !is_last) {
            rank -= left;
            needed -= left;
            open_next(launch);
            if (wants && rank >= 0 && rank < left) position = chunks.position(rank);
        }
        needed = min(needed, left);
        next += needed;
        left -= needed;
        return position;
    }

    __device__ __forceinline__ void open_next(const Launch& launch) {
        // If chunks are fewer than warps, the idle warps are spread over all schedulers.
        const unsigned turn = (threadIdx.x / 32 + blockIdx.x) % WARPS;
        int64 chunk = turn * gridDim.x + blockIdx.x;
        if (!is_first) {
            // Some lanes may have left on Ctrl-C, and opening a chunk takes all of them.
            if (__ballot_sync(~0u, true) != ~0u) asm volatile("exit;");
            if (!has_ticket) draw_ticket(launch);
            chunk = warp_count() + __shfl_sync(~0u, ticket, 0);
        }
        next = 0, left = chunks.open(chunk, has_ticket), has_ticket = false;
        is_first = false, is_last = !chunks.has(max(chunk + 1, warp_count()));
    }

    // Whether there is a position for every lane, if need be after a wait for the queue.
    __device__ __forceinline__ bool can_deal_to_all(const Launch& launch, bool may_wait) {
        const bool were_brief = has_ticket;
        if (!left && !Chunks::IS_COSTLY_TO_OPEN && (were_brief || (may_wait && !is_last))) {
            open_next(launch);
            if (were_brief) queue_early(launch);
        }
        return left >= 32;
    }

    __device__ __forceinline__ int64 next_for_all() const {
        return chunks.position(next + threadIdx.x % 32);
    }

    __device__ __forceinline__ int64 deal_to_all() {
        const int64 position = next_for_all();
        next += 32, left -= 32;
        return position;
    }

    // Draws the next ticket ahead of need, or brief samples would spend much of their time waiting.
    __device__ __forceinline__ void queue_early(const Launch& launch) {
        if (!has_ticket && !is_last) draw_ticket(launch), has_ticket = true;
    }

    __device__ __forceinline__ void draw_ticket(const Launch& launch) {
        // Given an address that all lanes share, the compiler would wait for the result at once.
        unsigned lane;
        asm("mov.u32 %0, %%laneid;" : "=r"(lane));
        ticket = threadIdx.x % 32 ? 0 : atomicAdd(word(launch, QUEUE) + lane, 1ull);
    }

    __device__ __forceinline__ bool is_spent() const { return is_last && !left; }

    // The last warp to leave empties the queue, so that a launch needs no memset before it.
    __device__ __forceinline__ void retire(const Launch& launch) {
        if (threadIdx.x % 32 == 0 && atomicAdd(word(launch, RETIRED), 1ull) == warp_count() - 1) {
            *word(launch, QUEUE) = *word(launch, RETIRED) = 0;
        }
    }

    static __device__ __forceinline__ unsigned long long* word(const Launch& launch, int at) {
        return (unsigned long long*)launch.control + at;
    }
};
