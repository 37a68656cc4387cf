/* image_decode FILE...: decodes each image with stb_image. */
#include "common.h"

#define STBI_NO_SIMD
#define STB_IMAGE_IMPLEMENTATION
#include <stb/stb_image.h>

int main(int argc, char **argv) {
    if (argc < 2)
        fail("usage: image_decode FILE...");
    for (int i = 1; i < argc; i++) {
        size_t length;
        unsigned char *file = read_file(argv[i], &length);
        int width, height, channels;
        unsigned char *pixels = stbi_load_from_memory(file, (int)length, &width, &height, &channels, 0);
        if (!pixels)
            fail(stbi_failure_reason());
        printf("%d x %d x %d, checksum %08x\n", width, height, channels,
               checksum(CHECKSUM_START, pixels, (size_t)width * height * channels));
        stbi_image_free(pixels);
        free(file);
    }
    return 0;
}
