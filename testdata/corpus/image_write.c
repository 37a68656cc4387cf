/* image_write [SIDE]: encodes a picture as PNG and as JPEG with stb_image_write. */
#include "samples.h"

#define STB_IMAGE_WRITE_IMPLEMENTATION
#include <stb/stb_image_write.h>

struct sink {
    size_t length;
    uint32_t sum;
};

static void consume(void *context, void *data, int length) {
    struct sink *sink = context;
    sink->length += length;
    sink->sum = checksum(sink->sum, data, length);
}

int main(int argc, char **argv) {
    int side = size_argument(argc, argv, 1, 400);
    unsigned char *pixels = sample_picture(side, 3);
    struct sink png = {0, CHECKSUM_START}, jpeg = {0, CHECKSUM_START};
    if (!stbi_write_png_to_func(consume, &png, side, side, 3, pixels, 3 * side) ||
        !stbi_write_jpg_to_func(consume, &jpeg, side, side, 3, pixels, 85))
        fail("cannot encode the picture");
    printf("png %zu bytes, checksum %08x\n", png.length, png.sum);
    printf("jpeg %zu bytes, checksum %08x\n", jpeg.length, jpeg.sum);
    free(pixels);
    return 0;
}
