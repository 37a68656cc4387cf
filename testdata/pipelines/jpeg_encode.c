/* jpeg_encode [SIDE]: the loop over blocks in stb_image_write, which carries predictions and a bit buffer. */
#include "../corpus/samples.h"

#include <kerf.h>

#define STB_IMAGE_WRITE_IMPLEMENTATION
#include <stb/stb_image_write.h>

static void consume(void *sum, void *data, int length) { *(uint32_t *)sum = checksum(*(uint32_t *)sum, data, length); }

int main(int argc, char **argv) {
    int side = size_argument(argc, argv, 1, 192);
    unsigned char *pixels = sample_picture(side, 3);
    uint32_t sum = CHECKSUM_START;
    kerf_roi_begin();
    if (!stbi_write_jpg_to_func(consume, &sum, side, side, 3, pixels, 75))
        fail("cannot encode the picture");
    kerf_roi_end();
    printf("checksum %08x\n", sum);
    return 0;
}
