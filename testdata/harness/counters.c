/* Each increment needs a cut of its own, and the output shows when one is repeated. */
#include <stdio.h>

int steps, histogram[4];

__attribute__((noinline)) void record(int value) { histogram[value % 4]++; }

int main(int argc, char **argv) {
    (void)argv;
    steps += argc;
    for (int i = 0; i < 10 * argc; i++)
        record(i * i);
    printf("%d %d %d\n", steps, histogram[0], histogram[1]);
    return 0;
}
