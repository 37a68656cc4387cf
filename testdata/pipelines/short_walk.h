/* A list that does not fit in L1, with about as much work for each node as it takes to reach the next. */
#pragma once

#include "../corpus/common.h"

#include <kerf.h>

enum { NODES = 20000 };

struct node {
    struct node *next;
    uint64_t value;
};

static inline struct node *make_list(void) {
    struct node *nodes = allocate(NODES, sizeof *nodes);
    for (int i = 0; i + 1 < NODES; i++)
        nodes[i].next = &nodes[i + 1];
    return nodes;
}

static inline uint64_t work(const struct node *node) {
    uint64_t x = node->value + 1;
    for (int round = 0; round < 4; round++)
        x = (x ^ x >> 29) * 0x9e3779b97f4a7c15u;
    return x;
}
