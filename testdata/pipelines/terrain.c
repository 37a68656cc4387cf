/* terrain [STEPS]: a random walk over fractal noise from stb_perlin, which adds up its climbs in order. */
#include "../corpus/common.h"

#include <kerf.h>

#define STB_PERLIN_IMPLEMENTATION
#include <stb/stb_perlin.h>

int main(int argc, char **argv) {
    int steps = size_argument(argc, argv, 1, 3000);
    uint64_t seed = 8;
    float x = 0, y = 0, before = 0, climbed = 0;
    kerf_roi_begin();
    for (int step = 0; step < steps; step++) {
        x += next_random(&seed) / 0x1p35f, y += next_random(&seed) / 0x1p35f;
        float height = stb_perlin_fbm_noise3(x, y, 0.5f, 2, 0.5f, 6) + stb_perlin_ridge_noise3(x, y, 1.5f, 2, 0.5f, 1, 4);
        if (height > before)
            climbed += height - before;
        before = height;
    }
    kerf_roi_end();
    printf("climbed %a\n", climbed);
    return 0;
}
