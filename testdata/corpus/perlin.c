/* perlin [SIDE]: makes a height map from fractal noise with stb_perlin. */
#include "common.h"

#define STB_PERLIN_IMPLEMENTATION
#include <stb/stb_perlin.h>

int main(int argc, char **argv) {
    int side = size_argument(argc, argv, 1, 256);
    unsigned char *heights = allocate(side, side);
    for (int y = 0; y < side; y++) {
        for (int x = 0; x < side; x++) {
            float u = 4.0f * x / side, v = 4.0f * y / side;
            float hills = stb_perlin_fbm_noise3(u, v, 0.5f, 2.0f, 0.5f, 5);
            float ridges = stb_perlin_ridge_noise3(u, v, 1.5f, 2.0f, 0.5f, 1.0f, 4);
            float rubble = stb_perlin_turbulence_noise3(u, v, 2.5f, 2.0f, 0.5f, 3);
            heights[(size_t)y * side + x] = (unsigned char)(int)(100 + 50 * hills + 60 * ridges + 20 * rubble);
        }
    }
    printf("%d x %d, checksum %08x\n", side, side, checksum(CHECKSUM_START, heights, (size_t)side * side));
    free(heights);
    return 0;
}
