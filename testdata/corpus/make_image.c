/* make_image SIDE FILE.png|FILE.jpg: writes an input for image_decode.c. */
#include "samples.h"

#define STB_IMAGE_WRITE_IMPLEMENTATION
#include <stb/stb_image_write.h>

int main(int argc, char **argv) {
    if (argc != 3 || !strrchr(argv[2], '.'))
        fail("usage: make_image SIDE FILE.png|FILE.jpg");
    int side = size_argument(argc, argv, 1, 0);
    unsigned char *pixels = sample_picture(side, 3);
    int written = strcmp(strrchr(argv[2], '.'), ".png") == 0
                      ? stbi_write_png(argv[2], side, side, 3, pixels, 3 * side)
                      : stbi_write_jpg(argv[2], side, side, 3, pixels, 90);
    if (!written)
        fail("cannot write the image");
    free(pixels);
    return 0;
}
