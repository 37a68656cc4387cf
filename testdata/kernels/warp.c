/* warp [FRAMES]: straightens a photographed page. Luma is interpolated, and chroma, which has half the
   resolution, is taken from the nearest sample. No task waits for another. */
#include "image.h"

enum { WIDTH = 240, HEIGHT = 240, ONE = 256 };

static uint8_t luma[HEIGHT][WIDTH], chroma[HEIGHT / 2][WIDTH / 2][2];
static uint8_t new_luma[HEIGHT][WIDTH], new_chroma[HEIGHT / 2][WIDTH / 2][2];

/* The perspective: a matrix that takes (x, y, 1) to the source's coordinates, in units of 1 / ONE. */
static const int view[3][3] = {{15100, 1500, 60000}, {-900, 15600, 290000}, {3, 5, 16384}};

struct point { int x, y; };

static struct point source_of(int x, int y) {
    int depth = (view[2][0] * x + view[2][1] * y + view[2][2]) >> 4;
    int u = 16 * (view[0][0] * x + view[0][1] * y + view[0][2]) / depth;
    int v = 16 * (view[1][0] * x + view[1][1] * y + view[1][2]) / depth;
    return (struct point){clamp(u, 0, (WIDTH - 1) * ONE - 1), clamp(v, 0, (HEIGHT - 1) * ONE - 1)};
}

static void warp_luma(int y) {
    for (int x = 0; x < WIDTH; x++) {
        struct point from = source_of(x, y);
        const uint8_t *upper = &luma[from.y / ONE][from.x / ONE], *lower = &luma[from.y / ONE + 1][from.x / ONE];
        int right = from.x % ONE, down = from.y % ONE;
        int above = upper[0] * (ONE - right) + upper[1] * right, below = lower[0] * (ONE - right) + lower[1] * right;
        new_luma[y][x] = (above * (ONE - down) + below * down) / (ONE * ONE);
    }
}

static void warp_chroma(int y) {
    for (int x = 0; x < WIDTH / 2; x++) {
        struct point from = source_of(2 * x, 2 * y);
        memcpy(new_chroma[y][x], chroma[from.y / (2 * ONE)][from.x / (2 * ONE)], 2);
    }
}

static void create_tasks(void) {
    for (int y = 0; y < HEIGHT; y++) {
#pragma omp task
        warp_luma(y);
        if (y % 2 == 0) {
#pragma omp task
            warp_chroma(y / 2);
        }
    }
}

int main(int argc, char **argv) {
    photograph(luma, WIDTH, HEIGHT, 1, 0, 0);
    photograph(chroma, WIDTH / 2, HEIGHT / 2, 2, 500, 0);
    process_frames(argc, argv, create_tasks);
    print_checksum("luma", new_luma, sizeof new_luma);
    print_checksum("chroma", new_chroma, sizeof new_chroma);
    return 0;
}
