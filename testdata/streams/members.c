/* A struct holds a buffer's address beside arrays. Only the functions named from_* can reach the buffer. */

#include <kerf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WORD = sizeof(char *), WORK = 1 << 16 };

struct coder {
  const char *input;
  unsigned char *work;
  struct { union { short count, code; } of; } table[16];
  unsigned char depth[16];
  long total;
};

/* Three ways in which C lets a pointer travel in pieces. */
struct hiding {
  char bytes[WORD];
  union { const char *whole; short quarters[WORD / 2]; } overlay;
  char tail[1];
};

static char line[2048];

static void churn(struct coder *coder, int seed) {
  for (int at = 0; at < 200; at++) {
    coder->table[at * seed & 15].of.count += coder->depth[at & 15];
    coder->depth[(at + seed) & 15] = (unsigned char)coder->table[at & 15].of.code + coder->work[at];
    coder->total += coder->depth[at * 7 & 15];
  }
}

static void from_field(struct coder *coder) { memcpy(coder->work, coder->input, strlen(coder->input)); }

static int from_bytes(struct hiding *hiding) {
  const char *text;
  for (int at = 0; at < WORD; at++) ((char *)&text)[at] = hiding->bytes[at];
  return text[0];
}

static int from_union(struct hiding *hiding) { return hiding->overlay.whole[1]; }

static int from_tail(struct hiding *hiding) {
  const char *text;
  memcpy(&text, (char *)hiding + sizeof *hiding + WORD, WORD);
  return text[2];
}

static long encode(const char *text) {
  struct coder coder = {.input = text, .work = calloc(WORK, 1)};
  struct hiding *hiding = malloc(sizeof *hiding + 2 * WORD), source = {.overlay.whole = text};
  for (int at = 0; at < WORD; at++) {
    hiding->bytes[at] = ((char *)&text)[at];
    hiding->tail[2 * WORD + at] = ((char *)&text)[at];
    hiding->overlay.quarters[at / 2] = source.overlay.quarters[at / 2];
  }
  from_field(&coder);
  churn(&coder, from_bytes(hiding) + from_union(hiding) + from_tail(hiding));
  free(coder.work);
  free(hiding);
  return coder.total;
}

int main(void) {
  while (fgets(line, sizeof line, stdin)) {
    KERF_PARALLEL_STAGE();
    long total = encode(line);
    KERF_STAGE();
    printf("%ld\n", total);
  }
  return 0;
}
