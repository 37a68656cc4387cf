/* Arm's MPS2 board, as qemu has it: a serial port, and a timer that stands in for a failing supply. */

#include "board.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define UART_DATA REGISTER(0x40004000)
#define UART_STATE REGISTER(0x40004004)
#define UART_CONTROL REGISTER(0x40004008)
#define TIMER_CONTROL REGISTER(0xe000e010)
#define TIMER_RELOAD REGISTER(0xe000e014)
#define TIMER_VALUE REGISTER(0xe000e018)
#define RESET_CONTROL REGISTER(0xe000ed0c)

/* How many failures to imitate, the most ticks between two, and the seed of those times. */
#ifndef FAILURES
#define FAILURES 1000
#endif
#ifndef LONGEST_LIFE
#define LONGEST_LIFE 4096
#endif
#ifndef SEED
#define SEED 1
#endif

PERSISTENT uint32_t failures;

static void put(char character) {
    while (UART_STATE & 1) {
    }
    UART_DATA = character;
}

void print_number(const char *label, uint32_t number) {
    char digits[10];
    int count = 0;
    UART_CONTROL = 1;
    while (*label)
        put(*label++);
    put(' ');
    do
        digits[count++] = '0' + number % 10;
    while (number /= 10);
    while (count)
        put(digits[--count]);
    put('\n');
}

void start_failures(void) {
    if (failures >= FAILURES)
        return;
    uint32_t mixed = (failures + SEED * 1000003u) * 2654435761u;
    TIMER_RELOAD = 1 + (mixed ^ mixed >> 15) * 2246822519u / (UINT32_MAX / LONGEST_LIFE);
    TIMER_VALUE = 0;
    TIMER_CONTROL = 7;
}

void stop_failures(void) {
    TIMER_CONTROL = 0;
}

void SysTick_Handler(void) {
    failures++;
    RESET_CONTROL = 0x05fa0004;
    for (;;) {
    }
}
