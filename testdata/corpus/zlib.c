/* zlib [KILOBYTES]: deflates and inflates text at a fast level and at the default one. */
#include "samples.h"

#include "zlib.h"

int main(int argc, char **argv) {
    static const int levels[] = {1, 6};
    uLong length = 1024ul * size_argument(argc, argv, 1, 400);
    char *text = sample_text(length);
    Bytef *packed = allocate(compressBound(length), 1);
    Bytef *unpacked = allocate(length, 1);
    for (int i = 0; i < 2; i++) {
        uLongf packed_length = compressBound(length), unpacked_length = length;
        if (compress2(packed, &packed_length, (const Bytef *)text, length, levels[i]) != Z_OK ||
            uncompress(unpacked, &unpacked_length, packed, packed_length) != Z_OK)
            fail("zlib failed");
        if (unpacked_length != length || memcmp(text, unpacked, length) != 0)
            fail("the text changed");
        printf("level %d: %lu bytes, crc %08lx\n", levels[i], packed_length, crc32(0, packed, packed_length));
    }
    free(unpacked);
    free(packed);
    free(text);
    return 0;
}
