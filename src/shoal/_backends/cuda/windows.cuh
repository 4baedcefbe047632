// A thread's window on its row: a ring in shared memory that slides along with the accesses.

enum class Use { READ, WRITE, UPDATE };

// Where an access is, its row, and how far the other accesses of its pass reach.
struct Place { int64 offset, start, length; int behind, ahead; };

// No two windows on a row that is written hold the same element: `rivals` give up what one takes.
template <class T, int WIDTH, Use USE> struct Window {
    static constexpr int SECTOR = 32 / sizeof(T);
    static constexpr int UNIT = USE == Use::READ || WIDTH < 4 * SECTOR ? SECTOR : 2 * SECTOR;
    T *const array, *const tile;
    int64 first = 0;
    unsigned size = 0, written = 0;  // a bit for each element, from `first` on
    int latest = 0;                  // the place of the last store, from `first`
    bool descends = false;

    __device__ __forceinline__ Window(T* array, T* tile) : array(array), tile(tile) {}

    template <class... Rivals>
    __device__ __forceinline__ T load(bool ok, Place place, Rivals&... rivals) {
        if (!reach(ok, place, rivals...)) return ok ? array[place.offset] : 0;
        return ok ? slot_in<WIDTH>(tile, place.offset) : 0;
    }

    template <class... Rivals>
    __device__ __forceinline__ void store(bool ok, Place place, T value, Rivals&... rivals) {
        const bool is_held = reach(ok, place, rivals...);
        if (!ok) return;
        if (!is_held) return (void)(array[place.offset] = value);
        slot_in<WIDTH>(tile, place.offset) = value;
        latest = place.offset - first, written |= 1u << latest;
    }

    // Before some elements are reached in another way.
    __device__ __forceinline__ void give_up(bool does, int64 offset, unsigned count = 1) {
        does = does && size && (uint64)(offset + count - 1 - first) < size + count - 1;
        const unsigned active = __activemask();
        if (__any_sync(active, does)) close(active, does);
    }

    __device__ __forceinline__ void close(unsigned active, bool does) {
        move<false, WIDTH>(active, tile, array + first, does ? written : 0, first);
        if (does) size = written = 0;
    }

    // When one lane runs out of its window, all slide theirs, so that they stay in step.
    // The row's length must be the same in all lanes, idle ones too.
    // Returns false for a row so short that neighbours share its sectors, and the cache will do.
    template <class... Rivals>
    __device__ __forceinline__ bool reach(bool ok, Place place, Rivals&... rivals) {
        const bool misses = ok && (uint64)(place.offset - first) >= size;
        const unsigned active = __activemask();
        if (__builtin_expect(!__any_sync(active, misses), 1)) return true;
        if (place.length <= (USE == Use::READ ? 2 * SECTOR : SECTOR / 2)) return false;
        if (misses) descends = (uint64)(first - place.offset - 1) < WIDTH;
        const bool goes_along = USE == Use::WRITE && !ok && written && place.length > WIDTH;
        if (goes_along) place.offset = first + latest + (descends ? -1 : 1);
        slide(active, ok || goes_along, place, rivals...);
        return true;
    }

    template <class... Rivals>
    __device__ __forceinline__ void slide(unsigned active, bool does, Place place, Rivals&... rivals) {
        int64 start = place.length <= WIDTH ? place.start : start_for(place), end = start + WIDTH;
        if (USE != Use::WRITE) {
            start = max(start, place.start), end = min(end, place.start + place.length);
        }
        const unsigned count = end - start;
        (rivals.give_up(does, start, count), ...);
        const int by = max(-32ll, min(32ll, start - first));
        const unsigned kept = shifted(lowest(count), by), known = shifted(lowest(size), -by);
        if (USE != Use::READ) {
            move<false, WIDTH>(active, tile, array + first, does ? written & ~kept : 0, first);
        }
        if (does) first = start, size = count, written = shifted(written & kept, -by), latest -= by;
        if (USE != Use::WRITE) {
            move<true, WIDTH>(active, tile, array + first, does ? lowest(count) & ~known : 0, first);
        }
    }

    // Windows keep to the sectors of memory, and lie ahead of the access.
    __device__ __forceinline__ int64 start_for(Place place) const {
        const unsigned element = (uint64)array / sizeof(T) + place.offset;
        const int above = place.ahead + UNIT - (element + place.ahead) % UNIT;
        const int below = place.behind + (element - place.behind) % UNIT;
        return place.offset - max(0, min(WIDTH - 1, descends ? WIDTH - above : below));
    }

    static __device__ __forceinline__ unsigned lowest(unsigned count) {
        return __funnelshift_lc(~0u, 0, count);
    }

    static __device__ __forceinline__ unsigned shifted(unsigned bits, int by) {
        return by < 0 ? __funnelshift_rc(bits, 0, -by) : __funnelshift_lc(0, bits, by);
    }
};
