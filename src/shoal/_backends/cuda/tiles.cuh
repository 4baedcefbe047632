// Moves stretches of WIDTH elements between memory and shared memory, where each thread has one.
//
// Samples' elements lie far apart, so a warp whose lanes each touch their own uses a few bytes of
// each sector, and a store to part of a sector takes some ten times as long as one to all of it. So
// a team of WIDTH neighbouring lanes moves its members' stretches, one whole stretch at a time.
// Whichever lanes are active help, so this works anywhere, and best where all are.

// The stretch starts at `first` in memory, and `turn` places into the thread's part of the tile.
struct __align__(16) Errand { void* first; unsigned slots, turn; };

template <class T> static __device__ __forceinline__ void start_fetching(T* held, const T* place) {
#if __CUDA_ARCH__ >= 800
    if constexpr (sizeof(T) >= 4) {
        const unsigned address = __cvta_generic_to_shared(held);
        asm volatile("cp.async.ca.shared.global [%0], [%1], %2;"
            :: "r"(address), "l"(place), "n"(sizeof(T)) : "memory");
        return;
    }
#endif
    *held = *place;
}

static __device__ __forceinline__ void finish_fetching() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

static __device__ __forceinline__ Errand* errands() {
    __shared__ Errand all[BLOCK];
    return all;
}

// Threads' parts of a tile are PITCH elements apart. An odd number keeps them in different banks.
template <int WIDTH, int PITCH = WIDTH + 1, class T>
static __device__ __forceinline__ T& slot_in(T* tile, unsigned slot, unsigned thread = threadIdx.x) {
    return tile[thread * PITCH + slot % WIDTH];
}

// 16 bytes of a stretch, the most that one instruction stores.
template <class T, int WIDTH> struct __align__(16) Quad {
    static constexpr int SIZE = 16 / sizeof(T), COUNT = WIDTH / SIZE;
    T elements[SIZE];

    // Whether the slots come in whole quads.
    static __device__ __forceinline__ bool covers(const T* first, unsigned slots) {
        constexpr unsigned ALL = (1u << SIZE) - 1, LOWEST = ~0u / ALL;
        return COUNT && (!slots || ((uint64)first % 16 == 0 && (slots & LOWEST) * ALL == slots));
    }

    // One of all the warp's quads, if it is wanted.
    template <int PITCH> static __device__ __forceinline__ void store(T* tile, unsigned number) {
        const unsigned owner = (threadIdx.x & -32) + number * SIZE / WIDTH, slot = number * SIZE % WIDTH;
        const Errand errand = errands()[owner];
        if (!(errand.slots & 1u << slot)) return;
        Quad quad;
        _Pragma("unroll") for (int at = 0; at < SIZE; ++at) {
            quad.elements[at] = slot_in<WIDTH, PITCH>(tile, errand.turn + slot + at, owner);
        }
        __stwb((int4*)((T*)errand.first + slot), *(int4*)&quad);
    }
};

// Each of the `active` lanes names the slots that it wants moved, if any.
template <bool FETCHES, int WIDTH, int PITCH = WIDTH + 1, class T>
static __device__ __noinline__ void move(
    unsigned active, T* tile, T* first, unsigned slots, unsigned turn = 0
) {
    __builtin_assume(__isShared(tile));
    const unsigned asking = __ballot_sync(active, slots);
    if (!asking) return;
    errands()[threadIdx.x] = {first, slots, turn};
    __syncwarp(active);
    const unsigned leader = threadIdx.x & -WIDTH, place = threadIdx.x % WIDTH;
    const auto move_one = [&](unsigned owner, unsigned slot) {
        const Errand errand = errands()[owner];
        T* const held = &slot_in<WIDTH, PITCH>(tile, errand.turn + slot, owner);
        T* const element = (T*)errand.first + slot;
        __builtin_assume(__isGlobal(element));
        if (!(errand.slots & 1u << slot)) return;
        if (FETCHES) start_fetching(held, element);
        else *element = *held;
    };
    const bool is_busy = active == ~0u && __popc(asking) > 4;
    if (!FETCHES && is_busy && __all_sync(~0u, Quad<T, WIDTH>::covers(first, slots))) {
        _Pragma("unroll") for (int at = 0; at < Quad<T, WIDTH>::COUNT; ++at) {
            Quad<T, WIDTH>::template store<PITCH>(tile, 32 * at + threadIdx.x % 32);
        }
    } else if (is_busy && __any_sync(~0u, slots >> WIDTH - 1)) {
        _Pragma("unroll") for (int at = 0; at < WIDTH; ++at) move_one(leader + at, place);
    } else if (is_busy) {
        // Shorter stretches are laid end to end, as they often are in memory.
        const unsigned length = 32 - warp_min(__clz(slots)), inverse = __fdividef(65536, length) + 1;
        _Pragma("unroll 2") for (unsigned at = threadIdx.x % 32; at < 32 * length; at += 32) {
            const unsigned lane = at * inverse >> 16;
            move_one((threadIdx.x & -32) + lane, at - lane * length);
        }
    } else {
        const unsigned all = ~0u >> 32 - WIDTH, team = active >> leader % 32 & all;
        const int size = 1 << 31 - __clz(__popc(team));  // a power of two splits no sector
        const int rank = __popc(team & (1u << place) - 1), start = rank < size ? rank : WIDTH;
        _Pragma("unroll 1") for (unsigned left = asking >> leader % 32 & all; left; left &= left - 1) {
            _Pragma("unroll 1") for (int slot = start; slot < WIDTH; slot += size) {
                move_one(leader + __ffs(left) - 1, slot);
            }
        }
    }
    if (FETCHES) finish_fetching();
    __syncwarp(active);
}
