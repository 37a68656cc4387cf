/* Compresses standard input in independent blocks with zlib, and ends with the checksum of it all. */

#include <kerf.h>
#include <stdio.h>
#include <stdlib.h>
#include <zlib.h>

enum { BLOCK = 16384 };

static unsigned char plain[BLOCK], packed[BLOCK + BLOCK / 8];

static void put_number(unsigned long number) {
  for (int shift = 0; shift < 32; shift += 8) putchar((int)(number >> shift & 255));
}

int main(void) {
  unsigned long checksum = adler32(0, NULL, 0);
  for (;;) {
    KERF_STAGE();
    size_t length = fread(plain, 1, sizeof plain, stdin);
    if (length == 0) break;

    KERF_PARALLEL_STAGE();
    uLongf size = sizeof packed;
    if (compress2(packed, &size, plain, length, Z_DEFAULT_COMPRESSION) != Z_OK) {
      fputs("cannot compress\n", stderr);
      return 1;
    }
    unsigned long own = adler32(1, plain, (uInt)length);

    KERF_STAGE();
    checksum = adler32_combine(checksum, own, (z_off_t)length);
    put_number(size);
    if (fwrite(packed, 1, size, stdout) != size) {
      perror("cannot write");
      return 1;
    }
  }
  put_number(checksum);
  return 0;
}
