/* Marked loops of many shapes, a function each. Arguments: how many iterations, and a seed. Standard input is text. */

#include <assert.h>
#include <errno.h>
#include <kerf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CASE __attribute__((noinline)) static void
enum { SIZE = 64 };

static int rounds;
static unsigned seed;

static unsigned mix(unsigned value) {
  value = (value ^ seed) * 2654435761u;
  return value ^ value >> 13;
}

static unsigned sum(const void *start, size_t count) {
  unsigned total = 0;
  for (const unsigned char *byte = start; count--;) total = total * 31 + *byte++;
  return total;
}

static int fill(unsigned char *buffer, int round) {
  int count = 1 + (int)(mix((unsigned)round) % SIZE);
  for (int at = 0; at < count; at++) buffer[at] = (unsigned char)mix((unsigned)(round * SIZE + at));
  return count;
}

static unsigned char first[SIZE], second[SIZE];
static int first_count;

__attribute__((noinline)) static void produce(int round) { first_count = fill(first, round); }
__attribute__((noinline)) static void convert(void) {
  for (int at = 0; at < first_count; at++) second[at] = first[at] ^ 0x55;
}

/* Callees name the buffers. Their tails keep older values, which are read in the loop and after it. */
CASE globals_with_tails(void) {
  for (int round = 0; round < rounds; round++) {
    KERF_STAGE();
    produce(round);
    KERF_PARALLEL_STAGE();
    convert();
    unsigned own = sum(first, SIZE);
    KERF_STAGE();
    printf("%u %u\n", own, sum(second, SIZE));
  }
  printf("left %u %u\n", sum(first, SIZE), sum(second, SIZE));
}

__attribute__((noinline)) static void *allocate(size_t bytes) {
  void *block = calloc(bytes, 1);
  if (!block) abort();
  return block;
}

/* Two blocks from one site, one of them changed in place. */
CASE heap_in_place(void) {
  unsigned char *data = allocate(SIZE), *state = allocate(SIZE);
  int round = 0;
  while (round < rounds) {
    KERF_STAGE();
    int count = fill(data, round);
    KERF_PARALLEL_STAGE();
    for (unsigned char *byte = data, *end = data + count; byte < end;) *byte++ += 3;
    KERF_STAGE();
    for (int at = 0; at < count; at++) state[at] += data[at];
    round++;
  }
  printf("%u %u\n", sum(data, SIZE), sum(state, SIZE));
  free(data), free(state);
}

struct chain {
  int count;
  unsigned char in[SIZE];
  unsigned history[2];
  unsigned middle[SIZE];
  unsigned long total;
};

__attribute__((noinline)) static void smooth(struct chain *chain) {
  for (int at = 0; at < chain->count; at++) {
    chain->middle[at] = chain->in[at] + chain->history[0] / 2 + chain->history[1] / 4;
    chain->history[1] = chain->history[0], chain->history[0] = chain->middle[at];
  }
}

/* Buffers and each stage's state in one struct of the caller's. */
CASE state_in_a_struct(struct chain *chain) {
  for (int round = 0; round < rounds; round++) {
    KERF_STAGE();
    chain->count = fill(chain->in, round);
    KERF_STAGE();
    smooth(chain);
    KERF_STAGE();
    chain->total += sum(chain->middle, (size_t)chain->count * sizeof(unsigned));
  }
}

/* Locals of the body, a block for each iteration, `continue` in two stages, and counts in all three. */
CASE locals_and_continue(void) {
  unsigned skipped = 0, bytes = 0, odd = 0;
  for (int round = 0;; round++) {
    KERF_STAGE();
    unsigned char own[SIZE];
    if (round == rounds) break;
    int count = fill(own, round);
    if (count % 5 == 0) {
      skipped++;
      continue;
    }
    KERF_PARALLEL_STAGE();
    bytes += (unsigned)count;
    if (own[0] % 7 == 0) continue;
    char *text = malloc(16);
    snprintf(text, 16, "%x", sum(own, (size_t)count));
    KERF_STAGE();
    odd += own[0] & 1;
    puts(text);
    free(text);
  }
  printf("%u %u %u\n", skipped, bytes, odd);
}

struct node {
  struct node *next;
  unsigned value;
};

