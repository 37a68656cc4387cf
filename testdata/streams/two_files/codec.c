#include "codec.h"

#include <stdio.h>
#include <stdlib.h>

unsigned char packed[2 * BLOCK];
static unsigned char *plain;

unsigned char *open_codec(void) { return plain = malloc(BLOCK); }

static size_t run_at(size_t start, size_t length) {
  size_t run = 1;
  if (plain[start] > 127) {
    puts("not ASCII");
    exit(4);
  }
  while (run < 9 && start + run < length && plain[start + run] == plain[start]) run++;
  return run;
}

size_t pack(size_t length) {
  size_t size = 0;
  for (size_t at = 0, run; at < length; at += run) {
    run = run_at(at, length);
    packed[size++] = (unsigned char)('0' + run);
    packed[size++] = plain[at];
  }
  return size;
}
