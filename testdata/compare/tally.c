// Counts the letters in its standard input, or in as many bytes of it as its argument says. With a
// second argument it ends with status 0 only if it read that many bytes.
#include <stdio.h>
#include <stdlib.h>

static long counts[256];

static void count(int byte) { counts[byte]++; }

int main(int argc, char **argv) {
    long limit = argc > 1 ? atol(argv[1]) : -1, total = 0;
    for (int byte; total != limit && (byte = getchar()) != EOF; total++) count(byte);
    for (int letter = 'a'; letter <= 'z'; letter++) {
        count(' ');
        if (counts[letter]) printf("%c %ld\n", letter, counts[letter]);
    }
    if (argc > 2 && total != atol(argv[2])) {
        fprintf(stderr, "read %ld bytes\n", total);
        return 3;
    }
    return 0;
}
