// The C library, files and standard input. The output must be that of a native build.
#define _GNU_SOURCE
#include <errno.h>
#include <math.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static int by_text(const void *a, const void *b) { return strcmp(*(char *const *)a, *(char *const *)b); }

static sigjmp_buf recover;
static void on_signal(int number) { siglongjmp(recover, number); }

static void streams_and_files(void) {
    char *line = NULL, *lines[8];
    size_t capacity = 0, count = 0;
    while (count < 8 && getline(&line, &capacity, stdin) > 0) lines[count++] = strdup(line);
    qsort(lines, count, sizeof *lines, by_text);
    FILE *file = fopen("sorted.txt", "w+");
    for (size_t i = 0; i < count; i++) fputs(lines[i], file), free(lines[i]);
    rewind(file);
    while (fgets(line, capacity, file)) fputs(line, stdout);
    struct stat status;
    fstat(fileno(file), &status);
    printf("%ld bytes\n", (long)status.st_size);
    fclose(file);
    remove("sorted.txt");
    free(line);
    if (!fopen("absent.txt", "r")) puts(strerror(errno));
}

// A large block is cleared page by page, and its two ends byte by byte.
static void cleared_again(void) {
    size_t bytes = 33 << 20, places[] = {0, 5000, bytes / 2, bytes - 1};
    for (int round = 0; round < 2; round++) {
        volatile char *block = calloc(1, bytes);
        for (int i = 0; i < 4; i++) printf("%d ", block[places[i]]++);
        free((void *)block);
    }
}

static void memory(void) {
    cleared_again();
    void *(*volatile allocate)(size_t) = malloc;
    printf("%d\n", allocate(SIZE_MAX / 2) == NULL);
    char *volatile block = aligned_alloc(256, 256);
    printf("%d\n", (int)((uintptr_t)block % 256));
    strcpy(block, "kept");
    for (size_t size = 512; size < 1 << 22; size *= 3) block = realloc(block, size);
    puts(block);
    memset(block, 1, 4096);
    free(block);
    block = calloc(4096, 1);
    printf("%d\n", block[100]);
    block = mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    block[5] = 1;
    printf("%d\n", munmap(block, 1 << 20));
}

static void through_pointers(void) {
    int (*volatile print)(const char *, ...) = printf;
    double (*volatile power)(double, double) = pow;
    size_t (*volatile length)(const char *) = strlen;
    lldiv_t (*volatile divide)(long long, long long) = lldiv;
    print("%d %d %d %d %d %d %d %g %zu\n", 1, 2, 3, 4, 5, 6, 7, power(2, 0.5), length("four"));
    print("%lld %d\n", divide(17, 5).rem, length == strlen);
}

void (*sysv_signal(int, void (*)(int)))(int);
static void ignore(int number) {}

static void signals(void) {
    printf("%d", signal(SIGABRT, ignore) == SIG_DFL);
    sysv_signal(SIGUSR2, ignore);
    raise(SIGUSR2);
    printf(" %d %d\n", signal(SIGUSR2, ignore) == SIG_DFL, nanosleep(&(struct timespec){0, -1}, NULL));
    signal(SIGSEGV, on_signal);
    signal(SIGUSR1, on_signal);
    int *volatile nowhere = NULL;
    int number = sigsetjmp(recover, 1);
    printf("signal %d\n", number);
    if (number == 0) *nowhere = 1;
    if (number == SIGSEGV) kill(getpid(), SIGUSR1);
}

int main(int argc, char **argv) {
    for (int option; (option = getopt(argc, argv, "n:")) != -1;) printf("%c %s\n", option, optarg);
    printf("%s %.12g\n", argv[optind], sin(argc) + log(argc));
    setenv("COLOUR", "red", 1);
    puts(getenv("COLOUR"));
    streams_and_files();
    memory();
    through_pointers();
    signals();
    exit(3);
}
