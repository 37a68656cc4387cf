/* Fails in the way that its argument names. */
#include <stdlib.h>
#include <string.h>

int *volatile pointer;

int main(int argc, char **argv) {
    if (strcmp(argv[1], "crash") == 0)
        *pointer = argc;
    while (strcmp(argv[1], "spin") == 0)
        pointer = 0;
    while (strcmp(argv[1], "grow") == 0)
        pointer = malloc(1 << 20);
    return 0;
}
