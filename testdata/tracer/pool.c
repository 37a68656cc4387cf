// A free list that hands out the same bytes as one type after another.
#include <stdio.h>
#include <stdlib.h>

struct link { struct link *next; } *spare;
struct point { int x, y; float weight; };
struct range { long first; int last; };

static void *take(void) {
    struct link *link = spare;
    if (!link)
        return malloc(16);
    spare = link->next;
    return link;
}

static void give(void *block) {
    struct link *link = block;
    link->next = spare;
    spare = link;
}

__attribute__((noinline)) struct range *convert(struct point *point) {
    float weight = point->weight;
    int y = point->y;
    give(point);
    if (y < 0)
        puts("negative");
    struct range *range = take();
    range->last = y;
    range->first = weight;
    return range;
}

int main(int count, char **words) {
    struct point *point = take();
    *point = (struct point){count, count, 2};
    return convert(point)->first != 2;
}
