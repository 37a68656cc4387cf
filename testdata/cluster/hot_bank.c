/* Each thread reads one word, as often as the first argument says. The second is the distance between the words. */
#include <omp.h>
#include <stdlib.h>

static volatile int words[16 * 16];

int main(int argc, char **argv) {
    long reads = atol(argv[1]), stride = atol(argv[2]);
#pragma omp parallel firstprivate(reads)
    {
        volatile int *word = &words[omp_get_thread_num() * stride];
#pragma clang loop unroll(disable)
        while (reads--)
            *word;
    }
    return 0;
}
