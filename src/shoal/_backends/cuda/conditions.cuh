// The one thread that decides a conditional node. `Mode` and `CANCEL` are generated above.

typedef unsigned long long word;
extern "C" __device__ void cudaGraphSetConditional(word handle, unsigned value);

struct Decision { word mode, handle, other, guard, size, mask, counter, limit, control; };

static __device__ bool holds(const Decision& d) {
    switch (d.size) {
        case 1: return *(const unsigned char*)d.guard & d.mask;
        case 2: return *(const unsigned short*)d.guard & d.mask;
        case 4: return *(const unsigned*)d.guard & d.mask;
        case 8: return *(const word*)d.guard & d.mask;
        default: return true;
    }
}

extern "C" __global__ void decide(const Decision d) {
    bool value = holds(d);
    if (d.mode == ENTER) *(word*)d.counter = 0;
    if (d.mode == AGAIN) {
        bool is_cancelled = ((volatile word*)d.control)[CANCEL];
        value &= (++*(word*)d.counter < d.limit) & !is_cancelled;
    }
    cudaGraphSetConditional(d.handle, value);
    if (d.mode == EITHER) cudaGraphSetConditional(d.other, !value);
}
