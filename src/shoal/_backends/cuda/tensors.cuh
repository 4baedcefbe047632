// Tensor operations whose threads cooperate. A team of `TEAM` threads takes a row.

#define INLINE static __device__ __forceinline__
#define UNROLLED _Pragma("unroll")
typedef long long int64;

struct Half {
    unsigned short bits;
    Half() = default;
    __device__ explicit Half(float x) : bits(to_float16(x)) {}
    __device__ operator float() const { return from_float16(bits); }
};

// A bfloat16.
struct Brain {
    unsigned short bits;
    Brain() = default;
    __device__ explicit Brain(float x) : bits(to_bfloat16(x)) {}
    __device__ operator float() const { return from_bfloat16(bits); }
};

// Neighbouring elements, which move in accesses of 16 bytes.
constexpr int PACK = 8;
template <class T> struct alignas(16) Pack { T at[PACK]; };

template <class T> INLINE Pack<T> load_pack(const T* from, int64 pack) {
    uint4 words[sizeof(Pack<T>) / 16];
    UNROLLED for (int k = 0; k < sizeof words / 16; ++k) {
        words[k] = ((const uint4*)from)[pack * (sizeof words / 16) + k];
    }
    return *(const Pack<T>*)words;
}

template <class T> INLINE void store_pack(T* to, int64 pack, const Pack<T>& value) {
    UNROLLED for (int k = 0; k < sizeof value / 16; ++k) {
        ((uint4*)to)[pack * (sizeof value / 16) + k] = ((const uint4*)&value)[k];
    }
}

INLINE int64 packs_in(int64 length, const void* a, const void* b, const void* c = nullptr) {
    return ((size_t)a | (size_t)b | (size_t)c) % 16 ? 0 : length / PACK;
}

template <class Real> INLINE Real team_sum(Real x) {
    UNROLLED for (int by = 16; by; by /= 2) x += __shfl_xor_sync(~0u, x, by);
    if (TEAM == 32) return x;
    __shared__ Real warp_sums[BLOCK / 32];
    if (threadIdx.x % 32 == 0) warp_sums[threadIdx.x / 32] = x;
    __syncthreads();
    x = 0;
    UNROLLED for (Real each : warp_sums) x += each;
    return x;
}

template <class A, class B, class Out, class L> INLINE void gemv(const L& p) {
    const int64 row = (int64)blockIdx.x * (BLOCK / TEAM) + threadIdx.x / TEAM;
    if (row >= p.count) return;
    const A* w = (const A*)p.a + row * p.a_row;
    const B* x = (const B*)p.b;
    const int64 packs = p.a_column == 1 ? packs_in(p.length, w, x) : 0;
    B sums[2] = {};
    _Pragma("unroll 6") for (int64 at = threadIdx.x % TEAM; at < packs; at += TEAM) {
        const Pack<A> weights = load_pack(w, at);
        const Pack<B> values = load_pack(x, at);
        UNROLLED for (int k = 0; k < PACK; ++k) {
            sums[k % 2] = fma(B(weights.at[k]), values.at[k], sums[k % 2]);
        }
    }
    _Pragma("unroll 4") for (int64 at = packs * PACK + threadIdx.x % TEAM; at < p.length; at += TEAM) {
        sums[0] = fma(B(w[at * p.a_column]), x[at], sums[0]);
    }
    const B total = team_sum(sums[0] + sums[1]);
    if (threadIdx.x % TEAM == 0) ((Out*)p.out)[row] = Out(total);
}

template <class A, class B, class Out, class L> INLINE void rmsnorm(const L& p) {
    typedef decltype(A() * B() * 1.0f) Real;
    const int64 row = (int64)blockIdx.x * (BLOCK / TEAM) + threadIdx.x / TEAM;
    if (row >= p.count) return;
    const A* x = (const A*)p.a + row * p.a_row;
    const B* weight = (const B*)p.b;
    Out* y = (Out*)p.out + row * p.out_row;
    const int64 packs = packs_in(p.length, x, weight, y), member = threadIdx.x % TEAM;
    Real sum = 0;
    _Pragma("unroll 4") for (int64 at = member; at < packs; at += TEAM) {
        const Pack<A> values = load_pack(x, at);
        UNROLLED for (Real value : values.at) sum = fma(value, value, sum);
    }
    for (int64 at = packs * PACK + member; at < p.length; at += TEAM) sum += Real(x[at]) * Real(x[at]);
    const Real factor = 1 / sqrt(team_sum(sum) / Real(p.length) + Real(p.eps));
    _Pragma("unroll 2") for (int64 at = member; at < packs; at += TEAM) {
        const Pack<A> values = load_pack(x, at);
        const Pack<B> weights = p.has_weight ? load_pack(weight, at) : Pack<B>();
        Pack<Out> results;
        UNROLLED for (int k = 0; k < PACK; ++k) {
            results.at[k] = Out(Real(values.at[k]) * factor * (p.has_weight ? Real(weights.at[k]) : 1));
        }
        store_pack(y, at, results);
    }
    for (int64 at = packs * PACK + member; at < p.length; at += TEAM) {
        y[at] = Out(Real(x[at]) * factor * (p.has_weight ? Real(weight[at]) : 1));
    }
}

// A product without cuBLAS. A block makes a tile of the contiguous result, and a thread 4 by 4
// elements of the tile.
// The launch's count is the number of blocks, and its total the number of rows.
template <class A, class B, class Real, class L> INLINE void matmul(const L& p) {
    constexpr int DEPTH = 16, SIDE = 16, OWN = TILE / SIDE;
    __shared__ Real left[DEPTH][TILE + 1], right[DEPTH][TILE + 1];
    const int64 across = (p.columns + TILE - 1) / TILE, down = (p.total + TILE - 1) / TILE;
    if (!down || blockIdx.x / (across * down) >= p.batch) return;
    const int64 batch = blockIdx.x / (across * down);
    const int64 top = blockIdx.x / across % down * TILE, side = blockIdx.x % across * TILE;
    const A* a = (const A*)p.a + batch * p.a_batch;
    const B* b = (const B*)p.b + batch * p.b_batch;
    const int x = threadIdx.x % SIDE, y = threadIdx.x / SIDE;
    Real sums[OWN][OWN] = {};
    for (int64 first = 0; first < p.inner; first += DEPTH) {
        UNROLLED for (int k = 0; k < TILE; k += SIDE) {
            const int64 row = top + y + k, column = side + x + k;
            const bool has_a = row < p.total && first + x < p.inner;
            const bool has_b = column < p.columns && first + y < p.inner;
            left[x][y + k] = has_a ? Real(a[row * p.a_row + (first + x) * p.a_column]) : 0;
            right[y][x + k] = has_b ? Real(b[(first + y) * p.b_row + column * p.b_column]) : 0;
        }
        __syncthreads();
        UNROLLED for (int k = 0; k < DEPTH; ++k) {
            UNROLLED for (int i = 0; i < OWN * OWN; ++i) {
                Real& sum = sums[i / OWN][i % OWN];
                sum = fma(left[k][y + i / OWN * SIDE], right[k][x + i % OWN * SIDE], sum);
            }
        }
        __syncthreads();
    }
    UNROLLED for (int i = 0; i < OWN * OWN; ++i) {
        const int64 row = top + y + i / OWN * SIDE, column = side + x + i % OWN * SIDE;
        if (row < p.total && column < p.columns) {
            ((Real*)p.out)[(batch * p.total + row) * p.columns + column] = sums[i / OWN][i % OWN];
        }
    }
}
