/* doacross: two threads take alternate nodes, and pass each other the next through hardware queues. The latency
 * of a queue is thus part of the recurrence. */
#include "short_walk.h"

#include <pthread.h>

void kerf_queue_send(uint32_t queue, uint64_t word);
uint64_t kerf_queue_receive(uint32_t queue);

static inline uint64_t take_turns(uint32_t own) {
    uint64_t sum = 0;
    for (struct node *node; (node = (struct node *)kerf_queue_receive(own));) {
        kerf_queue_send(1 - own, (uint64_t)node->next);
        sum += work(node);
    }
    kerf_queue_send(1 - own, 0);
    return sum;
}

static void *second(void *sum) {
    *(uint64_t *)sum = take_turns(1);
    return NULL;
}

int main(void) {
    struct node *list = make_list();
    uint64_t other;
    pthread_t thread;
    kerf_roi_begin();
    pthread_create(&thread, NULL, second, &other);
    kerf_queue_send(0, (uint64_t)list);
    uint64_t sum = take_turns(0);
    pthread_join(thread, NULL);
    kerf_roi_end();
    printf("sum %llu\n", (unsigned long long)(sum + other));
    return 0;
}
