/* The manual's firmware: it waits for a sensor, and writes a digit for each reading. */
#define REGISTER(address) (*(volatile unsigned *)(address))

void sample(int count) {
    while (count--) {
        while (!(REGISTER(0x40004004) & 2)) {}
        REGISTER(0x40004000) = '0' + REGISTER(0x50000400) % 10;
    }
}
