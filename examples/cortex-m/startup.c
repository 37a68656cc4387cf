/* The vector table and the start-up code. kerf finds both by their names. */

#include "board.h"

extern uint32_t ram_start[], data_end[], data_image[], bss_end[], stack_top[];
extern void (*__init_array_start[])(void), (*__init_array_end[])(void);

int main(void);
void SysTick_Handler(void);

/* Asks the debugger, or qemu, to end the run. */
static void leave(uint32_t succeeded) {
    register uint32_t operation __asm__("r0") = 0x18, reason __asm__("r1") = succeeded ? 0x20026 : 0x20023;
    __asm__ volatile("bkpt 0xab" : : "r"(operation), "r"(reason) : "memory");
}

void HardFault_Handler(void) {
    leave(0);
}

void Reset_Handler(void) {
    /* Real RAM forgets. qemu's does not, so spoil the stack, apart from this function's frame. */
    for (volatile uint32_t *word = stack_top - 128; word < stack_top - 16; word++)
        *word = 0xdeadbeef;
    for (volatile uint32_t *word = ram_start; word < bss_end; word++)
        *word = word < data_end ? data_image[word - ram_start] : 0;
    for (void (**constructor)(void) = __init_array_start; constructor < __init_array_end; constructor++)
        (*constructor)();

    start_failures();
    restore_checkpoint();
    int status = main();
    print_number("failures", failures);
    leave(status == 0);
}

__attribute__((section(".isr_vector"), used)) static const void *const vectors[16] = {
    stack_top,
    Reset_Handler,
    [3] = HardFault_Handler,
    [15] = SysTick_Handler,
};
