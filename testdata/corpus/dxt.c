/* dxt [SIDE]: compresses a texture to DXT5 with stb_dxt. */
#include "samples.h"

#define STB_DXT_IMPLEMENTATION
#include <stb/stb_dxt.h>

int main(int argc, char **argv) {
    int side = size_argument(argc, argv, 1, 800);
    int blocks = (side + 3) / 4;
    unsigned char *pixels = sample_picture(4 * blocks, 4);
    unsigned char *texture = allocate((size_t)blocks * blocks, 16);
    for (int y = 0; y < blocks; y++) {
        for (int x = 0; x < blocks; x++) {
            unsigned char block[64];
            for (int row = 0; row < 4; row++)
                memcpy(block + 16 * row, pixels + 16 * ((size_t)(4 * y + row) * blocks + x), 16);
            stb_compress_dxt_block(texture + 16 * ((size_t)y * blocks + x), block, 1, STB_DXT_HIGHQUAL);
        }
    }
    printf("%d blocks, checksum %08x\n", blocks * blocks, checksum(CHECKSUM_START, texture, (size_t)blocks * blocks * 16));
    free(texture);
    free(pixels);
    return 0;
}
