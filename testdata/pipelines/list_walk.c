/* list_walk [NODES [ROUNDS]]: heavy work on each node of a shuffled list, folded in order. */
#include "../corpus/common.h"

#include <kerf.h>

struct node {
    struct node *next;
    uint32_t key;
};

static uint32_t stir(uint32_t x, int rounds) {
    for (int round = 0; round < rounds; round++)
        x = (x ^ x >> 15) * 2246822519u + round;
    return x;
}

int main(int argc, char **argv) {
    int count = size_argument(argc, argv, 1, 4000), rounds = size_argument(argc, argv, 2, 400);
    struct node *nodes = allocate(count, sizeof *nodes), *head = nodes;
    uint64_t seed = 1;
    for (int i = 1; i < count; i++) {
        struct node *before = &nodes[next_random(&seed) % i];
        nodes[i] = (struct node){before->next, next_random(&seed)};
        before->next = &nodes[i];
    }
    uint32_t sum = CHECKSUM_START;
    kerf_roi_begin();
    for (struct node *node = head; node; node = node->next)
        sum = (sum ^ stir(node->key, rounds)) * 16777619u;
    kerf_roi_end();
    printf("checksum %08x\n", sum);
    return 0;
}
