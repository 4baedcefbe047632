// Moves stretches of WIDTH elements between memory and shared memory, where each thread has one.
//
// Samples' elements lie far apart, so a warp whose lanes each touch their own uses a few bytes of
// each sector, and a store to part of a sector takes some ten times as long as one to all of it. So
// neighbouring lanes move each stretch together. Whichever lanes are active help, so this works
// anywhere, and best where all are.

// A quad: the most bytes that one instruction moves.
constexpr int QUAD = 16;

// A thread's part of a tile. Parts are PITCH bytes apart, an odd number of quads, to spread the banks.
template <class T, int WIDTH, int PITCH = WIDTH * sizeof(T) + QUAD> struct Part {
    unsigned address;

    // All lanes call this together. The shuffle keeps the address in a register, which the compiler
    // would rather work out again at each access, and slowly.
    static __device__ __forceinline__ Part own(void* tile) {
        const unsigned address = __cvta_generic_to_shared(tile) + threadIdx.x * PITCH;
        return {__shfl_sync(__activemask(), address, threadIdx.x)};
    }

    // The part of the lane so many further on.
    __device__ __forceinline__ Part operator+(int lanes) const { return {address + lanes * PITCH}; }

    __device__ __forceinline__ unsigned address_of(unsigned slot) const {
        return address + slot * (unsigned)sizeof(T) % (unsigned)(WIDTH * sizeof(T));
    }

    __device__ __forceinline__ T& operator[](unsigned slot) const {
        return *(T*)__cvta_shared_to_generic(address_of(slot));
    }
};

// A lane's request to move a stretch, which starts at `first` in memory, and `turn` places into the
// thread's part of the tile. `slots` has a bit for each element to move.
struct __align__(16) Errand { void* first; unsigned slots, turn; };

// Where a lane leaves its errand for the others.
static __device__ __forceinline__ Errand* errands() {
    __shared__ Errand all[BLOCK];
    return all + (threadIdx.x & -32);
}

// The same mask, in a form that the compiler cannot take to be alike in all lanes that run together.
// Two parts of a warp, each with its own mask, can meet where a branch ends. The compiler would then
// test one lane's mask for all, and let a lane through that should have waited for its own part.
static __device__ __forceinline__ unsigned own_mask(unsigned active) {
    return active | 1u << threadIdx.x % 32;
}

static __device__ __forceinline__ void wait_for(unsigned active) {
    if (active == ~0u) __syncwarp();
    else __syncwarp(own_mask(active));
}

// Moves one element or a quad, if it is wanted. A fetch has arrived after `finish_fetching`.
template <bool FETCHES, class T>
static __device__ __forceinline__ void carry(bool is_wanted, unsigned address, T* place) {
    T* const held = (T*)__cvta_shared_to_generic(address);
    __builtin_assume(__isGlobal(place));
    if constexpr (!FETCHES) {
        const T value = *held;  // outside the `if`, which would otherwise become a branch
        if (is_wanted) *place = value;
    } else if (is_wanted) {
#if __CUDA_ARCH__ >= 800
        if constexpr (sizeof(T) == QUAD) {
            asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" :: "r"(address), "l"(place));
            return;
        } else if constexpr (sizeof(T) >= 4) {
            asm volatile("cp.async.ca.shared.global [%0], [%1], %2;"
                :: "r"(address), "l"(place), "n"(sizeof(T)));
            return;
        }
#endif
        *held = *place;
    }
}

