/* A double-buffered checkpoint for a Cortex-M3 or later, without a floating-point unit.
 *
 * A checkpoint goes to the buffer that is not in use, and one store then makes it the current one. A failure
 * before that store leaves the older checkpoint whole. */

#include <kerf.h>

#include "board.h"

enum { MOST_WORDS = 1024 };

extern uint32_t ram_start[], bss_end[], stack_top[];

struct checkpoint {
    uint32_t *stack_pointer;
    /* The variables, then the stack. */
    uint32_t words[MOST_WORDS];
};

PERSISTENT static struct checkpoint buffers[2];
/* Null until the first checkpoint: persistent memory starts as zeros. */
PERSISTENT __attribute__((used)) static struct checkpoint *volatile current;

static volatile uint32_t *save_words(volatile uint32_t *to, const uint32_t *from, const uint32_t *end) {
    while (from < end)
        *to++ = *from++;
    return to;
}

KERF_NO_CHECKPOINT __attribute__((used)) static void save(uint32_t *stack_pointer) {
    volatile struct checkpoint *spare = &buffers[current == &buffers[0]];
    if ((bss_end - ram_start) + (stack_top - stack_pointer) > MOST_WORDS)
        __builtin_trap();
    spare->stack_pointer = stack_pointer;
    save_words(save_words(spare->words, ram_start, bss_end), stack_pointer, stack_top);
    current = (struct checkpoint *)spare;
}

/* How the hook and the restore both end. */
#define RESUME \
    "pop {r1-r11, lr}\n" \
    "msr basepri, r1\n" \
    "msr faultmask, r2\n" \
    "msr primask, r3\n" \
    "bx lr\n"

/* The caller has given up r0 to r3 and r12. The rest go on the stack, and are saved with it. So do the interrupt
 * masks, as a cut may be in a critical section. */
__attribute__((naked)) void kerf_checkpoint(void) {
    __asm__("mrs r1, basepri\n"
            "mrs r2, faultmask\n"
            "mrs r3, primask\n"
            "push {r1-r11, lr}\n"
            "mov r0, sp\n"
            "bl save\n"
            RESUME);
}

/* It overwrites the stack that it runs on, so it keeps everything in registers. */
__attribute__((naked)) void restore_checkpoint(void) {
    __asm__("ldr r0, =current\n"
            "ldr r0, [r0]\n"
            "cbnz r0, 1f\n"
            "bx lr\n"
            "1: ldr r1, [r0], #4\n"
            "mov sp, r1\n"
            "ldr r1, =ram_start\n"
            "ldr r2, =bss_end\n"
            "bl 2f\n"
            "mov r1, sp\n"
            "ldr r2, =stack_top\n"
            "bl 2f\n"
            RESUME
            "2: cmp r1, r2\n"
            "it hs\n"
            "bxhs lr\n"
            "ldr r3, [r0], #4\n"
            "str r3, [r1], #4\n"
            "b 2b\n"
            ".ltorg");
}
