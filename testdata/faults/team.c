// Threads that share their stacks, locks, flags and tasks.
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

static unsigned guarded, rows[4][64];
static atomic_uint arrived;
static _Thread_local unsigned own;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void *work(void *place) {
    unsigned char *byte = place;
    unsigned me = *byte;
    for (unsigned i = 0; i < 600; i++) {
        own += rows[me][i * 7 % 64] += i + rows[me][own % 64];
        *byte += own;
        if (i % 50 == 0) {
            pthread_mutex_lock(&lock);
            guarded += own;
            pthread_mutex_unlock(&lock);
        }
    }
    arrived++;
    while (arrived < 4) {
    }
    return NULL;
}

static unsigned count(unsigned n) {
    unsigned left, right;
    if (n < 2)
        return n;
#pragma omp task shared(left)
    left = count(n - 1);
    right = count(n - 2);
#pragma omp taskwait
    return left + right;
}

int main(void) {
    unsigned char bytes[4] = {0, 1, 2, 3};
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, work, &bytes[i + 1]);
    work(bytes);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);

    unsigned local[256] = {0}, sum = 0, counted;
#pragma omp parallel
    {
        for (int round = 0; round < 8; round++) {
#pragma omp for schedule(dynamic, 3) reduction(+ : sum)
            for (int i = 0; i < 256; i++)
                sum += local[i] += rows[i % 4][i / 4]++ + round;
        }
#pragma omp single
        counted = count(9);
    }
    printf("%u %u %u %u %u %u %u\n", guarded, bytes[0], bytes[1], bytes[2], bytes[3], sum, counted);
}
