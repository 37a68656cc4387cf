/* What the kernels share: a test scene, pixel arithmetic, and the frame of `main`. */
#pragma once

#include "../corpus/common.h"

#ifdef __KERF__
#include <kerf.h>
#else
#define kerf_roi_begin()
#define kerf_roi_end()
#endif

static inline int clamp(int value, int low, int high) {
    return value < low ? low : value > high ? high : value;
}

static inline uint8_t to_pixel(int value) {
    return (uint8_t)clamp(value, 0, 255);
}

/* One colour channel of an endless scene: discs and boxes of many shades on a ramp, with grain. */
static inline uint8_t scene(int x, int y, int channel) {
    unsigned cell = (unsigned)(x >> 5) * 2654435761u + (unsigned)(y >> 5) * 2246822519u + 0x9e3779b9u;
    int dx = (x & 31) - 16, dy = (y & 31) - 16, radius = 6 + (cell >> 29);
    int inside = cell >> 28 & 1 ? dx * dx + dy * dy < radius * radius : abs(dx) < radius && abs(dy) < radius;
    int shade = inside ? cell >> (4 + 8 * channel) & 255 : 60 + (x + y * (channel + 1)) / 4 % 128;
    unsigned grain = ((unsigned)x * 73856093u ^ (unsigned)y * 19349663u) * 2654435761u >> 29;
    return to_pixel(shade + (int)grain - 4);
}

/* Fills `pixels` with the part of the scene whose corner is at (left, top). */
static inline void photograph(void *pixels, int width, int height, int channels, int left, int top) {
    uint8_t *next = pixels;
    for (int y = 0; y < height; y++)
        for (int x = 0; x < width; x++)
            for (int channel = 0; channel < channels; channel++)
                *next++ = scene(left + x, top + y, channel);
}

/* Has one thread of a team create a frame's tasks, as many times as the first argument says. */
static inline void process_frames(int argc, char **argv, void (*create_tasks)(void)) {
    int frames = size_argument(argc, argv, 1, 1);
    kerf_roi_begin();
#pragma omp parallel
    for (int frame = 0; frame < frames; frame++) {
#pragma omp single
        create_tasks();
    }
    kerf_roi_end();
}

static inline void print_checksum(const char *what, const void *data, size_t length) {
    printf("%s: checksum %08x\n", what, checksum(CHECKSUM_START, data, length));
}
