/* motion [FRAMES]: a video encoder's prediction. Each block is predicted from the frame before and from its
   own neighbours, and a third task keeps the better residual. */
#include "image.h"

enum { BLOCK = 16, ACROSS = 11, DOWN = 9, BLOCKS = ACROSS * DOWN, RANGE = 8 };
enum { COLUMNS = ACROSS * BLOCK + 2 * RANGE, ROWS = DOWN * BLOCK + 2 * RANGE };

static uint8_t before[ROWS][COLUMNS], now[ROWS][COLUMNS];
static int16_t residuals[BLOCKS][BLOCK][BLOCK];

static struct vector { int dx, dy, error; } vectors[BLOCKS];
static struct plane { int middle, slope_x, slope_y, error; } planes[BLOCKS];

static int left_of(int block) {
    return RANGE + block % ACROSS * BLOCK;
}

static int top_of(int block) {
    return RANGE + block / ACROSS * BLOCK;
}

/* The sum of absolute differences, or any sum of at least `limit`. */
static int mismatch(int left, int top, int dx, int dy, int limit) {
    int sum = 0;
    for (int y = top; y < top + BLOCK && sum < limit; y++)
        for (int x = left; x < left + BLOCK; x++)
            sum += abs(now[y][x] - before[y + dy][x + dx]);
    return sum;
}

/* The three-step search. */
static void search(int block) {
    int left = left_of(block), top = top_of(block);
    struct vector best = {0, 0, mismatch(left, top, 0, 0, INT32_MAX)};
    for (int step = RANGE / 2; step > 0; step /= 2) {
        struct vector centre = best;
        for (int dy = centre.dy - step; dy <= centre.dy + step; dy += step) {
            for (int dx = centre.dx - step; dx <= centre.dx + step; dx += step) {
                if (dx == centre.dx && dy == centre.dy)
                    continue;
                int error = mismatch(left, top, dx, dy, best.error);
                if (error < best.error)
                    best = (struct vector){dx, dy, error};
            }
        }
    }
    vectors[block] = best;
}

static int on_plane(const struct plane *plane, int x, int y) {
    return to_pixel((plane->middle + plane->slope_x * (x - 7) + plane->slope_y * (y - 7) + 16) >> 5);
}

/* Fits a plane to the pixels above the block and to its left. */
static void fit_plane(int block) {
    int left = left_of(block), top = top_of(block), across = 0, down = 0;
    for (int i = 1; i <= BLOCK / 2; i++) {
        across += i * (now[top - 1][left + 7 + i] - now[top - 1][left + 7 - i]);
        down += i * (now[top + 7 + i][left - 1] - now[top + 7 - i][left - 1]);
    }
    int middle = 16 * (now[top - 1][left + BLOCK - 1] + now[top + BLOCK - 1][left - 1]);
    struct plane plane = {middle, (5 * across + 32) >> 6, (5 * down + 32) >> 6, 0};
    for (int y = 0; y < BLOCK; y++)
        for (int x = 0; x < BLOCK; x++)
            plane.error += abs(now[top + y][left + x] - on_plane(&plane, x, y));
    planes[block] = plane;
}

static void subtract(int block) {
    int left = left_of(block), top = top_of(block);
    struct vector vector = vectors[block];
    struct plane plane = planes[block];
    for (int y = 0; y < BLOCK; y++) {
        for (int x = 0; x < BLOCK; x++) {
            int predicted = plane.error < vector.error ? on_plane(&plane, x, y)
                                                       : before[top + y + vector.dy][left + x + vector.dx];
            residuals[block][y][x] = now[top + y][left + x] - predicted;
        }
    }
}

static void create_tasks(void) {
    for (int block = 0; block < BLOCKS; block++) {
#pragma omp task depend(out : vectors[block])
        search(block);
#pragma omp task depend(out : planes[block])
        fit_plane(block);
#pragma omp task depend(in : vectors[block], planes[block])
        subtract(block);
    }
}

int main(int argc, char **argv) {
    photograph(before, COLUMNS, ROWS, 1, 0, 0);
    /* The upper half of the scene moves one way and the lower half another. */
    photograph(now, COLUMNS, ROWS / 2, 1, 3, 2);
    photograph(now[ROWS / 2], COLUMNS, ROWS / 2, 1, 6, ROWS / 2 - 5);
    process_frames(argc, argv, create_tasks);
    print_checksum("vectors", vectors, sizeof vectors);
    print_checksum("residuals", residuals, sizeof residuals);
    return 0;
}
