/* short_walk: the loop of the slides, as it is written. doacross.c is the same loop, shared out by hand. */
#include "short_walk.h"

int main(void) {
    struct node *list = make_list();
    uint64_t sum = 0;
    kerf_roi_begin();
    for (struct node *node = list; node; node = node->next)
        sum += work(node);
    kerf_roi_end();
    printf("sum %llu\n", (unsigned long long)sum);
    return 0;
}
