// The plugin of blend.c, for a GPU.
#include "shoal_plugin.h"

template <typename T> struct Table {
    const T* values;
    shoal_int length;
    __device__ bool holds(shoal_int at) const { return (shoal_uint)at < (shoal_uint)length; }
};

struct Launch {
    shoal_launch header;
    const long long* choice;
    double gain;
    Table<double> levels;
    double* out;
};

static __device__ void step(const Launch* l, shoal_int i) {
    const auto at = l->choice[i];
    l->out[i] = SHOAL_NAN;
    if (l->header.max_steps < 1) return shoal_end(&l->header, i, 0, SHOAL_MAX_STEPS);
    if (!l->levels.holds(at)) return shoal_fail(&l->header, i, 0);
    l->out[i] = l->gain * __ldg(l->levels.values + at) + double(i) / l->header.total;
}

SHOAL_PLUGIN(Launch, step)
