/* edges [FRAMES]: Canny's edge detector, with one step of hysteresis. Strips flow through four stages. */
#include "image.h"

enum { WIDTH = 192, HEIGHT = 128, STRIP = 2, STRIPS = HEIGHT / STRIP, BORDER = 2, WEAK = 40, STRONG = 110 };
enum { COLUMNS = WIDTH + 2 * BORDER, ROWS = HEIGHT + 2 * BORDER };

static uint8_t image[ROWS][COLUMNS], smooth[ROWS][COLUMNS], ridges[ROWS][COLUMNS], edges[ROWS][COLUMNS];
/* The gradient's magnitude, above two bits for its direction. */
static uint16_t gradient[ROWS][COLUMNS];

#define EACH_PIXEL(strip) \
    for (int y = BORDER + (strip) * STRIP; y < BORDER + ((strip) + 1) * STRIP; y++) \
        for (int x = BORDER; x < BORDER + WIDTH; x++)

static void blur(int strip) {
    static const int weights[5][5] = {
        {2, 4, 5, 4, 2}, {4, 9, 12, 9, 4}, {5, 12, 15, 12, 5}, {4, 9, 12, 9, 4}, {2, 4, 5, 4, 2}};
    EACH_PIXEL(strip) {
        int sum = 0;
        for (int i = 0; i < 5; i++)
            for (int j = 0; j < 5; j++)
                sum += weights[i][j] * image[y + i - 2][x + j - 2];
        smooth[y][x] = sum / 159;
    }
}

static void differentiate(int strip) {
    EACH_PIXEL(strip) {
        const uint8_t *above = &smooth[y - 1][x], *here = &smooth[y][x], *below = &smooth[y + 1][x];
        int gx = above[1] - above[-1] + 2 * (here[1] - here[-1]) + below[1] - below[-1];
        int gy = below[-1] - above[-1] + 2 * (below[0] - above[0]) + below[1] - above[1];
        /* 106 / 256 is the tangent of 22.5 degrees. */
        int direction = 256 * abs(gy) <= 106 * abs(gx) ? 0 : 256 * abs(gx) <= 106 * abs(gy) ? 2 : gx * gy > 0 ? 1 : 3;
        gradient[y][x] = (abs(gx) + abs(gy)) << 2 | direction;
    }
}

static void keep_ridges(int strip) {
    static const int step_x[4] = {1, 1, 0, -1}, step_y[4] = {0, 1, 1, 1};
    EACH_PIXEL(strip) {
        int magnitude = gradient[y][x] >> 2, dx = step_x[gradient[y][x] & 3], dy = step_y[gradient[y][x] & 3];
        int highest = magnitude > gradient[y + dy][x + dx] >> 2 && magnitude >= gradient[y - dy][x - dx] >> 2;
        ridges[y][x] = highest ? to_pixel(magnitude) : 0;
    }
}

static void link_edges(int strip) {
    EACH_PIXEL(strip) {
        int beside_strong = 0;
        if (ridges[y][x] >= WEAK)
            for (int i = -1; i <= 1; i++)
                for (int j = -1; j <= 1; j++)
                    beside_strong |= ridges[y + i][x + j] >= STRONG;
        edges[y][x] = beside_strong ? 255 : 0;
    }
}

/* The first row of a strip stands for the strip. The border's rows stand for strips -1 and STRIPS. */
#define STRIP_OF(plane, strip) plane[BORDER + (strip) * STRIP][0]
#define AROUND(plane, strip) STRIP_OF(plane, strip - 1), STRIP_OF(plane, strip), STRIP_OF(plane, strip + 1)

static void create_tasks(void) {
    for (int s = 0; s < STRIPS; s++) {
#pragma omp task depend(out : STRIP_OF(smooth, s))
        blur(s);
    }
    for (int s = 0; s < STRIPS; s++) {
#pragma omp task depend(in : AROUND(smooth, s)) depend(out : STRIP_OF(gradient, s))
        differentiate(s);
    }
    for (int s = 0; s < STRIPS; s++) {
#pragma omp task depend(in : AROUND(gradient, s)) depend(out : STRIP_OF(ridges, s))
        keep_ridges(s);
    }
    for (int s = 0; s < STRIPS; s++) {
#pragma omp task depend(in : AROUND(ridges, s))
        link_edges(s);
    }
}

int main(int argc, char **argv) {
    photograph(image, COLUMNS, ROWS, 1, 0, 0);
    process_frames(argc, argv, create_tasks);
    print_checksum("edges", edges, sizeof edges);
    return 0;
}
