/* options [PATHS]: prices an Asian option. One generator feeds all paths, and the sum keeps its order. */
#include "../corpus/common.h"

#include <kerf.h>
#include <math.h>

enum { DAYS = 24 };

int main(int argc, char **argv) {
    int paths = size_argument(argc, argv, 1, 1500);
    uint64_t seed = 5;
    double total = 0;
    kerf_roi_begin();
    for (int path = 0; path < paths; path++) {
        uint32_t draws[2 * DAYS];
        for (int i = 0; i < 2 * DAYS; i++)
            draws[i] = next_random(&seed);
        double price = 100, sum = 0;
        for (int day = 0; day < DAYS; day++) {
            double radius = sqrt(-2 * log((draws[2 * day] + 1.0) / 0x1p31));
            price *= exp(0.0002 + 0.02 * radius * cos(2 * M_PI * draws[2 * day + 1] / 0x1p31));
            sum += price;
        }
        total += fmax(sum / DAYS - 100, 0);
    }
    kerf_roi_end();
    printf("price %a\n", total / paths);
    return 0;
}
