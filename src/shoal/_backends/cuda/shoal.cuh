// What hand-written code gets from `#include <shoal.cuh>`.
#pragma once

namespace shoal {

// The means to report failures. Declare a parameter of this type, and leave it out of the call:
// shoal supplies it.
class Failures {
  public:
    // Makes the launch raise SampleError, which names the lowest index and its line.
    __device__ void report(long long index, unsigned line = __builtin_LINE()) const {
        unsigned long long failure = (unsigned long long)index << 16 | min(line, 0xffffu);
        atomicAdd(&words[0], 1ull);
        atomicMax(&words[1], ~failure & 0x7fffffffffffffffull);
    }

    // Whether Ctrl-C has been pressed. A long loop should ask now and then, and leave.
    __device__ bool is_cancelled() const { return ((volatile unsigned long long*)words)[2]; }

  private:
    unsigned long long* words;
};

// The launch's `n=`, which follows a graph's resize. Like `Failures`, it is supplied by shoal.
class Count {
  public:
    __device__ operator long long() const { return n; }

  private:
    long long n;
};

__device__ inline unsigned thread_in_block() {
    return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}

// The thread's place along x in the whole grid, which is its sample in a launch with `n=`.
__device__ inline long long index() { return (long long)blockIdx.x * blockDim.x + threadIdx.x; }

__device__ inline unsigned lane() { return thread_in_block() % 32; }

// True for the lowest lane of `mask`.
__device__ inline bool is_warp_leader(unsigned mask = ~0u) { return lane() == __ffs(mask) - 1; }

__device__ inline bool is_block_leader() { return thread_in_block() == 0; }

template <class T, class Shuffle> __device__ T by_words(T value, Shuffle shuffle_word) {
    unsigned words[(sizeof(T) + 3) / 4] = {};
    memcpy(words, &value, sizeof(T));
#pragma unroll
    for (unsigned& word : words) word = shuffle_word(word);
    memcpy(&value, words, sizeof(T));
    return value;
}

// Like CUDA's __shfl_sync and its kin, for any type that memcpy can copy.
template <class T> __device__ T shuffle(T value, int lane, unsigned mask = ~0u) {
    return by_words(value, [=](unsigned word) { return __shfl_sync(mask, word, lane); });
}

template <class T> __device__ T shuffle_up(T value, unsigned by, unsigned mask = ~0u) {
    return by_words(value, [=](unsigned word) { return __shfl_up_sync(mask, word, by); });
}

template <class T> __device__ T shuffle_down(T value, unsigned by, unsigned mask = ~0u) {
    return by_words(value, [=](unsigned word) { return __shfl_down_sync(mask, word, by); });
}

template <class T> __device__ T shuffle_xor(T value, int bits, unsigned mask = ~0u) {
    return by_words(value, [=](unsigned word) { return __shfl_xor_sync(mask, word, bits); });
}

}  // namespace shoal
