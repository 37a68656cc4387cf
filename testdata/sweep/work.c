// Divides a number of times that follows the seed and each argument:
//   read PATH    the sum of a file's bytes, or of standard input's for -
//   size PATH    a file's size
//   list PATH    the names in a folder
//   erase PATH   nothing, but the file is emptied
//   fail N       nothing, but the run fails when the seed's random number is a multiple of N
//   wait PATH    nothing, but the run first reads the file, which may be a pipe
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static long sum(FILE *file) {
    long total = 0;
    for (int byte; file && (byte = getc(file)) != EOF;) total += byte;
    return total;
}

int main(int argc, char **argv) {
    unsigned random = arc4random();
    long steps = 100 + random % 50;
    for (char **word = argv + 1; word + 1 < argv + argc; word += 2) {
        struct stat status;
        if (!strcmp(word[0], "read")) steps += sum(strcmp(word[1], "-") ? fopen(word[1], "r") : stdin);
        if (!strcmp(word[0], "size") && stat(word[1], &status) == 0) steps += status.st_size;
        if (!strcmp(word[0], "list"))
            for (DIR *folder = opendir(word[1]); readdir(folder);) steps++;
        if (!strcmp(word[0], "erase")) fclose(fopen(word[1], "w"));
        if (!strcmp(word[0], "wait")) sum(fopen(word[1], "r"));
        if (!strcmp(word[0], "fail") && random % atoi(word[1]) == 0) {
            fputs("bad luck\n", stderr);
            return 3;
        }
    }
    volatile long value = 1;
    for (long step = 1; step <= steps; step++) value = 1000 + value / step;
    printf("%ld\n", steps);
    return 0;
}
