// Loops and blocks that can do with fewer cuts. Each says which remarks it must get. main runs them on operands that
// are apart, that coincide and that overlap in part, for lengths on both sides of every unrolling.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CASE __attribute__((noinline)) void

typedef int loose_int __attribute__((aligned(1), may_alias));
struct pair { long key, value; };
struct machine { long stack[64]; int depth; };

// Unrolled Clustered
CASE scale(int *a, int n) {
    for (int i = 0; i < n; i++) a[i] = a[i] * 3 + 1;
}

// Versioned
CASE copy(unsigned char *to, const unsigned char *from, int n) {
    for (int i = 0; i < n; i++) to[i] = from[i] + 1;
}

// Versioned
CASE copy_down(int *to, const int *from, int n) {
    while (n--) *to-- = *from-- ^ 5;
}

// Versioned
CASE scatter(unsigned char *to, const unsigned char *from, int step, int n) {
    for (int i = 0; i < n; i++, to += step) to[0] = from[i], to[1] = 7;
}

// Versioned Unrolled Clustered
CASE accumulate(int *to, const int *from, int n) {
    for (int i = 0; i < n; i++) to[i] += from[i];
}

// Versioned Promoted
CASE total(int *sum, const int *from, int n) {
    for (int i = 0; i < n; i++) sum[0] += from[i], sum[1] ^= from[i];
}

// Unrolled Clustered
CASE histogram(int *counts, const int *from, int n) {
    for (int i = 0; i < n; i++) counts[(from[i] >> 3) & 3] += i;
}

// Unrolled Clustered
CASE clamp_until(int *a, int n, int stop) {
    for (int i = 0; i < n && a[i] != stop; i++) {
        if (a[i] & 4) a[i] = i;
    }
}

// Clustered
CASE mixed_sizes(loose_int *word, unsigned char *byte, short *half) {
    *word += 0x01010101, *byte ^= 0x55, *word *= 3, *half -= 9;
}

// nothing
CASE reverse(struct pair *low, struct pair *high) {
    for (; low < high; low++, high--) {
        struct pair kept = *low;
        *low = *high, *high = kept;
    }
}

// Promoted
CASE count_odd(int *count, const long *from, long *marks, int n) {
    for (int i = 0; i < n; i++) {
        if (__builtin_expect(from[i] % 11 == 0, 0)) printf("%d ", *count), *count *= 2;
        if (from[i] & 1) ++*count;
        if (__builtin_expect(from[i] % 7 == 0, 0)) marks[i] = i;
    }
}

// Unrolled Clustered
CASE interpret(struct machine *m, const unsigned char *restrict code) {
    for (;; code++) {
        switch (*code) {
        case 0: m->stack[m->depth++ & 63] = code[1]; break;
        case 1: m->stack[m->depth-- & 63] += 3; break;
        case 2: m->stack[++m->depth & 63] *= 5; break;
        case 3: m->stack[(m->depth += 2) & 63] ^= 9; break;
        case 4: m->stack[(m->depth -= 3) & 63] -= 1; break;
        case 5: printf("%d ", m->depth), m->depth ^= 1; break;
        case 6: m->stack[(m->depth *= 3) & 63] |= 16; break;
        case 7: m->stack[(m->depth /= 2) & 63] >>= 1; break;
        default: return;
        }
    }
}

// nothing
__attribute__((minsize)) CASE small(int *to, const int *from, int n) {
    for (int i = 0; i < n; i++) to[i] += from[i];
}

static unsigned char *memory;
static unsigned hash;

static void absorb(void) {
    for (int i = 0; i < 1024; i++) hash = hash * 31 + memory[i];
}

int main(void) {
    static const int lengths[] = {0, 1, 2, 7, 8, 9, 17, 33};
    memory = malloc(1024);
    int *words = (int *)memory + 96;
    unsigned char *bytes = memory + 384;
    for (int i = 0; i < 1024; i++) memory[i] = i * 37 + (i >> 3);
    for (int at = 0; at < 8; at++) {
        int n = lengths[at];
        scale(words, n), absorb();
        clamp_until(words, n, words[n / 2 + 3]), absorb();
        reverse((struct pair *)memory, (struct pair *)memory + n), absorb();
        const int gaps[] = {-n - 1, -n, 1 - n, -2, -1, 0, 1, 2, n - 1, n, n + 1};
        for (int g = 0; g < 11; g++) {
            int gap = gaps[g];
            copy(bytes, bytes + gap, n);
            copy_down(words, words + gap, n);
            scatter(bytes, bytes + gap, 3, n), scatter(bytes, bytes + gap, -2, n), scatter(bytes, bytes + gap, 0, n);
            accumulate(words, words + gap, n);
            total(words, words + gap, n);
            histogram(words, words + gap, n);
            mixed_sizes((loose_int *)(bytes + 1), bytes + gap + 3, (short *)bytes + g % 4);
            small(words, words + gap, n);
            absorb();
        }
        printf("%08x\n", hash);
    }
    struct machine *m = calloc(1, sizeof *m);
    unsigned char code[101];
    for (int i = 0; i < 100; i++) code[i] = (hash = hash * 1103515245 + 12345) >> 16 & 7;
    code[100] = 8;
    interpret(m, code);
    for (int i = 0; i < 32; i++) m->stack[i] += i;
    count_odd(&m->depth, m->stack, m->stack + 32, 32), count_odd(0, m->stack, 0, 0);
    memcpy(memory, m, sizeof *m), absorb();
    printf("%08x\n", hash);
}
