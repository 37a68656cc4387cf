/* Does the work of its second argument in each of two regions, and that of its first around them. */
#include <kerf.h>
#include <stdlib.h>

static volatile int counter;

__attribute__((noinline)) static void work(int steps) {
    while (steps--)
        counter++;
}

int main(int argc, char **argv) {
    int outside = atoi(argv[1]), inside = atoi(argv[2]);
    work(outside);
    kerf_roi_begin();
    kerf_roi_begin();
    kerf_roi_end();
    work(inside);
    kerf_roi_end();
    work(outside);
    kerf_roi_begin();
    work(inside);
    if (argc > 3)
        exit(0);
    kerf_roi_end();
    return 0;
}
