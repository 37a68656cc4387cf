/* image_resize [SIDE]: enlarges a picture, and shrinks it in sRGB, with stb_image_resize. */
#include "samples.h"

#define STB_IMAGE_RESIZE_IMPLEMENTATION
#include <stb/stb_image_resize.h>

int main(int argc, char **argv) {
    int side = size_argument(argc, argv, 1, 500);
    int large = side * 3 / 2, small = side * 2 / 5 + 1;
    unsigned char *pixels = sample_picture(side, 4);
    unsigned char *result = allocate((size_t)large * large, 4);

    if (!stbir_resize_uint8(pixels, side, side, 0, result, large, large, 0, 4))
        fail("cannot enlarge the picture");
    printf("%d x %d, checksum %08x\n", large, large, checksum(CHECKSUM_START, result, (size_t)large * large * 4));

    if (!stbir_resize_uint8_srgb(pixels, side, side, 0, result, small, small, 0, 4, 3, 0))
        fail("cannot shrink the picture");
    printf("%d x %d, checksum %08x\n", small, small, checksum(CHECKSUM_START, result, (size_t)small * small * 4));

    free(result);
    free(pixels);
    return 0;
}
