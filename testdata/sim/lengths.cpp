// Calls each function on 1,000 bytes. With -O0 they stay calls, and those that may throw are invoked.
#include <cstdio>
#include <cstring>

extern "C" void *__memcpy_chk(void *, const void *, size_t, size_t);
extern "C" size_t __fread_chk(void *, size_t, size_t, size_t, FILE *);

static char lower[2000], upper[2000];

int main() try {
    memset(lower, 'a', 1000);
    __memcpy_chk(upper, lower, 1000, sizeof upper);
    __fread_chk(upper, sizeof upper, 10, 100, fmemopen(lower, 1000, "r"));
    fgets(upper, sizeof upper, fmemopen(lower, 1000, "r"));
    memset(upper, 'A', 1000);
    char *(*volatile split)(char *, const char *) = strtok;
    bool right = !strcasecmp(lower, upper) && !strchr(lower, 'z') && memchr(lower, 0, 2000);
    return !(right && split(lower, ",") && !split(nullptr, ","));
} catch (...) {
    return 1;
}
