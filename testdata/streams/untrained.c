/* Scales lines of numbers. A negative one takes a path of its own, on which the last stage sets the scale. */

#include <kerf.h>
#include <stdio.h>
#include <stdlib.h>

static char line[32];
static long scale = 1;

int main(void) {
  while (fgets(line, sizeof line, stdin)) {
    KERF_PARALLEL_STAGE();
    long number = atol(line) * scale;
    KERF_STAGE();
    if (number < 0) scale++;
    printf("%ld\n", number);
  }
  return 0;
}
