// A block's private sums for an accumulator. All its threads make and merge them together.

// Sums start at -0.0, which changes nothing that it is added to.
template <class S> static __device__ __forceinline__ S nothing() { return (S)-0.0; }
static __device__ __forceinline__ bool is_nothing(uint64 sum) { return !sum; }
static __device__ __forceinline__ bool is_nothing(unsigned sum) { return !sum; }
static __device__ __forceinline__ bool is_nothing(double sum) {
    return (uint64)__double_as_longlong(sum) == 1ull << 63;
}

// Adds to `place` the sums that the block's threads kept in registers. Any thread may have left on
// Ctrl-C.
template <class T, class S> static __device__ __noinline__ void merge_sum(T* place, S sum) {
    __shared__ S of_warps[BLOCK / 32];
    for (S& each : of_warps) each = nothing<S>();
    __syncthreads();
    if (__ballot_sync(~0u, true) == ~0u) {
        for (int by = 16; by; by /= 2) sum += __shfl_xor_sync(~0u, sum, by);
        if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = sum;
    }
    __syncthreads();
    sum = nothing<S>();
    for (S each : of_warps) sum += each;
    if (threadIdx.x == 0 && !is_nothing(sum)) atomicAdd(place, (T)sum);
    __syncthreads();
}

// Sums of type S in shared memory, for an array of T.
//
// If the array fits the cells, each element has as many cells as there is room for, so that threads
// seldom contend. If not, half the cells go to the elements that are added to first, which tend to
// be the busiest, and the other half say which element owns each. With COUNTS, amounts are small
// and whole, and a cell has 32 bits, the only width that shared memory adds without a loop.
template <class T, class S, int CELLS, bool COUNTS> struct Bins {
    static constexpr int CLAIMED = CELLS / 2;
    T* const array;
    S* const cells;
    const int64 lowest, length;
    int copy_bits = 0;

    __device__ __forceinline__ Bins(T* array, S* cells, int64 lowest, int64 length)
        : array(array), cells(cells), lowest(lowest), length(length) {
        if (fits()) copy_bits = min(31 - __clz(CELLS / max(1, (int)length)), sizeof(S) == 4 ? 5 : 7);
        const int sums = fits() ? (int)length << copy_bits : CLAIMED;
        _Pragma("unroll 1") for (int at = threadIdx.x; at < (fits() ? sums : CELLS); at += BLOCK) {
            cells[at] = at < sums ? nothing<S>() : 0;
        }
        __syncthreads();
    }

    __device__ __forceinline__ bool fits() const { return length <= CELLS; }
    __device__ __forceinline__ unsigned* owners() const { return (unsigned*)(cells + CLAIMED); }

    __device__ __forceinline__ void add(int64 offset, S amount) const {
        const unsigned element = offset - lowest;
        unsigned cell = element << copy_bits | threadIdx.x & (1 << copy_bits) - 1;
        if (!fits()) {
            cell = __umulhi(element * 0x9e3779b1u, CLAIMED);
            unsigned owner = *(volatile unsigned*)&owners()[cell];
            if (!owner && length >> 32 == 0) owner = atomicCAS(&owners()[cell], 0, element + 1);
            if (length >> 32 || (owner && owner != element + 1)) {
                atomicAdd(array + offset, (T)amount);
                return;
            }
        }
        const S before = atomicAdd(&cells[cell], amount);
        if (COUNTS && before + amount < before) atomicAdd(array + offset, (T)(1ull << 32));
    }

    __device__ __forceinline__ void merge() const {
        __syncthreads();
        const int copies = 1 << copy_bits;
        _Pragma("unroll 1") for (int at = threadIdx.x; at < (fits() ? length : CLAIMED); at += BLOCK) {
            auto sum = nothing<decltype(S() + 0ull)>();
            _Pragma("unroll 1") for (int copy = 0; copy < copies; ++copy) {
                sum += cells[at * copies + (at + copy & copies - 1)];  // each in a bank of its own
            }
            if (!is_nothing(sum)) atomicAdd(array + lowest + (fits() ? at : owners()[at] - 1), (T)sum);
        }
    }
};
