// Long stretches that need no cut for their accesses. Prints its result, and the most cycles between two cuts at 100 MHz.
#include <stdio.h>
#include <string.h>
#include <time.h>

#define APART __attribute__((noinline))
#define FOUR(step) step step step step

static long longest, last = -1;
unsigned table[64] = {1, 2, 3};

static long cycles(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 100000000 + now.tv_nsec / 10;
}

APART void kerf_checkpoint(void) {
    long now = cycles();
    if (last >= 0 && now - last > longest) longest = now - last;
    last = cycles();
}

APART unsigned sum(unsigned s, int n) {
    for (int i = 0; i < n; i++) s = s * 5 + table[i & 63];
    return s;
}

APART unsigned nest(unsigned s, int n) {
    for (int i = 0; i < n; i++) {
        for (unsigned j = s % 5; j; j--) s = s * 3 + table[j];
        s = i & 1 ? sum(s, i % 7) : s / (i + 1) + 77;
    }
    return s;
}

APART unsigned straight(unsigned s) {
    FOUR(FOUR(FOUR(s = s * s / (s % 251 + 1) + 12345;)))
    return s;
}

APART unsigned descend(unsigned s, int n) { return n ? descend(s + n, n - 1) * 3 ^ s : s; }

APART unsigned tangled(unsigned s, int n) {
    if (s & 1) goto odd;
    while (n-- > 0) {
        s = s * 7 + 1;
    odd:
        s ^= s >> 3;
    }
    return s;
}

struct page { unsigned words[1500]; } pages[2];

APART unsigned copies(unsigned s, int n) {
    memset(&pages[0], s, sizeof *pages);
    pages[0].words[s % 1000] = n;
    pages[1] = pages[0];
    unsigned local[700];
    memcpy(local, pages[1].words, sizeof local);
    for (int i = 0; i < 700; i += 7) local[i] += i;
    memmove(local + 1, local, n);
    memmove(local, local + 3, n);
    for (int i = 0; i < 700; i++) s = s * 3 + local[i] + pages[1].words[i + 800];
    return s;
}

int main(int count, char **words) {
    kerf_checkpoint();
    unsigned s = strlen(words[0]);
    s = tangled(descend(straight(nest(sum(s, 9000 * count), 500 * count)), 300 * count), 2000 * count);
    s = copies(s, 2001 * count);
    kerf_checkpoint();
    printf("%u %ld\n", s, longest);
}
