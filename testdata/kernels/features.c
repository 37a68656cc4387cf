/* features [FRAMES]: seven descriptors of each tile, as image search uses them. No task waits for another. */
#include "image.h"

enum { TILE = 32, ACROSS = 8, DOWN = 8, TILES = ACROSS * DOWN, COLUMNS = ACROSS * TILE + 2, ROWS = DOWN * TILE + 2 };

static uint8_t image[ROWS][COLUMNS];

static struct descriptor {
    uint16_t shades[16], patterns[256], orientations[8];
    uint32_t mass, moments[5], variance, contrast, homogeneity, wavelet_energy[3];
} descriptors[TILES];

#define EACH_PIXEL(tile, step)                                                     \
    for (int top = 1 + (tile) / ACROSS * TILE, y = top; y < top + TILE; y += step) \
        for (int left = 1 + (tile) % ACROSS * TILE, x = left; x < left + TILE; x += step)

static void count_shades(int tile, struct descriptor *out) {
    memset(out->shades, 0, sizeof out->shades);
    EACH_PIXEL(tile, 1) out->shades[image[y][x] >> 4]++;
}

/* Local binary patterns: which of a pixel's neighbours are brighter. */
static void count_patterns(int tile, struct descriptor *out) {
    memset(out->patterns, 0, sizeof out->patterns);
    EACH_PIXEL(tile, 1) {
        unsigned pattern = 0;
        for (int i = -1; i <= 1; i++)
            for (int j = -1; j <= 1; j++)
                if (i || j)
                    pattern = pattern << 1 | (image[y + i][x + j] > image[y][x]);
        out->patterns[pattern]++;
    }
}

static void sum_orientations(int tile, struct descriptor *out) {
    memset(out->orientations, 0, sizeof out->orientations);
    EACH_PIXEL(tile, 1) {
        int gx = image[y][x + 1] - image[y][x - 1], gy = image[y + 1][x] - image[y - 1][x];
        out->orientations[(gx < 0) << 2 | (gy < 0) << 1 | (abs(gx) < abs(gy))] += (abs(gx) + abs(gy)) >> 3;
    }
}

static void take_moments(int tile, struct descriptor *out) {
    uint32_t mass = 0, moments[5] = {0};
    EACH_PIXEL(tile, 1) {
        uint32_t shade = image[y][x], u = x - left, v = y - top;
        mass += shade;
        moments[0] += u * shade, moments[1] += v * shade;
        moments[2] += u * u * shade, moments[3] += u * v * shade, moments[4] += v * v * shade;
    }
    out->mass = mass;
    memcpy(out->moments, moments, sizeof moments);
}

static void take_variance(int tile, struct descriptor *out) {
    uint32_t sum = 0, squares = 0;
    EACH_PIXEL(tile, 1) sum += image[y][x], squares += image[y][x] * image[y][x];
    uint32_t mean = sum / (TILE * TILE);
    out->variance = squares / (TILE * TILE) - mean * mean;
}

/* Two of Haralick's measures, over pairs of horizontal neighbours. */
static void measure_texture(int tile, struct descriptor *out) {
    uint32_t contrast = 0, homogeneity = 0;
    EACH_PIXEL(tile, 1) {
        int difference = image[y][x] - image[y][x + 1];
        contrast += difference * difference;
        homogeneity += 65536 / (1 + abs(difference));
    }
    out->contrast = contrast, out->homogeneity = homogeneity;
}

static void sum_wavelets(int tile, struct descriptor *out) {
    uint32_t energy[3] = {0};
    EACH_PIXEL(tile, 2) {
        int a = image[y][x], b = image[y][x + 1], c = image[y + 1][x], d = image[y + 1][x + 1];
        energy[0] += abs(a - b + c - d), energy[1] += abs(a + b - c - d), energy[2] += abs(a - b - c + d);
    }
    memcpy(out->wavelet_energy, energy, sizeof energy);
}

static void create_tasks(void) {
    for (int tile = 0; tile < TILES; tile++) {
        struct descriptor *out = &descriptors[tile];
#pragma omp task
        count_shades(tile, out);
#pragma omp task
        count_patterns(tile, out);
#pragma omp task
        sum_orientations(tile, out);
#pragma omp task
        take_moments(tile, out);
#pragma omp task
        take_variance(tile, out);
#pragma omp task
        measure_texture(tile, out);
#pragma omp task
        sum_wavelets(tile, out);
    }
}

int main(int argc, char **argv) {
    photograph(image, COLUMNS, ROWS, 1, 0, 0);
    process_frames(argc, argv, create_tasks);
    print_checksum("descriptors", descriptors, sizeof descriptors);
    return 0;
}
