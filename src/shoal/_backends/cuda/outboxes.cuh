// A thread's outbox for a row that it only writes, in a loop where lanes are out of step.
//
// It buffers one aligned stretch of memory, and writes that out when its lane moves on. Windows
// (windows.cuh) would all slide at the pace of the fastest lane.

// No two outboxes on a row hold the same stretch: the others, its `rivals`, give up what one takes.
template <class T, int WIDTH> struct Outbox {
    static constexpr unsigned BYTES = WIDTH * sizeof(T), FEW_LANES = 8;
    using Ring = Part<T, WIDTH>;
    T* const array;
    const Ring ring;
    uint64 stretch = 0;    // the address of the stretch that it holds
    unsigned written = 0;  // a bit for each of its elements

    __device__ __forceinline__ Outbox(T* array, void* tile) : array(array), ring(Ring::own(tile)) {}

    template <class... Rivals>
    __device__ __forceinline__ void store(bool ok, int64 offset, T value, Rivals&... rivals) {
        const uint64 wanted = stretch_of(offset);
        const bool misses = ok && wanted != stretch;
        if (__any_sync(__activemask(), misses)) {
            const unsigned active = __activemask(), missing = __ballot_sync(active, misses);
            if constexpr (sizeof...(rivals)) {
                if (__any_sync(active, misses & ((rivals.stretch == wanted) | ...))) {
                    (rivals.give_up(misses, offset), ...);
                }
            }
            if (active == ~0u && __popc(missing) <= FEW_LANES) send(missing);
            else close(active, misses);
            if (misses) stretch = wanted, written = 0;
        }
        const unsigned slot = (unsigned)(uint64)(array + offset) / sizeof(T) % WIDTH;
        if (ok) ring[slot] = value;
        written |= (unsigned)ok << slot;
    }

    // Writes out the stretch if it holds an element that is about to be reached in another way.
    __device__ __forceinline__ void give_up(bool does, int64 offset) {
        does = does && stretch_of(offset) == stretch;
        const unsigned active = __activemask();
        if (__any_sync(active, does)) close(active, does);
    }

    __device__ __forceinline__ void close(unsigned active, bool does) {
        move<false>(active, ring, (T*)stretch, does ? written : 0);
        if (does) stretch = written = 0;
    }

    // Writes out the stretches of the few lanes in `asking`, for which `move` would take too long
    // to set up. All lanes call this together.
    __device__ __forceinline__ void send(unsigned asking) {
        const unsigned place = threadIdx.x % WIDTH;
        unsigned left = asking >> (threadIdx.x % 32 - place) & ~0u >> 32 - WIDTH;
        __syncwarp();
        _Pragma("unroll 1") do {
            const unsigned member = 31 - __clz(left | 1);
            const unsigned slots = __shfl_sync(~0u, written, member, WIDTH);
            T* const first = (T*)__shfl_sync(~0u, stretch, member, WIDTH);
            const unsigned held = (ring + (member - place)).address_of(place);
            carry<false>(left && slots >> place & 1, held, first + place);
            left &= ~(1u << member);
        } while (WIDTH == 32 ? left : __any_sync(~0u, left));
        __syncwarp();
    }

    __device__ __forceinline__ uint64 stretch_of(int64 offset) const {
        return (uint64)(array + offset) & ~(uint64)(BYTES - 1);
    }
};
