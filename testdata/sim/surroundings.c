// Prints what differs between native runs: a line of addresses, one of times and one of random numbers.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

static int global;

int main(int argc, char **argv) {
    void *mapped = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    FILE *device = fopen("/dev/urandom", "r");
    printf("%p %p %p %p %p %p ", (void *)&global, (void *)&argc, (void *)argv, malloc(1), strdup("text"), mapped);
    printf("%p %p %p %d %d\n", sbrk(8), (void *)device, (void *)puts, getpid(), fileno(device));

    time_t start = time(NULL);
    sleep(3600);
    while (clock() < CLOCKS_PER_SEC / 100) {}
    printf("%ld %ld\n", (long)start, (long)(time(NULL) - start));

    unsigned long random[2];
    getrandom(&random[0], sizeof *random, 0);
    fread(&random[1], sizeof *random, 1, device);
    printf("%lx %lx %lx\n", random[0], random[1], *(unsigned long *)getauxval(AT_RANDOM));
}
