/* decode FILE: the manual's program that reads a file. It undoes a difference filter and prints a checksum. */
#include <stdio.h>

static unsigned char row[4096];

__attribute__((noinline)) unsigned decode(unsigned char *bytes, size_t count) {
    unsigned sum = 0;
    for (size_t i = 3; i < count; i++)
        sum = 31 * sum + (bytes[i] += bytes[i - 3]);
    return sum;
}

int main(int argc, char **argv) {
    FILE *file = argc > 1 ? fopen(argv[1], "rb") : NULL;
    if (!file)
        return 1;
    printf("%u\n", decode(row, fread(row, 1, sizeof row, file)));
    return 0;
}
