/* corners [FRAMES]: Harris's corner detector, in three passes over tiles with a wait after each. */
#include "image.h"

enum { TILE_WIDTH = 32, TILE_HEIGHT = 8, ACROSS = 5, TILES = 75, BORDER = 2, THRESHOLD = 2000 };
enum { COLUMNS = ACROSS * TILE_WIDTH + 2 * BORDER, ROWS = TILES / ACROSS * TILE_HEIGHT + 2 * BORDER };

static uint8_t image[ROWS][COLUMNS], corners[ROWS][COLUMNS];
static int8_t slope_x[ROWS][COLUMNS], slope_y[ROWS][COLUMNS];
static int32_t response[ROWS][COLUMNS];

#define EACH_PIXEL(tile)                                                                          \
    for (int top = BORDER + (tile) / ACROSS * TILE_HEIGHT, y = top; y < top + TILE_HEIGHT; y++) \
        for (int left = BORDER + (tile) % ACROSS * TILE_WIDTH, x = left; x < left + TILE_WIDTH; x++)

/* Scharr's operator. */
static void differentiate(int tile) {
    EACH_PIXEL(tile) {
        const uint8_t *above = &image[y - 1][x], *here = &image[y][x], *below = &image[y + 1][x];
        slope_x[y][x] = (3 * (above[1] - above[-1] + below[1] - below[-1]) + 10 * (here[1] - here[-1])) >> 5;
        slope_y[y][x] = (3 * (below[-1] - above[-1] + below[1] - above[1]) + 10 * (below[0] - above[0])) >> 5;
    }
}

static void respond(int tile) {
    EACH_PIXEL(tile) {
        int xx = 0, xy = 0, yy = 0;
        for (int i = y - 1; i <= y + 1; i++) {
            for (int j = x - 1; j <= x + 1; j++) {
                xx += slope_x[i][j] * slope_x[i][j];
                xy += slope_x[i][j] * slope_y[i][j];
                yy += slope_y[i][j] * slope_y[i][j];
            }
        }
        xx >>= 4, xy >>= 4, yy >>= 4;
        response[y][x] = xx * yy - xy * xy - (xx + yy) * (xx + yy) / 25;
    }
}

static void keep_peaks(int tile) {
    EACH_PIXEL(tile) {
        int peak = response[y][x] > THRESHOLD;
        for (int i = y - 2; peak && i <= y + 2; i++)
            for (int j = x - 2; j <= x + 2; j++)
                peak &= response[i][j] <= response[y][x];
        corners[y][x] = peak;
    }
}

static void create_tasks(void) {
    for (int tile = 0; tile < TILES; tile++) {
#pragma omp task
        differentiate(tile);
    }
#pragma omp taskwait
    for (int tile = 0; tile < TILES; tile++) {
#pragma omp task
        respond(tile);
    }
#pragma omp taskwait
    for (int tile = 0; tile < TILES; tile++) {
#pragma omp task
        keep_peaks(tile);
    }
}

int main(int argc, char **argv) {
    photograph(image, COLUMNS, ROWS, 1, 0, 0);
    process_frames(argc, argv, create_tasks);
    print_checksum("response", response, sizeof response);
    print_checksum("corners", corners, sizeof corners);
    return 0;
}
