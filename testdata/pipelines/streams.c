/* streams: output that comes back to the program, through memory or, with COOKIE, through a function. */
#define _GNU_SOURCE
#include "work.h"

static size_t length;
static char *text, fixed[64];

#ifdef COOKIE
static ssize_t count(void *cookie, const char *bytes, size_t size) { return length += size, size; }
#define OPEN fopencookie(NULL, "w", (cookie_io_functions_t){.write = count})
#else
#define OPEN open_memstream(&text, &length)
#endif

int main(void) {
    FILE *growing = OPEN, *small = fmemopen(fixed, sizeof fixed, "w");
    uint32_t sum = 0;
    for (int i = 0; i < 200; i++) {
        fprintf(growing, "%u", heavy(i + length) % 1000);
        fflush(growing);
    }
    for (int i = 0; i < 200; i++) {
        rewind(small);
        fprintf(small, "%u", heavy(i));
        fflush(small);
        sum = fold(sum, heavy(fixed[3]));
    }
    printf("%zu %u\n", length, sum);
    return 0;
}
