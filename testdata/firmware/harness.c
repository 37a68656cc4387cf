/* A main for the Cortex-M example's board that says which calls reach the hook. */

#include "board.h"

void direct(void), A_IRQHandler(void), B_IRQHandler(void), C_IRQHandler(void), D_IRQHandler(void), E_IRQHandler(void),
    F_IRQHandler(void), G_IRQHandler(void), H_IRQHandler(void), I_IRQHandler(void), SystemInit(void);
extern void (*__init_array_start[])(void);

static volatile int cuts;

void kerf_checkpoint(void) { cuts++; }
void restore_checkpoint(void) {}
void foreign(void (*callback)(void)) { callback(); }

static int cuts_in(void (*function)(void)) {
    cuts = 0;
    function();
    return cuts;
}

int main(void) {
    void (*uncut[])(void) = {A_IRQHandler, B_IRQHandler, C_IRQHandler, D_IRQHandler, E_IRQHandler, F_IRQHandler,
                             G_IRQHandler, H_IRQHandler, I_IRQHandler, SystemInit, __init_array_start[0]};
    int wrong = 0;
    for (unsigned i = 0; i < sizeof uncut / sizeof *uncut; i++)
        wrong |= (cuts_in(uncut[i]) != 0 || cuts_in(direct) == 0) << i;
    print_number("wrong", wrong);
    return 0;
}
