/* Generated inputs that are neither constant nor pure noise, so that codecs take their usual paths. */
#pragma once

#include "common.h"

/* A square picture: gradients, rings, a tiled patch with hard edges, and some grain. */
static inline unsigned char *sample_picture(int side, int channels) {
    unsigned char *pixels = allocate((size_t)side * side, channels);
    uint64_t seed = 1;
    for (int y = 0; y < side; y++) {
        for (int x = 0; x < side; x++) {
            unsigned char *pixel = pixels + ((size_t)y * side + x) * channels;
            int dx = x - side / 3, dy = y - side / 2;
            int ring = abs((dx * dx + dy * dy) / side % 128 - 64);
            int tiled = x > side / 2 && y < side / 2;
            int grain = tiled ? 0 : next_random(&seed) % 8;
            pixel[0] = 180 * x / side + ring + grain;
            pixel[1] = tiled ? (x / 12 + y / 12) % 2 * 200 : 240 * y / side + grain;
            pixel[2] = 40 + 3 * ring + grain;
            if (channels == 4)
                pixel[3] = 255 - ring;
        }
    }
    return pixels;
}

/* `length` characters of made-up words, a few of them frequent and most of them rare. */
static inline char *sample_text(size_t length) {
    static const char syllables[16][3] = {"ka", "to", "ri", "en", "mu", "sa", "lo", "ne",
                                          "di", "or", "pe", "an", "vi", "th", "gu", "st"};
    char *text = allocate(length + 16, 1);
    uint64_t seed = 2;
    for (size_t used = 0; used < length;) {
        uint32_t choice = next_random(&seed);
        uint32_t word = next_random(&seed) % (8u << choice % 12);
        do {
            text[used++] = syllables[word % 16][0];
            text[used++] = syllables[word % 16][1];
            word /= 16;
        } while (word);
        text[used++] = choice % 11 ? ' ' : '\n';
    }
    text[length] = '\0';
    return text;
}
