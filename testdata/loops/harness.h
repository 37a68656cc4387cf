/* Runs a file's loops on arrays of exactly the size that they need, once ending at a guard page and once
 * beginning at one, and prints a hash of every array and result.
 *
 *     PROGRAM [NAME|all [FIRST [LAST]]]    for each n from FIRST to LAST; by default 0 to 40
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define LOOP __attribute__((noinline))
#define PLAIN static __attribute__((noinline))

enum { MOST_ARRAYS = 16, ARRAY_BYTES = 1 << 20, GUARD_BYTES = 1 << 16 };

static struct {
  unsigned char *space, *start;
  size_t bytes;
} arrays[MOST_ARRAYS];
static int arrays_used, from_front, first_n, last_n = 40;
static const char *wanted = "all";
static uint64_t hash, state;

static uint32_t next_random(void) {
  state = state * 6364136223846793005u + 1442695040888963407u;
  return state >> 33;
}

PLAIN void mix(const void *data, size_t bytes) {
  for (size_t at = 0; at < bytes; at++)
    hash = (hash ^ ((const unsigned char *)data)[at]) * 1099511628211u;
}

PLAIN void *reserve(size_t bytes) {
  if (arrays_used == MOST_ARRAYS || bytes > ARRAY_BYTES)
    abort();
  int at = arrays_used++;
  if (!arrays[at].space) {
    unsigned char *all = mmap(0, ARRAY_BYTES + 2 * GUARD_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (all == MAP_FAILED || mprotect(all + GUARD_BYTES, ARRAY_BYTES, PROT_READ | PROT_WRITE))
      abort();
    arrays[at].space = all + GUARD_BYTES;
  }
  arrays[at].bytes = bytes;
  return arrays[at].start = arrays[at].space + (from_front ? 0 : ARRAY_BYTES - bytes);
}

#define ARRAY_OF(name, type, value)                                                                            \
  PLAIN type *name(long count) {                                                                               \
    type *array = reserve(count * sizeof(type));                                                               \
    for (long at = 0; at < count; at++)                                                                        \
      array[at] = value;                                                                                       \
    return array;                                                                                              \
  }

/* Reals lie between 0.25 and 0.75, so that no loop here overflows or divides by zero. */
ARRAY_OF(f64, double, 0.25 + next_random() % 4096 / 8192.0)
ARRAY_OF(f32, float, 0.25f + next_random() % 4096 / 8192.0f)
ARRAY_OF(i32, int32_t, (int32_t)(next_random() % 2001) - 1000)
ARRAY_OF(u32, uint32_t, next_random() * 3u)
ARRAY_OF(i16, int16_t, (int16_t)(next_random() % 8001) - 4000)
ARRAY_OF(u8, uint8_t, next_random())
ARRAY_OF(indices, int32_t, next_random() % count)

PLAIN void finish(double result) {
  mix(&result, sizeof result);
  for (; arrays_used; arrays_used--)
    mix(arrays[arrays_used - 1].start, arrays[arrays_used - 1].bytes);
}

#define EACH_RUN(name, result)                                                                                 \
  if (!strcmp(wanted, "all") || !strcmp(wanted, #name)) {                                                      \
    hash = state = 1;                                                                                          \
    for (int n = first_n; n <= last_n; n++)                                                                    \
      for (from_front = 0; from_front < 2; from_front++)                                                       \
        finish(result);                                                                                        \
    printf("%s %016llx\n", #name, (unsigned long long)hash);                                                   \
  }

/* Calls `name(n, ...)`, which returns nothing or a number. */
#define RUN(name, ...) EACH_RUN(name, (name(n, __VA_ARGS__), 0))
#define EVALUATE(name, ...) EACH_RUN(name, name(n, __VA_ARGS__))

static void run_loops(void);

int main(int argc, char **argv) {
  if (argc > 1)
    wanted = argv[1];
  if (argc > 2)
    first_n = atoi(argv[2]), last_n = atoi(argv[argc - 1]);
  run_loops();
}
