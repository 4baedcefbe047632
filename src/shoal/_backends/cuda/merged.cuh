// Many launches of one kernel as one. A block finds its launch, and takes a tile of its samples.

struct Merged {
    long long first_block[MOST_MERGED];
    Launch launches[MOST_MERGED];
};

static __device__ __forceinline__ int owner_of_block(const Merged& merged) {
    int owner = 0;
    for (int by = MOST_MERGED / 2; by; by /= 2) {
        if (merged.first_block[owner + by] <= blockIdx.x) owner += by;
    }
    return owner;
}

#define FIND_SHARE                                                                      \
    const int owner = owner_of_block(merged);                                           \
    const Launch launch = merged.launches[owner];                                       \
    const long long first = (blockIdx.x - merged.first_block[owner]) * MERGED_TILE;     \
    const long long end = min(first + MERGED_TILE, launch.count), step = blockDim.x;    \
    long long at = first + threadIdx.x;
