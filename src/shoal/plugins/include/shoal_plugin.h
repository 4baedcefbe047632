/* ABI 1 of shoal's plugins, for C and for CUDA C++. docs/plugins.md describes it.
 *
 *     typedef struct { shoal_launch header; const double* x; double* out; } Launch;
 *     SHOAL_FUNCTION void sample(const Launch* l, shoal_int i) { l->out[i] = 2 * l->x[i]; }
 *     SHOAL_PLUGIN(Launch, sample)
 */
#ifndef SHOAL_PLUGIN_H
#define SHOAL_PLUGIN_H

#define SHOAL_ABI_VERSION 1

typedef long long shoal_int;
typedef unsigned long long shoal_uint;

/* A launch starts with this. The arguments follow in the manifest's order, 8 bytes a field. */
typedef struct {
    shoal_int offset, count, total; /* run samples offset to offset + count - 1, of total */
    shoal_int reserved[2];          /* zero */
    shoal_int max_steps;
    shoal_int* control;  /* 32 words that all threads share, and in a graph other launches too */
    shoal_int chunk;     /* how many samples to take from the queue at a time */
    signed char* status; /* null, or where each sample's status goes... */
    shoal_int* steps;    /* ...and its count of steps */
    shoal_int progress;  /* whether to count finished samples */
    shoal_int size;      /* of the whole launch, in bytes */
} shoal_launch;

typedef struct { shoal_uint seed; const shoal_uint* epoch; } shoal_rng;

enum { SHOAL_DONE = 0, SHOAL_MAX_STEPS = 1, SHOAL_FAILED = 2 };
enum { /* the control words */
    SHOAL_FAILURES = 0, SHOAL_FIRST_FAILURE = 1, SHOAL_CANCEL = 2, SHOAL_FINISHED = 8,
    SHOAL_QUEUE = 16, SHOAL_RETIRED = 17, SHOAL_WORKERS = 18
};
enum { SHOAL_WRONG_SIZE = 32766 }; /* the failure of a struct that does not match the manifest */

#ifdef __CUDACC__
#define SHOAL_FUNCTION static __device__ inline
#define SHOAL_NAN __longlong_as_double(0x7ff8000000000000LL)

SHOAL_FUNCTION shoal_int shoal_add(shoal_int* word, shoal_int amount) {
    return (shoal_int)atomicAdd((shoal_uint*)word, (shoal_uint)amount);
}

SHOAL_FUNCTION void shoal_raise_to(shoal_int* word, shoal_int value) { atomicMax(word, value); }
#else
#define SHOAL_FUNCTION static inline
#define SHOAL_NAN __builtin_nan("")

SHOAL_FUNCTION shoal_int shoal_add(shoal_int* word, shoal_int amount) {
    return __atomic_fetch_add(word, amount, __ATOMIC_RELAXED);
}

SHOAL_FUNCTION void shoal_raise_to(shoal_int* word, shoal_int value) {
    shoal_int seen = __atomic_load_n(word, __ATOMIC_RELAXED);
    while (seen < value &&
           !__atomic_compare_exchange_n(word, &seen, value, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
    }
}
#endif

/* Report, once, that sample i has ended as SHOAL_FAILED or SHOAL_MAX_STEPS, at this place in the
 * manifest's list of failures. Its results are the plugin's to set to SHOAL_NAN, or to 0. */
SHOAL_FUNCTION void shoal_end(const shoal_launch* launch, shoal_int i, int failure, int status) {
    if (launch->status) {
        launch->status[i] = (signed char)status;
        return;
    }
    shoal_add(launch->control + SHOAL_FAILURES, 1);
    shoal_raise_to(launch->control + SHOAL_FIRST_FAILURE,
                   0x7fffffffffffffffLL - (i << 16 | (2 * failure + 1 + (status != SHOAL_FAILED))));
}

SHOAL_FUNCTION void shoal_fail(const shoal_launch* launch, shoal_int i, int failure) {
    shoal_end(launch, i, failure, SHOAL_FAILED);
}

/* Whether sample i may run. */
SHOAL_FUNCTION int shoal_begin(const shoal_launch* launch, shoal_int i, shoal_int size) {
    if (launch->status) launch->status[i] = SHOAL_DONE, launch->steps[i] = 0;
    if (launch->size != size) shoal_fail(launch, i, SHOAL_WRONG_SIZE);
    return launch->size == size;
}

SHOAL_FUNCTION int shoal_is_cancelled(const shoal_launch* launch) {
    return ((volatile shoal_int*)launch->control)[SHOAL_CANCEL] != 0;
}

/* Defines the entry point, which calls sample(const Launch*, i) for each sample's true index.
 * Its own names end in an underscore, so that they hide none of the plugin's. */
#ifdef __CUDACC__
#define SHOAL_PLUGIN(Launch, sample)                                                              \
    extern "C" __global__ void __launch_bounds__(128) run(const Launch launch_) {                 \
        const shoal_launch* h_ = (const shoal_launch*)&launch_;                                   \
        const shoal_int end_ = h_->offset + h_->count, step_ = (shoal_int)gridDim.x * blockDim.x; \
        shoal_int i_ = h_->offset + (shoal_int)blockIdx.x * blockDim.x + threadIdx.x;             \
        for (; i_ < end_ && !shoal_is_cancelled(h_); i_ += step_) {                               \
            if (shoal_begin(h_, i_, sizeof(Launch))) sample(&launch_, i_);                        \
            if (h_->progress) shoal_add(h_->control + SHOAL_FINISHED, 1);                         \
        }                                                                                         \
    }
#else
#ifdef __cplusplus
#define SHOAL_EXTERN extern "C"
#else
#define SHOAL_EXTERN
#endif
/* Every thread calls it. Polling is how the host starts more threads, and hears of Ctrl-C. */
#define SHOAL_PLUGIN(Launch, sample)                                                              \
    SHOAL_EXTERN void run(const Launch* launch_, shoal_int (*poll_)(void), shoal_int fuel_) {     \
        const shoal_launch* h_ = (const shoal_launch*)launch_;                                    \
        shoal_int at_, end_;                                                                      \
        while ((at_ = shoal_add(h_->control + SHOAL_QUEUE, h_->chunk)) < h_->count) {             \
            end_ = at_ + h_->chunk < h_->count ? at_ + h_->chunk : h_->count;                     \
            for (shoal_int i_ = h_->offset + at_; i_ < h_->offset + end_; ++i_) {                 \
                if (shoal_is_cancelled(h_)) return;                                               \
                if (shoal_begin(h_, i_, sizeof(Launch))) sample(launch_, i_);                     \
                if (poll_ && (fuel_ -= 16384) < 0) fuel_ = poll_();                               \
            }                                                                                     \
            if (h_->progress) shoal_add(h_->control + SHOAL_FINISHED, end_ - at_);                \
        }                                                                                         \
    }
#endif

#endif
