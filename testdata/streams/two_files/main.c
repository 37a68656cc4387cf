/* A marked loop whose buffers and parallel stage are in another file. */

#include <kerf.h>
#include <stdio.h>

#include "codec.h"

static size_t run_at(size_t blocks) { return blocks * BLOCK; }

int main(void) {
  unsigned char *plain = open_codec();
  size_t blocks = 0;
  for (size_t length; (length = fread(plain, 1, BLOCK, stdin)) > 0; blocks++) {
    KERF_PARALLEL_STAGE();
    size_t size = pack(length);
    KERF_STAGE();
    if (fwrite(packed, 1, size, stdout) != size) return 1;
  }
  printf("\nat most %zu bytes\n", run_at(blocks));
  return 0;
}
