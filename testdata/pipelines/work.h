/* What the tests of pipelines share: work that carries nothing, a fold that keeps order, and a list. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define APART static __attribute__((noinline, unused))

APART uint32_t heavy(uint32_t x) {
    for (int round = 0; round < 40; round++)
        x = (x ^ x >> 15) * 2246822519u + round;
    return x;
}

static inline uint32_t fold(uint32_t sum, uint32_t value) { return (sum ^ value) * 16777619u; }

struct node {
    struct node *next;
    uint32_t key;
};

/* The keys are 0 to count - 1, in order. */
static inline __attribute__((always_inline)) struct node *make_list(int count) {
    struct node *head = NULL;
    while (count-- > 0) {
        struct node *node = malloc(sizeof *node);
        *node = (struct node){head, count};
        head = node;
    }
    return head;
}

/* Runs the function that argv[1] names, or with "all" each, on the numbers after it. The fence keeps this
 * loop from becoming a pipeline, inside which no other would start. */
#define CASE(name)                                                                                 \
    for (int at = 2; at < argc && (!strcmp(argv[1], #name) || !strcmp(argv[1], "all")); at++)      \
    __atomic_signal_fence(__ATOMIC_SEQ_CST), name(atoi(argv[at]))
