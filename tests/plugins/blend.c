/* out = gain * levels[choice] + the sample's place in the whole batch, from 0 to 1. */
#include "shoal_plugin.h"

typedef struct {
    shoal_launch header;
    const long long* choice;
    double gain;
    const double* levels;
    shoal_int level_count;
    double* out;
} Launch;

SHOAL_FUNCTION void sample(const Launch* l, shoal_int i) {
    if (l->choice[i] < 0 || l->choice[i] >= l->level_count) {
        shoal_fail(&l->header, i, 0);
        return;
    }
    l->out[i] = l->gain * l->levels[l->choice[i]] + (double)i / l->header.total;
}

SHOAL_PLUGIN(Launch, sample)
