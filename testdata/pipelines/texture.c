/* texture [SIDE]: compresses blocks with stb_dxt through one buffer each way, and folds the output in order. */
#include "../corpus/samples.h"

#include <kerf.h>

#define STB_DXT_IMPLEMENTATION
#include <stb/stb_dxt.h>

int main(int argc, char **argv) {
    int blocks = (size_argument(argc, argv, 1, 160) + 3) / 4;
    unsigned char *pixels = sample_picture(4 * blocks, 4);
    uint32_t sum = CHECKSUM_START;
    kerf_roi_begin();
    for (int at = 0; at < blocks * blocks; at++) {
        unsigned char block[64], packed[16];
        for (int row = 0; row < 4; row++)
            memcpy(block + 16 * row, pixels + 16 * ((size_t)(at / blocks * 4 + row) * blocks + at % blocks), 16);
        stb_compress_dxt_block(packed, block, 1, STB_DXT_HIGHQUAL);
        sum = checksum(sum, packed, sizeof packed);
    }
    kerf_roi_end();
    printf("checksum %08x\n", sum);
    return 0;
}
