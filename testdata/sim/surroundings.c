// Prints what differs between native runs: a line of addresses, one of times and one of random numbers.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static int global;

int main(int argc, char **argv) {
    void *mapped = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    void *behind = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    void *grown = mremap(behind, 4096, 1 << 20, MREMAP_MAYMOVE), *moved = mremap(mapped, 4096, 1 << 20, MREMAP_MAYMOVE);
    if (grown != behind || moved == MAP_FAILED) return 1;
    printf("%p %ld ", moved, syscall(SYS_getppid));
    FILE *device = fopen("/dev/urandom", "r");
    printf("%p %p %p %p %p %p ", (void *)&global, (void *)&argc, (void *)argv, malloc(1), strdup("text"), mapped);
    printf("%p %p %p %d %d\n", sbrk(8), (void *)device, (void *)puts, getpid(), fileno(device));

    time_t start = time(NULL);
    sleep(3600);
    while (clock() < CLOCKS_PER_SEC / 100) {}
    printf("%ld %ld\n", (long)start, (long)(time(NULL) - start));

    unsigned long random[3];
    getrandom(&random[0], sizeof *random, 0);
    fread(&random[1], sizeof *random, 1, device);
    read(openat(AT_FDCWD, "/dev/urandom", O_RDONLY), &random[2], sizeof *random);
    printf("%lx %lx %lx %lx\n", random[0], random[1], random[2], *(unsigned long *)getauxval(AT_RANDOM));
}
