/* Globals and heap blocks on both sides of L1's 192 KiB. */
#include <kerf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KIB 1024

KERF_L1 char marked[100 * KIB];
KERF_L3 const char banished[] = "small";
char small[10 * KIB], middling[60 * KIB], large[70 * KIB];
char *volatile block;

int main(void) {
    /* About 22 KiB are left. */
    block = malloc(16 * KIB);
    strcpy(block, "kept");
    block = realloc(block, 64 * KIB);
    block = realloc(block, 8 * KIB);
    char *first = block;
    block = malloc(16 * KIB);
    free(block);
    puts(first);
    free(first);
    block = malloc(16 * KIB);
    return 0;
}
