/* Of 1,000 rounds, 100 call `rare`. */
#include <stdio.h>

static int total;

__attribute__((noinline)) void rare(int i) { total += i; }

int main(void) {
    for (int i = 0; i < 1000; i++)
        if (i % 10 == 0)
            rare(i);
    printf("%d\n", total);
    return 0;
}
