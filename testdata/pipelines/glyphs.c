/* glyphs FONT [TIMES]: rasterises a text with stb_truetype, moving a pen and folding the bitmaps in order. */
#include "../corpus/common.h"

#include <kerf.h>

/* With hardware queues an assertion would hold back all the work after it. */
#define NDEBUG
#define STB_TRUETYPE_IMPLEMENTATION
#include <stb/stb_truetype.h>

int main(int argc, char **argv) {
    if (argc < 2)
        fail("usage: glyphs FONT [TIMES]");
    int letters = 94 * size_argument(argc, argv, 2, 3);
    size_t length;
    unsigned char *file = read_file(argv[1], &length);
    stbtt_fontinfo font;
    if (!stbtt_InitFont(&font, file, 0))
        fail("not a font");
    float scale = stbtt_ScaleForPixelHeight(&font, 24), pen = 0;
    uint32_t sum = CHECKSUM_START;
    kerf_roi_begin();
    for (int i = 0; i < letters; i++) {
        int letter = '!' + i % 94, width, height, advance, bearing;
        stbtt_GetCodepointHMetrics(&font, letter, &advance, &bearing);
        unsigned char *bitmap =
            stbtt_GetCodepointBitmapSubpixel(&font, scale, scale, pen - (int)pen, 0, letter, &width, &height, NULL, NULL);
        sum = checksum(sum, bitmap, (size_t)width * height);
        stbtt_FreeBitmap(bitmap, NULL);
        pen += scale * advance;
    }
    kerf_roi_end();
    printf("width %a, checksum %08x\n", pen, sum);
    return 0;
}
