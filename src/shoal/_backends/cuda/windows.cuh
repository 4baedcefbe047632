// A thread's window on its row: a stretch of WIDTH elements in shared memory.
//
// Rows lie far apart, so a warp whose lanes each touch their own uses a few bytes of each line. A
// window is moved to and from memory by a team of WIDTH neighbouring lanes, a whole line at a time.
// Whichever lanes happen to be active help, so it works anywhere, and best where all are.

struct __align__(16) Errand { void* first; unsigned slots; };

template <class T> static __device__ __forceinline__ void start_fetching(T* held, const T* place) {
#if __CUDA_ARCH__ >= 800
    if constexpr (sizeof(T) >= 4) {
        asm volatile("cp.async.ca.shared.global [%0], [%1], %2;"
            :: "r"((unsigned)__cvta_generic_to_shared(held)), "l"(place), "n"(sizeof(T)) : "memory");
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

// Moves the slots that each of the active lanes names, between `first` and its part of the tile.
template <class T, int WIDTH, bool FETCHES>
static __device__ __noinline__ void move(unsigned active, T* tile, T* first, unsigned slots) {
    __builtin_assume(__isShared(tile));
    const unsigned asking = __ballot_sync(active, slots);
    if (!asking) return;
    errands()[threadIdx.x] = {first, slots};
    __syncwarp(active);
    const unsigned leader = threadIdx.x & -WIDTH, place = threadIdx.x % WIDTH;
    const auto move_one = [&](unsigned owner, unsigned slot) {
        const Errand errand = errands()[leader + owner];
        T *held = tile + (leader + owner) * (WIDTH + 1) + slot, *element = (T*)errand.first + slot;
        __builtin_assume(__isGlobal(element));
        if (errand.slots >> slot & 1) FETCHES ? start_fetching(held, element) : (void)(*element = *held);
    };
    if (asking == ~0u) {
        _Pragma("unroll") for (int owner = 0; owner < WIDTH; ++owner) move_one(owner, place);
    } else {
        const unsigned all = ~0u >> 32 - WIDTH, team = active >> leader % 32 & all;
        const int rank = __popc(team & (1u << place) - 1), size = 1 << 31 - __clz(__popc(team));
        _Pragma("unroll 1") for (unsigned left = asking >> leader % 32 & all; left; left &= left - 1) {
            _Pragma("unroll 1") for (int slot = rank < size ? rank : WIDTH; slot < WIDTH; slot += size) {
                move_one(__ffs(left) - 1, slot);
            }
        }
    }
    if (FETCHES) finish_fetching();
    __syncwarp(active);
}

enum class Use { READ, WRITE, UPDATE };

// Where an access is, and how far the others of its pass reach.
struct Place { int64 offset, start, length; int behind, ahead; };

// No two windows on a row that is written hold the same element: they start at the same multiples
// of WIDTH, and `others` give a stretch up before one takes it.
template <class T, int WIDTH, Use USE> struct Window {
    T *const array, *const tile;
    int64 first = 0;
    unsigned size = 0, written = 0;

    __device__ __forceinline__ Window(T* array, T* tile) : array(array), tile(tile) {}

    template <class... Others>
    __device__ __forceinline__ T load(bool ok, Place place, Others&... others) {
        reach(ok, place, others...);
        return ok ? slot(place.offset) : 0;
    }

    template <class... Others>
    __device__ __forceinline__ void store(bool ok, Place place, T value, Others&... others) {
        reach(ok, place, others...);
        if (ok) slot(place.offset) = value, written |= 1u << (int)(place.offset - first);
    }

    // Before an access that goes straight to memory.
    __device__ __forceinline__ void give_up(bool ok, int64 offset) {
        const unsigned active = __activemask();
        if (__any_sync(active, ok && holds(offset))) close(active, ok && holds(offset));
    }

    __device__ __forceinline__ void close(unsigned active, bool does) {
        if (USE != Use::READ) move<T, WIDTH, false>(active, tile, array + first, does ? written : 0);
        if (does) size = written = 0;
    }

    __device__ __forceinline__ bool holds(int64 offset) const { return (uint64)(offset - first) < size; }

    __device__ __forceinline__ T& slot(int64 offset) const {
        return tile[threadIdx.x * (WIDTH + 1) + (int)(offset - first)];
    }

    template <class... Others>
    __device__ __forceinline__ void reach(bool ok, Place place, Others&... others) {
        const bool misses = ok && !holds(place.offset);
        const unsigned active = __activemask();
        if (__builtin_expect(!__any_sync(active, misses), 1)) return;
        (others.give_up(misses, place.offset), ...);
        close(active, misses);
        if (misses) {
            first = start_for(place);
            size = USE == Use::WRITE ? WIDTH : min((int64)WIDTH, place.start + place.length - first);
        }
        if (USE == Use::WRITE) return;
        move<T, WIDTH, true>(active, tile, array + first, misses ? ~0u >> 32 - size : 0);
    }

    // A write of part of a sector is slow, so writes keep to the lines of memory. A fetch makes its
    // warp wait, so fetches keep to the row, where neighbours come to a window's end together.
    __device__ __forceinline__ int64 start_for(Place place) const {
        const int64 offset = place.offset;
        if (USE == Use::WRITE) return offset - (uint64)(array + offset) / sizeof(T) % WIDTH;
        if (USE == Use::UPDATE) return offset - (uint64)(offset - place.start) % WIDTH;
        const int behind = min(place.behind, WIDTH - 1), ahead = min(place.ahead, WIDTH - 1);
        const int64 start = (uint64)(first - offset - 1) < WIDTH ? offset + ahead + 1 - WIDTH : offset - behind;
        return max(place.start, min(start, place.start + place.length - WIDTH));
    }
};
