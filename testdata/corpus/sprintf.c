/* sprintf [LINES]: formats log lines of integers, strings and floats with stb_sprintf. */
#include "common.h"

#define STB_SPRINTF_IMPLEMENTATION
#include <stb/stb_sprintf.h>

int main(int argc, char **argv) {
    static const char *const levels[] = {"debug", "info", "warning", "error"};
    int lines = size_argument(argc, argv, 1, 40000);
    uint64_t seed = 3;
    uint32_t sum = CHECKSUM_START;
    long total = 0;
    char line[256];
    for (int i = 0; i < lines; i++) {
        uint32_t value = next_random(&seed);
        double ratio = (double)next_random(&seed) / (value % 100000 + 1);
        int length = stbsp_snprintf(line, sizeof line, "%6d [%-8s] id=%#010x bytes=%'llu mean=%.3f peak=%e rate=%g\n", i,
                                    levels[value % 4], value, (unsigned long long)value * i, ratio, -ratio, 1 / ratio);
        sum = checksum(sum, line, length);
        total += length;
    }
    printf("%s%ld characters, checksum %08x\n", line, total, sum);
    return 0;
}
