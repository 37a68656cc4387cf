#include <stdint.h>

struct port {
    volatile uint32_t data, state;
};

/* The address goes through memory, as in a vendor's driver. */
struct port *volatile port = (struct port *)0x40004000;

#define SENSOR (*(volatile uint16_t *)0x50000400)
#define SCRATCH (*(volatile uint32_t *)0xe000ed00)

static void put(char character) {
    while (!(port->state & 2)) {
    }
    port->data = character;
}

int sample(int times) {
    __asm__ volatile("cpsid i\n\tdsb" ::: "memory");
    for (int i = 0; i < times; i++) {
        uint16_t value = SENSOR;
        SCRATCH += value;
        put('0' + value);
    }
    __asm__ volatile("cpsie i" ::: "memory");
    return SCRATCH;
}
