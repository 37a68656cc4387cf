/* jpeg [FRAMES]: the arithmetic of a JPEG-like encoder. Each 16 x 16 macroblock passes through four tasks. */
#include "image.h"

#include <math.h>

enum { ACROSS = 10, DOWN = 8, MACROBLOCKS = ACROSS * DOWN, BLOCKS = 6, ONE = 1 << 12 };

static uint8_t image[16 * DOWN][16 * ACROSS][3];
/* Four blocks of luma and two of chroma, transformed in place. */
static int16_t blocks[MACROBLOCKS][BLOCKS][64];
static uint32_t coded_bits[MACROBLOCKS];
static int16_t cosines[8][8];
static uint8_t steps[64], zigzag[64];

static void make_tables(void) {
    for (int u = 0; u < 8; u++) {
        for (int x = 0; x < 8; x++) {
            cosines[u][x] = (int16_t)lround(ONE * (u ? 0.5 : sqrt(0.125)) * cos((2 * x + 1) * u * M_PI / 16));
            steps[8 * u + x] = 6 + 3 * (u + x);
        }
    }
    for (int diagonal = 0, next = 0; diagonal < 15; diagonal++)
        for (int i = clamp(diagonal - 7, 0, 7); i <= clamp(diagonal, 0, 7); i++)
            zigzag[next++] = diagonal % 2 ? 8 * i + diagonal - i : 8 * (diagonal - i) + i;
}

static void convert_colours(int m) {
    for (int y = 0; y < 8; y++) {
        for (int x = 0; x < 8; x++) {
            int red = 0, green = 0, blue = 0;
            for (int i = 2 * y; i < 2 * y + 2; i++) {
                for (int j = 2 * x; j < 2 * x + 2; j++) {
                    const uint8_t *rgb = image[m / ACROSS * 16 + i][m % ACROSS * 16 + j];
                    int luma = (77 * rgb[0] + 150 * rgb[1] + 29 * rgb[2]) >> 8;
                    blocks[m][i / 8 * 2 + j / 8][i % 8 * 8 + j % 8] = luma - 128;
                    red += rgb[0], green += rgb[1], blue += rgb[2];
                }
            }
            blocks[m][4][8 * y + x] = (128 * blue - 43 * red - 85 * green) >> 10;
            blocks[m][5][8 * y + x] = (128 * red - 107 * green - 21 * blue) >> 10;
        }
    }
}

/* Transforms the rows of `in` into the columns of `out`. */
static void transform_rows(const int16_t *restrict in, int16_t *restrict out) {
    for (int row = 0; row < 8; row++) {
        for (int u = 0; u < 8; u++) {
            int sum = ONE / 2;
            for (int x = 0; x < 8; x++)
                sum += cosines[u][x] * in[8 * row + x];
            out[8 * u + row] = sum >> 12;
        }
    }
}

static void transform(int m) {
    for (int b = 0; b < BLOCKS; b++) {
        int16_t half_done[64];
        transform_rows(blocks[m][b], half_done);
        transform_rows(half_done, blocks[m][b]);
    }
}

static void quantise(int m) {
    for (int b = 0; b < BLOCKS; b++) {
        for (int i = 0; i < 64; i++) {
            int value = blocks[m][b][i], half = steps[i] / 2;
            blocks[m][b][i] = (value < 0 ? value - half : value + half) / steps[i];
        }
    }
}

/* The length of a number's exponential Golomb code. */
static int code_length(unsigned number) {
    int length = 1;
    for (number++; number > 1; number >>= 1)
        length += 2;
    return length;
}

static void count_bits(int m) {
    uint32_t bits = 0;
    for (int b = 0; b < BLOCKS; b++) {
        int zeros = 0;
        for (int i = 0; i < 64; i++) {
            int value = blocks[m][b][zigzag[i]];
            if (value == 0) {
                zeros++;
            } else {
                bits += code_length(zeros) + code_length(abs(value)) + 1;
                zeros = 0;
            }
        }
        bits += code_length(0);
    }
    coded_bits[m] = bits;
}

static void create_tasks(void) {
    for (int m = 0; m < MACROBLOCKS; m++) {
#pragma omp task depend(out : blocks[m])
        convert_colours(m);
#pragma omp task depend(inout : blocks[m])
        transform(m);
#pragma omp task depend(inout : blocks[m])
        quantise(m);
#pragma omp task depend(in : blocks[m])
        count_bits(m);
    }
}

int main(int argc, char **argv) {
    make_tables();
    photograph(image, 16 * ACROSS, 16 * DOWN, 3, 0, 0);
    process_frames(argc, argv, create_tasks);
    print_checksum("coefficients", blocks, sizeof blocks);
    print_checksum("lengths", coded_bits, sizeof coded_bits);
    return 0;
}
