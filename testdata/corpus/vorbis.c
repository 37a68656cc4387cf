/* vorbis FILE...: decodes each Ogg Vorbis sound to 16-bit samples with stb_vorbis. */
#include "common.h"

#include <stb/stb_vorbis.h>

int main(int argc, char **argv) {
    if (argc < 2)
        fail("usage: vorbis FILE...");
    for (int i = 1; i < argc; i++) {
        size_t length;
        unsigned char *file = read_file(argv[i], &length);
        int channels, rate;
        short *samples;
        int count = stb_vorbis_decode_memory(file, (int)length, &channels, &rate, &samples);
        if (count < 0)
            fail("not an Ogg Vorbis file");
        printf("%d samples x %d at %d Hz, checksum %08x\n", count, channels, rate,
               checksum(CHECKSUM_START, samples, (size_t)count * channels * sizeof *samples));
        free(samples);
        free(file);
    }
    return 0;
}