/* The step is a load, and the results go to distinct places. */
CASE list_walk(void) {
  struct node *head = NULL;
  for (int round = 0; round < rounds; round++) {
    struct node *node = malloc(sizeof *node);
    *node = (struct node){head, (unsigned)round};
    head = node;
  }
  for (struct node *node = head; node; node = node->next) {
    KERF_PARALLEL_STAGE();
    node->value = mix(node->value);
    KERF_STAGE();
    printf("%u\n", node->value);
  }
}

/* The test is at the bottom, and so is a limit on the output. */
CASE tests_at_the_bottom(void) {
  static struct { int round, more; } reader;
  unsigned char block[SIZE];
  int written = 0;
  do {
    KERF_STAGE();
    int count = fill(block, reader.round++);
    reader.more = reader.round < rounds;
    KERF_PARALLEL_STAGE();
    unsigned own = sum(block, (size_t)count);
    KERF_STAGE();
    printf("%u\n", own);
    if (++written == 50) break;
  } while (reader.more);
  printf("%d after %d\n", written, reader.round);
}

/* What the last stage decides steers the first. */
CASE feedback(void) {
  static unsigned gain;
  for (int round = 0; round < rounds; round++) {
    KERF_STAGE();
    gain = mix(gain + (unsigned)round);
    KERF_PARALLEL_STAGE();
    unsigned own = mix(gain);
    KERF_STAGE();
    gain = own / 3;
    KERF_STAGE();
    printf("%u\n", own);
  }
}

/* The stage that is marked parallel has state. */
CASE parallel_with_state(void) {
  static unsigned seen[8];
  for (int round = 0; round < rounds; round++) {
    KERF_PARALLEL_STAGE();
    unsigned own = seen[mix((unsigned)round) % 8]++;
    KERF_STAGE();
    printf("%u\n", own);
  }
}

/* The last stage ends the loop, by what it has computed. */
CASE late_exit(void) {
  unsigned char block[SIZE];
  int round = 0;
  for (; round < rounds; round++) {
    KERF_STAGE();
    int count = fill(block, round);
    KERF_STAGE();
    if (sum(block, (size_t)count) % 4 == 0 && round > 5) break;
  }
  printf("stopped at %d\n", round);
}

/* A table is made on first use, and an assertion is checked. */
CASE lazy_table(void) {
  static unsigned table[SIZE], is_ready;
  for (int round = 0; round < rounds; round++) {
    KERF_PARALLEL_STAGE();
    for (unsigned at = 0; !is_ready && at < SIZE; at++) table[at] = mix(at) | 1;
    if (!is_ready) is_ready = 1;
    unsigned own = table[round % SIZE];
    assert(own != 0);
    KERF_STAGE();
    printf("%u\n", own);
  }
}

/* Libraries return and store pointers into a buffer, and errno is looked at. */
CASE lines(void) {
  char line[SIZE];
  while (fgets(line, sizeof line, stdin)) {
    KERF_PARALLEL_STAGE();
    char *end, *space = strchr(line, ' ');
    errno = 0;
    long number = strtol(line, &end, 10);
    int failed = errno != 0;
    KERF_STAGE();
    printf("%ld %d %d %d %s", number, failed, (int)(end - line), space ? (int)(space - line) : -1, end);
  }
}

static void begin_writing(void) { KERF_STAGE(); }

/* A marker is in a helper, an inner loop may return, and the program ends from within the loop. */
CASE ending(void) {
  static unsigned char block[SIZE];
  for (int round = 0;; round++) {
    int count = fill(block, round);
    if (round == rounds) {
      puts("the end");
      exit(3);
    }
    KERF_PARALLEL_STAGE();
    unsigned own = 0;
    for (int at = 0; at < count; at++) {
      own += block[at];
      if (own > SIZE * 255) return;
    }
    begin_writing();
    printf("%u\n", own);
  }
}

int main(int count, char **words) {
  struct chain chain = {0};
  rounds = count > 1 ? atoi(words[1]) : 20;
  seed = count > 2 ? (unsigned)atoi(words[2]) : 1;
  globals_with_tails();
  heap_in_place();
  heap_in_place();
  state_in_a_struct(&chain);
  printf("%lu %u\n", chain.total, chain.history[0]);
  locals_and_continue();
  list_walk();
  tests_at_the_bottom();
  feedback();
  parallel_with_state();
  late_exit();
  lazy_table();
  lines();
  ending();
}
