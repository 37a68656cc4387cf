// Every way to use the stack, with writes after reads on it and off it.
#include <alloca.h>
#include <math.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noinline))

struct big {
    unsigned words[12];
};

static unsigned table[64], total;
static struct big shared;
static jmp_buf escape;

APART static unsigned recurse(unsigned depth, unsigned *outer) {
    unsigned own[4] = {depth, *outer, 3, 4};
    *outer += table[depth % 64]++;
    return depth ? recurse(depth - 1, &own[depth % 4]) + own[0] + own[3] : own[1];
}

APART static unsigned grow(unsigned count) {
    unsigned sum = 0, *kept = alloca(count * sizeof *kept);
    for (unsigned round = 0; round < count; round++) {
        unsigned row[round + 2];
        for (unsigned i = 0; i < round + 2; i++)
            row[i] = i * total++;
        row[round / 2] += row[round];
        sum += kept[round] = row[round / 2];
    }
    return sum + kept[count / 2];
}

APART static unsigned by_value(struct big copy, unsigned at) {
    copy.words[at % 12] += shared.words[at % 12]++;
    shared.words[(at + 1) % 12] ^= at;
    return copy.words[at % 12] + copy.words[(at + 1) % 12];
}

APART static unsigned add_all(int count, ...) {
    va_list list;
    va_start(list, count);
    while (count--)
        total += va_arg(list, unsigned);
    va_end(list);
    return total;
}

APART static unsigned jump(unsigned n, long a, long b, long c, long d, long e, long f, long g) {
    table[n % 64] += g;
    if (n == 0)
        return a + b + c + d + e + f;
    __attribute__((musttail)) return jump(n - 1, g, a, b, c, d, e, f + n);
}

APART static void leave(unsigned depth) {
    char room[200];
    snprintf(room, sizeof room, "%u", total++);
    if (depth == 0)
        longjmp(escape, 1);
    leave(depth - strlen(room) / strlen(room));
    puts(room);
}

static int order(const void *left, const void *right) {
    total++;
    return *(const unsigned *)left % 97 - *(const unsigned *)right % 97;
}

static void on_signal(int number) {
    total += number;
}

APART static unsigned divide(unsigned n) {
    return total / (n % 3 + 1) + (int)total % (int)(n | 1) + (unsigned)sqrt(n);
}

APART unsigned left_alone(unsigned n) {
    for (unsigned i = 0; i < 40; i++)
        table[i] = table[i] * 3 + n;
    return table[n % 40];
}

static unsigned (*volatile chosen)(unsigned) = divide;

int main(void) {
    static unsigned sum, round;
    unsigned large[20000];
    memset(large, 1, sizeof large);
    signal(SIGUSR1, on_signal);
    for (round = 1; round <= 40; round++) {
        sum += recurse(round * 3, &large[round * 400]) + grow(round % 9 + 1) + by_value(shared, round);
        sum += add_all(3, round, sum, 7u) + jump(round, 1, 2, 3, 4, 5, 6, 7) + chosen(round) + left_alone(round);
        if (!setjmp(escape))
            leave(round % 4);
        raise(SIGUSR1);
        qsort(table, 12, sizeof *table, order);
        memmove(table + 1, table, round * sizeof *table);
        sum = sum * 31 + large[round * 400] + table[round] + total;
        printf("%u\n", sum);
    }
}
