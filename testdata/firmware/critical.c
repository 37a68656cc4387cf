/* A main for the Cortex-M example, which resets the board twice in a critical section. */

#include <kerf.h>

#include "board.h"

PERSISTENT static volatile int resets;
PERSISTENT static int count;

KERF_NO_CHECKPOINT static void reset_if(int wanted) {
    if (resets != wanted)
        return;
    resets++;
    stop_failures();
    *(volatile uint32_t *)0xe000ed0c = 0x05fa0004;
    for (;;) {
    }
}

int main(void) {
    uint32_t primask, basepri;
    __asm__ volatile("cpsid i\nmsr basepri, %0" : : "r"(0x40) : "memory");
    count++;
    reset_if(0);
    count++;
    reset_if(1);
    __asm__ volatile("mrs %0, primask\nmrs %1, basepri" : "=r"(primask), "=r"(basepri));
    print_number("masks", primask + basepri);
    print_number("count", count);
    return 0;
}
