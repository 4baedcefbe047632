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

SHOAL_FUNCTION void step(const Launch* l, shoal_int i) {
    if (l->header.max_steps < 1) {
        shoal_end(&l->header, i, 0, SHOAL_MAX_STEPS);
        l->out[i] = SHOAL_NAN;
        return;
    }
    if (l->choice[i] < 0 || l->choice[i] >= l->level_count) {
        shoal_fail(&l->header, i, 0);
        l->out[i] = SHOAL_NAN;
        return;
    }
    l->out[i] = l->gain * l->levels[l->choice[i]] + (double)i / l->header.total;
}

SHOAL_PLUGIN(Launch, step)
