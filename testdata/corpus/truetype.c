/* truetype FONT [SIZES]: rasterises printable ASCII at several sizes with stb_truetype. */
#include "common.h"

#define STB_TRUETYPE_IMPLEMENTATION
#include <stb/stb_truetype.h>

int main(int argc, char **argv) {
    if (argc < 2)
        fail("usage: truetype FONT [SIZES]");
    int sizes = size_argument(argc, argv, 2, 50);
    size_t length;
    unsigned char *file = read_file(argv[1], &length);
    stbtt_fontinfo font;
    if (!stbtt_InitFont(&font, file, stbtt_GetFontOffsetForIndex(file, 0)))
        fail("not a font");

    uint32_t sum = CHECKSUM_START;
    long line_width = 0;
    for (int size = 0; size < sizes; size++) {
        float scale = stbtt_ScaleForPixelHeight(&font, 16 + size);
        for (int letter = '!'; letter <= '~'; letter++) {
            int width, height, advance, bearing;
            unsigned char *bitmap = stbtt_GetCodepointBitmap(&font, scale, scale, letter, &width, &height, NULL, NULL);
            sum = checksum(sum, bitmap, (size_t)width * height);
            stbtt_FreeBitmap(bitmap, NULL);
            stbtt_GetCodepointHMetrics(&font, letter, &advance, &bearing);
            line_width += advance + stbtt_GetCodepointKernAdvance(&font, letter, letter + 1);
        }
    }
    printf("width %ld, checksum %08x\n", line_width, sum);
    free(file);
    return 0;
}
