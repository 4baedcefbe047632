// A thread's window on its row: a ring in shared memory that slides along with the accesses.

enum class Use { READ, WRITE, UPDATE };

// Where an access is, its row, and how far the other accesses of its pass reach.
struct Place { int64 offset, start, length; int behind, ahead; };

// What a window holds. `written` has a bit for each element, from `first` on.
struct Span { int64 first; unsigned size, written, descends; };

// No two windows on a row that is written hold the same element: the others, its `rivals`, give up
// what one takes.
template <class T, int WIDTH, Use USE> struct Window {
    static constexpr int SECTOR = 32 / sizeof(T);
    static constexpr int UNIT = USE == Use::WRITE && WIDTH >= 4 * SECTOR ? 2 * SECTOR : SECTOR;
    using Ring = Part<T, WIDTH>;
    T* const array;
    const Ring ring;
    Span span = {};

    __device__ __forceinline__ Window(T* array, void* tile) : array(array), ring(Ring::own(tile)) {}

    template <class... Rivals>
    __device__ __forceinline__ T load(bool ok, Place place, Rivals&... rivals) {
        if (!reach(ok, place, rivals...)) return ok ? array[place.offset] : 0;
        return ok ? ring[turn(array, place.offset)] : 0;
    }

    template <class... Rivals>
    __device__ __forceinline__ void store(bool ok, Place place, T value, Rivals&... rivals) {
        const bool is_held = reach(ok, place, rivals...);
        if (!ok) return;
        if (!is_held) return (void)(array[place.offset] = value);
        ring[turn(array, place.offset)] = value;
        span.written |= 1u << (unsigned)(place.offset - span.first);
    }

    // Closes the window if it holds any elements that are about to be reached in another way.
    __device__ __forceinline__ void give_up(bool does, int64 offset, unsigned count = 1) {
        does = does && span.size && (uint64)(offset + count - 1 - span.first) < span.size + count - 1;
        const unsigned active = __activemask();
        if (__any_sync(active, does)) close(active, does);
    }

    __device__ __forceinline__ void close(unsigned active, bool does) {
        move<false>(active, ring, array + span.first, does ? span.written : 0, turn(array, span.first));
        if (does) span.size = span.written = 0;
    }

    // When one lane runs out of its window, all slide theirs, so that they stay in step.
    // The row's length must be the same in all lanes, idle ones too.
    // Returns false for a row so short that neighbours share its sectors, and the cache will do.
    template <class... Rivals>
    __device__ __forceinline__ bool reach(bool ok, Place place, Rivals&... rivals) {
        const bool misses = ok && (uint64)(place.offset - span.first) >= span.size;
        if (__builtin_expect(!__any_sync(__activemask(), misses), 1)) return true;
        if (place.length <= (USE == Use::READ ? 2 * SECTOR : SECTOR / 2)) return false;
        if constexpr (sizeof...(rivals)) {
            const Span taken = following(span, array, ok, place);
            const bool moves = taken.first != span.first || taken.size != span.size;
            (rivals.give_up(moves, taken.first, taken.size), ...);
        }
        span = slid(span, __activemask(), array, ring, ok, place);
        if (USE == Use::READ) span.written = 0;
        return true;
    }

    // Not inlined, since a copy at each access would crowd the loop out of the instruction cache.
    static __device__ __noinline__ Span slid(
        Span old, unsigned active, T* array, Ring ring, bool ok, Place place
    ) {
        Span span = following(old, array, ok, place);
        const int by = max(-32ll, min(32ll, span.first - old.first));
        if (USE != Use::READ) {
            const unsigned kept = shifted(lowest(span.size), by);
            move<false>(active, ring, array + old.first, old.written & ~kept, turn(array, old.first));
            span.written = shifted(old.written & kept, -by);
        }
        if (USE != Use::WRITE) {
            const unsigned lacking = lowest(span.size) & ~shifted(lowest(old.size), -by);
            move<true>(active, ring, array + span.first, lacking, turn(array, span.first));
        }
        return span;
    }

    // Where the window lies after a slide: ahead of the access, and keeping to the sectors.
    static __device__ __forceinline__ Span following(Span old, T* array, bool ok, Place place) {
        if (!ok) return old;
        const bool misses = (uint64)(place.offset - old.first) >= old.size;
        const bool descends = misses ? (uint64)(old.first - place.offset - 1) < WIDTH : old.descends;
        const unsigned element = turn(array, place.offset);
        const int above = place.ahead + UNIT - (element + place.ahead) % UNIT;
        const int below = place.behind + (element - place.behind) % UNIT;
        const int back = max(0, min(WIDTH - 1, descends ? WIDTH - above : below));
        int64 start = place.length <= WIDTH ? place.start : place.offset - back, end = start + WIDTH;
        if (USE != Use::WRITE) {
            start = max(start, place.start), end = min(end, place.start + place.length);
        }
        return {start, (unsigned)(end - start), 0, descends};
    }

    // An element's place in the ring follows its address, so that aligned quads stay aligned.
    static __device__ __forceinline__ unsigned turn(const T* array, int64 offset) {
        return (unsigned)((uint64)array / sizeof(T)) + (unsigned)offset;
    }

    static __device__ __forceinline__ unsigned lowest(unsigned count) {
        return __funnelshift_lc(~0u, 0, count);
    }

    static __device__ __forceinline__ unsigned shifted(unsigned bits, int by) {
        return by < 0 ? __funnelshift_rc(bits, 0, -by) : __funnelshift_lc(0, bits, by);
    }
};
