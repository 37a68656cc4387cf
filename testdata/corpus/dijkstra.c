/* dijkstra [NODES]: shortest paths from several sources in a sparse graph, with a binary heap. */
#include "common.h"

#include <limits.h>

enum { DEGREE = 6, SOURCES = 8 };

struct edge {
    int target, weight;
    struct edge *next;
};

struct entry {
    int distance, node;
};

struct heap {
    struct entry *entries;
    int count;
};

static void push(struct heap *heap, struct entry entry) {
    int i = heap->count++;
    while (i > 0 && heap->entries[(i - 1) / 2].distance > entry.distance) {
        heap->entries[i] = heap->entries[(i - 1) / 2];
        i = (i - 1) / 2;
    }
    heap->entries[i] = entry;
}

static struct entry pop(struct heap *heap) {
    struct entry top = heap->entries[0], last = heap->entries[--heap->count];
    int i = 0;
    for (int child = 1; child < heap->count; child = 2 * i + 1) {
        if (child + 1 < heap->count && heap->entries[child + 1].distance < heap->entries[child].distance)
            child++;
        if (last.distance <= heap->entries[child].distance)
            break;
        heap->entries[i] = heap->entries[child];
        i = child;
    }
    heap->entries[i] = last;
    return top;
}

static void shortest_paths(struct edge **graph, int nodes, int source, int *distances) {
    struct heap heap = {allocate((size_t)nodes * DEGREE + 1, sizeof(struct entry)), 0};
    for (int i = 0; i < nodes; i++)
        distances[i] = INT_MAX;
    distances[source] = 0;
    push(&heap, (struct entry){0, source});
    while (heap.count > 0) {
        struct entry nearest = pop(&heap);
        if (nearest.distance > distances[nearest.node])
            continue;
        for (const struct edge *edge = graph[nearest.node]; edge; edge = edge->next) {
            int distance = nearest.distance + edge->weight;
            if (distance < distances[edge->target]) {
                distances[edge->target] = distance;
                push(&heap, (struct entry){distance, edge->target});
            }
        }
    }
    free(heap.entries);
}

int main(int argc, char **argv) {
    int nodes = size_argument(argc, argv, 1, 30000);
    struct edge **graph = allocate(nodes, sizeof *graph);
    struct edge *edges = allocate((size_t)nodes * DEGREE, sizeof *edges);
    int *distances = allocate(nodes, sizeof *distances);
    uint64_t seed = 5;
    for (int i = 0; i < nodes * DEGREE; i++) {
        int from = i % nodes;
        edges[i].target = next_random(&seed) % nodes;
        edges[i].weight = 1 + next_random(&seed) % 1000;
        edges[i].next = graph[from];
        graph[from] = &edges[i];
    }
    for (int i = 0; i < SOURCES; i++) {
        int source = next_random(&seed) % nodes;
        shortest_paths(graph, nodes, source, distances);
        printf("from %d: checksum %08x\n", source, checksum(CHECKSUM_START, distances, nodes * sizeof *distances));
    }
    free(distances);
    free(edges);
    free(graph);
    return 0;
}
