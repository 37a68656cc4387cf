/* primes [COUNT]: tests odd numbers by Miller and Rabin's method, and packs the primes into an array. */
#include "../corpus/common.h"

#include <kerf.h>

static int passes(uint64_t n, uint64_t base) {
    int twos = __builtin_ctzll(n - 1);
    uint64_t x = 1;
    for (uint64_t exponent = (n - 1) >> twos; exponent; exponent /= 2, base = base * base % n)
        if (exponent & 1)
            x = x * base % n;
    if (x == 1)
        return 1;
    while (x != n - 1 && --twos)
        x = x * x % n;
    return x == n - 1;
}

int main(int argc, char **argv) {
    int count = size_argument(argc, argv, 1, 6000);
    uint32_t *primes = allocate(count, sizeof *primes), *end = primes;
    kerf_roi_begin();
    for (uint32_t n = 1000000001; n < 1000000001 + 2u * count; n += 2)
        if (passes(n, 2) && passes(n, 7) && passes(n, 61))
            *end++ = n;
    kerf_roi_end();
    printf("%td primes, checksum %08x\n", end - primes, checksum(CHECKSUM_START, primes, (end - primes) * sizeof *end));
    return 0;
}
