#include <stddef.h>

enum { BLOCK = 256 };

extern unsigned char packed[2 * BLOCK];

/* Returns the buffer that `pack` reads. */
unsigned char *open_codec(void);
/* Encodes runs into `packed`, and returns its length. Ends the program at a byte that is not ASCII. */
size_t pack(size_t length);