static __device__ __forceinline__ void finish_fetching() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// Moves the warp's stretches a quad at a time. All lanes call this together. It returns false,
// having done nothing, unless the stretches consist of aligned quads. A fetch may have a few loose
// elements at its ends, which each lane gets for itself.
template <bool FETCHES, class T, int WIDTH, int PITCH>
static __device__ __forceinline__ bool move_quads(
    Part<T, WIDTH, PITCH> own, T* first, unsigned slots, unsigned turn
) {
    constexpr unsigned SIZE = QUAD / sizeof(T), COUNT = WIDTH / SIZE, ALL = (1u << SIZE) - 1;
    if constexpr (COUNT < 2) {
        return false;
    } else {
        const unsigned skew = (unsigned)((uint64)first / sizeof(T)) % SIZE, lane = threadIdx.x % 32;
        unsigned whole = slots << skew & ~0u >> 32 - WIDTH;
        _Pragma("unroll") for (int by = 1; by < SIZE; by *= 2) whole &= whole >> by;
        whole &= ~0u / ALL;
        unsigned loose = slots & ~(whole * ALL >> skew);
        const bool suits = turn % SIZE == skew && __popc(loose) <= (FETCHES ? min(6, 2 * SIZE - 2) : 0);
        if (!__all_sync(~0u, suits || !slots)) return false;
        Errand* const all = errands();
        all[lane] = {first - skew, whole, (turn - skew) & -SIZE};  // aligned even for an idle lane
        __syncwarp();
        const unsigned slot = lane % COUNT * SIZE;
        _Pragma("unroll") for (int at = 0; at < 32; at += 32 / COUNT) {
            const Errand errand = all[lane / COUNT + at];
            const unsigned held = (own + (lane / COUNT - lane) + at).address_of(errand.turn + slot);
            carry<FETCHES>(errand.slots & 1u << slot, held, (int4*)((T*)errand.first + slot));
        }
        _Pragma("unroll 1") for (; FETCHES && loose; loose &= loose - 1) {
            const unsigned at = __ffs(loose) - 1;
            carry<FETCHES>(true, own.address_of(turn + at), first + at);
        }
        return true;
    }
}

// Moves the warp's stretches an element at a time. `asking` has the lanes that want any moved.
template <bool FETCHES, class T, int WIDTH, int PITCH>
static __device__ __forceinline__ void move_elements(
    unsigned active, unsigned asking, Part<T, WIDTH, PITCH> own, T* first, unsigned slots, unsigned turn
) {
    const unsigned lane = threadIdx.x % 32, leader = lane & -WIDTH, place = lane % WIDTH;
    Errand* const all = errands();
    all[lane] = {first, slots, turn};
    wait_for(active);
    const auto move_one = [&](unsigned owner, unsigned slot) {
        const Errand errand = all[owner];
        const unsigned held = (own + (owner - lane)).address_of(errand.turn + slot);
        carry<FETCHES>(errand.slots & 1u << slot, held, (T*)errand.first + slot);
    };
    const bool is_busy = active == ~0u && __popc(asking) > 4;
    if (is_busy && __any_sync(~0u, slots >> WIDTH - 1)) {
        _Pragma("unroll 8") for (int at = 0; at < WIDTH; ++at) move_one(leader + at, place);
    } else if (is_busy) {
        // Shorter stretches are laid end to end, as they often are in memory.
        const unsigned length = 32 - warp_min(__clz(slots)), inverse = __fdividef(65536, length) + 1;
        _Pragma("unroll 2") for (unsigned at = lane; at < 32 * length; at += 32) {
            const unsigned owner = at * inverse >> 16;
            move_one(owner, at - owner * length);
        }
    } else {
        const unsigned members = ~0u >> 32 - WIDTH, team = active >> leader & members;
        const int size = 1 << 31 - __clz(__popc(team));  // a power of two splits no sector
        const int rank = __popc(team & (1u << place) - 1), start = rank < size ? rank : WIDTH;
        _Pragma("unroll 1") for (unsigned left = asking >> leader & members; left; left &= left - 1) {
            _Pragma("unroll 1") for (int slot = start; slot < WIDTH; slot += size) {
                move_one(leader + __ffs(left) - 1, slot);
            }
        }
    }
}

// Fetches or stores stretches. Each of the `active` lanes names the slots that it wants moved.
template <bool FETCHES, class Own, class T>
static __device__ __noinline__ void move(
    unsigned active, Own own, T* first, unsigned slots, unsigned turn = 0
) {
    const unsigned asking =
        active == ~0u ? __ballot_sync(~0u, slots) : __ballot_sync(own_mask(active), slots) & active;
    if (!asking) return;
    if (active != ~0u || !move_quads<FETCHES>(own, first, slots, turn)) {
        move_elements<FETCHES>(active, asking, own, first, slots, turn);
    }
    if (FETCHES) finish_fetching();
    wait_for(active);
}
