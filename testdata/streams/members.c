/* A struct holds a buffer's address beside arrays. Only the functions named from_* can reach the buffer. */

#include <kerf.h>
#include <stddef.h>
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

/* Ways in which C lets a pointer travel in pieces. */
struct hiding {
  char bytes[WORD];
  union { const char *whole; short quarters[WORD / 2]; } overlay;
  unsigned words[WORD / 4];
  union { const char *whole; struct { union half { unsigned bits; float real; } low, high; } of; } nested;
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

static int from_words(struct hiding *hiding) {
  const char *text;
  memcpy(&text, hiding->words, WORD);
  return text[0];
}

static int from_halves(struct hiding *hiding) { return hiding->nested.whole[1]; }

static int from_tail(struct hiding *hiding) {
  const char *text;
  memcpy(&text, (char *)hiding + offsetof(struct hiding, tail) + 2 * WORD, WORD);
  return text[2];
}

static long encode(const char *text) {
  struct coder coder = {.input = text, .work = calloc(WORK, 1)};
  struct hiding *hiding = malloc(sizeof *hiding + 2 * WORD), source = {.overlay.whole = text};
  memcpy(source.words, &text, WORD);
  source.nested.whole = text;
  hiding->nested.of.low.bits = source.nested.of.low.bits;
  hiding->nested.of.high.bits = source.nested.of.high.bits;
  for (int at = 0; at < WORD; at++) {
    hiding->words[at / 4] = source.words[at / 4];
    hiding->bytes[at] = ((char *)&text)[at];
    hiding->tail[2 * WORD + at] = ((char *)&text)[at];
    hiding->overlay.quarters[at / 2] = source.overlay.quarters[at / 2];
  }
  from_field(&coder);
  churn(&coder, from_bytes(hiding) + from_union(hiding) + from_words(hiding) + from_halves(hiding) + from_tail(hiding));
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
