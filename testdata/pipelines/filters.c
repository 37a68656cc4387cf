/* filters [SAMPLES]: noise through a chain of recursive filters. Every link has state, so none can be replicated. */
#include "../corpus/common.h"

#include <kerf.h>

struct filter {
    float first, second;
};

static inline float resonate(struct filter *filter, float x, float tuning) {
    float y = 0.1f * x + filter->first;
    filter->first = tuning * y + filter->second;
    filter->second = -0.1f * x - 0.8f * y;
    return y / (1 + __builtin_fabsf(y));
}

int main(int argc, char **argv) {
    int samples = size_argument(argc, argv, 1, 20000);
    struct filter f[12] = {0};
    uint64_t seed = 4;
    float energy = 0;
    kerf_roi_begin();
    for (int i = 0; i < samples; i++) {
        float x = next_random(&seed) / 0x1p30f - 1;
#define THREE(n) x = resonate(&f[n + 2], resonate(&f[n + 1], resonate(&f[n], x, 1.2f), 1.3f), 1.25f)
        THREE(0), THREE(3), THREE(6), THREE(9);
        energy += x * x;
    }
    kerf_roi_end();
    printf("energy %a\n", energy);
    return 0;
}
