/* camera [FRAMES]: develops a raw Bayer image. Each row passes through five tasks. */
#include "image.h"

#include <math.h>

enum { WIDTH = 208, HEIGHT = 150, BORDER = 2, COLUMNS = WIDTH + 2 * BORDER, ROWS = HEIGHT + 2 * BORDER };
enum { FIRST = BORDER, END = BORDER + WIDTH };

/* Even rows alternate red and green, odd ones green and blue. */
static uint8_t raw[ROWS][COLUMNS], clean[ROWS][COLUMNS];
static uint8_t rgb[HEIGHT][WIDTH][3], tone_curve[256];

/* A pixel far outside the range of its own colour's neighbours is a fault of the sensor. */
static void mend_hot_pixels(int y) {
    for (int x = FIRST; x < END; x++) {
        int around[4] = {raw[y - 2][x], raw[y + 2][x], raw[y][x - 2], raw[y][x + 2]}, low = 255, high = 0;
        for (int i = 0; i < 4; i++) {
            low = around[i] < low ? around[i] : low;
            high = around[i] > high ? around[i] : high;
        }
        clean[y][x] = clamp(raw[y][x], low, high);
    }
}

/* Lenses darken the corners. */
static void undo_vignette(int y) {
    for (int x = FIRST; x < END; x++) {
        int dx = x - COLUMNS / 2, dy = y - ROWS / 2;
        clean[y][x] = to_pixel(clean[y][x] * (256 + ((dx * dx + dy * dy) >> 8)) >> 8);
    }
}

static void demosaic(int y) {
    const uint8_t *above = clean[y - 1], *here = clean[y], *below = clean[y + 1];
    int own = y & 1 ? 2 : 0, other = 2 - own;
    for (int x = FIRST; x < END; x++) {
        uint8_t *pixel = rgb[y - BORDER][x - BORDER];
        int across = here[x - 1] + here[x + 1], down = above[x] + below[x];
        if ((x ^ y) & 1) {
            pixel[own] = across / 2, pixel[1] = here[x], pixel[other] = down / 2;
        } else {
            pixel[own] = here[x], pixel[1] = (across + down) / 4;
            pixel[other] = (above[x - 1] + above[x + 1] + below[x - 1] + below[x + 1]) / 4;
        }
    }
}

static void correct_colours(int y) {
    static const int matrix[3][3] = {{410, -115, -39}, {-59, 371, -56}, {-13, -141, 410}};
    for (int x = 0; x < WIDTH; x++) {
        uint8_t *pixel = rgb[y - BORDER][x];
        int red = pixel[0], green = pixel[1], blue = pixel[2];
        for (int c = 0; c < 3; c++)
            pixel[c] = to_pixel((matrix[c][0] * red + matrix[c][1] * green + matrix[c][2] * blue) >> 8);
    }
}

static void map_tones(int y) {
    for (int x = 0; x < WIDTH; x++)
        for (int c = 0; c < 3; c++)
            rgb[y - BORDER][x][c] = tone_curve[rgb[y - BORDER][x][c]];
}

static void create_tasks(void) {
    /* A row's colours need the row below, so they follow one row behind. */
    for (int y = BORDER; y <= BORDER + HEIGHT; y++) {
        if (y < BORDER + HEIGHT) {
#pragma omp task depend(out : clean[y])
            mend_hot_pixels(y);
#pragma omp task depend(inout : clean[y])
            undo_vignette(y);
        }
        if (y > BORDER) {
            int row = y - 1;
#pragma omp task depend(in : clean[row - 1], clean[row], clean[row + 1]) depend(out : rgb[row - BORDER])
            demosaic(row);
#pragma omp task depend(inout : rgb[row - BORDER])
            correct_colours(row);
#pragma omp task depend(inout : rgb[row - BORDER])
            map_tones(row);
        }
    }
}

int main(int argc, char **argv) {
    for (int level = 0; level < 256; level++)
        tone_curve[level] = (uint8_t)lround(255 * pow(level / 255.0, 1 / 2.2));
    for (int y = 0; y < ROWS; y++)
        for (int x = 0; x < COLUMNS; x++)
            raw[y][x] = (y * COLUMNS + x) % 389 ? scene(x, y, (x & 1) + (y & 1)) : 255;
    process_frames(argc, argv, create_tasks);
    print_checksum("picture", rgb, sizeof rgb);
    return 0;
}
