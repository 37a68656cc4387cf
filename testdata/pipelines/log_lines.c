/* log_lines [LINES]: formats records from one generator with stb_sprintf, and folds the lines in order. */
#include "../corpus/common.h"

#include <kerf.h>

#define STB_SPRINTF_IMPLEMENTATION
#include <stb/stb_sprintf.h>

int main(int argc, char **argv) {
    int lines = size_argument(argc, argv, 1, 2000);
    uint64_t seed = 3;
    uint32_t sum = CHECKSUM_START;
    kerf_roi_begin();
    for (int i = 0; i < lines; i++) {
        char line[128];
        uint32_t value = next_random(&seed);
        double ratio = (double)next_random(&seed) / (value % 100000 + 1);
        int length = stbsp_snprintf(line, sizeof line, "%6d id=%#010x mean=%.3f peak=%e rate=%g\n", i, value, ratio, -ratio, 1 / ratio);
        sum = checksum(sum, line, length);
    }
    kerf_roi_end();
    printf("checksum %08x\n", sum);
    return 0;
}
