// Writes after reads that hide behind a pointer moved in bytes, a change of type or an exit handler.
#include <stdio.h>
#include <stdlib.h>

#define APART __attribute__((noinline)) static

static int first = 1, second = 2, sum;

static unsigned char queue[32];
static unsigned head, tail;
APART void push(int byte) { queue[head++ % 32] = ~byte; }
APART int pop(void) { return ~queue[tail++ % 32]; }

APART void bump_then_add(int **target, int *read) {
    **target += 1;
    sum += *read;
}

APART void through_a_queue(void) {
    int *sent = &first, *received;
    for (unsigned i = 0; i < sizeof sent; i++) push(((unsigned char *)&sent)[i]);
    for (unsigned i = 0; i < sizeof sent; i++) ((unsigned char *)&received)[i] = pop();
    bump_then_add(&received, &first);
}

static int *left = &first, *right = &second;
APART void swap_by_xor(unsigned char *p, unsigned char *q, int bytes) {
    for (; bytes--; p++, q++) *p ^= *q, *q ^= *p, *p ^= *q;
}

APART void through_text(void) {
    char text[32];
    snprintf(text, sizeof text, "%p", (void *)&second);
    int *parsed = (int *)strtoull(text, NULL, 16), old = second;
    *parsed = old + 5;
}

static union { int whole; float real; } cells[4];
APART int retype(int *old, float *new) {
    int value = *old;
    *new = value / 2.0f;
    return value;
}

static int level = 5, last_level;
static void reset(void) {
    level = 0;
    printf("%d\n", last_level);
}
static void nothing(void) {}
APART void at_the_end(void (*handler)(void)) { atexit(handler); }

int main(int argc, char **argv) {
    at_the_end(nothing);
    at_the_end(reset);
    through_a_queue();
    swap_by_xor((void *)&left, (void *)&right, argc * sizeof left);
    bump_then_add(&right, &first);
    through_text();
    cells[argc].whole = 7;
    printf("%d %d %d\n", first, second, sum);
    printf("%d\n", retype(&cells[argc].whole, &cells[argc].real));
    last_level = level;
}
