/* Prints its arguments, a variable, its input and a random byte, and exits with its first argument. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

int main(int argc, char **argv) {
    for (int i = 0; i < argc; i++)
        printf("[%s]", argv[i]);
    printf(" HOME=%s ", getenv("HOME") ? getenv("HOME") : "unset");
    for (int c; (c = getchar()) != EOF;)
        putchar(c);
    unsigned long entropy;
    getrandom(&entropy, sizeof entropy, 0);
    printf(" %lx\n", entropy);
    return argc > 1 ? atoi(argv[1]) : 0;
}
