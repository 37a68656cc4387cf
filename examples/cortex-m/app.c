/* An ordinary program, which knows nothing of power failures. It updates persistent data in place. */

#include "board.h"

enum { CELLS = 256, ROUNDS = 40 };

/* These survive a failure. The hook saves the other variables. */
PERSISTENT static uint32_t cells[CELLS];
PERSISTENT static uint32_t histogram[16];

static uint32_t state = 2463534242u;

static uint32_t next(void) {
    state ^= state << 13;
    state ^= state >> 17;
    return state ^= state << 5;
}

static void sort(void) {
    for (int i = 1; i < CELLS; i++) {
        uint32_t moved = cells[i];
        int j = i;
        for (; j > 0 && cells[j - 1] > moved; j--)
            cells[j] = cells[j - 1];
        cells[j] = moved;
    }
}

int main(void) {
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < CELLS; i++)
            cells[i] += next() >> (i % 8);
        sort();
        for (int i = 0; i < CELLS; i++)
            histogram[cells[i] % 16] += i;
    }
    uint32_t digest = 0;
    for (int i = 0; i < CELLS; i++)
        digest = digest * 31 + cells[i] + histogram[i % 16];

    /* Output cannot be undone, so it waits for a steady supply. */
    stop_failures();
    print_number("digest", digest);
    return 0;
}
