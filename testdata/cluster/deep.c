/* Ways to run for long without passing a loop. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static volatile long sink;
long odd(long n, long sum);

__attribute__((noinline)) long even(long n, long sum) {
    return n == 0 ? sum : odd(n - 1, sum + 1);
}

__attribute__((noinline)) long odd(long n, long sum) {
    return n == 0 ? sum : even(n - 1, sum + 2);
}

__attribute__((noinline)) static long descend(long n) {
    if (n == 0)
        return 0;
    long below = descend(n - 1);
    sink += below;
    return sink & 1;
}

static char words[20000][4];

int main(void) {
    for (int at = 0; at < 20000; at++)
        words[at][0] = (char)('a' + at * 7 % 26);
    qsort(words, 20000, 4, (int (*)(const void *, const void *))strcmp);
    printf("%ld %ld %s\n", even(10000000, 0), descend(300000), words[19999]);
    return 0;
}
