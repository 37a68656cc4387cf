/* The manual's program that needs no input. */
#include <stdio.h>

int counts[16];

int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }

int main(void) {
    for (int i = 0; i < 100; i++)
        counts[fib(i % 10) % 16]++;
    printf("%d\n", counts[1]);
    return 0;
}
