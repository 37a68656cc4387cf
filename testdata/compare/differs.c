// Behaves differently once merged.ll has been through `constmerge`, in the way that its argument names.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int merged(void);

static char page[1 << 16];

int main(int argc, char **argv) {
    const char *way = argv[1];
    int changed = merged();
    puts("start");
    if (!strcmp(way, "stdout")) printf("value %d\n", changed);
    if (!strcmp(way, "stderr")) fprintf(stderr, "value %d\n", changed);
    if (!strcmp(way, "number")) printf("sum %.6f, rest %g\n", 1 + changed * 1e-5, changed * 1e-15);
    if (!strcmp(way, "status")) return changed;
    if (!strcmp(way, "crash") && changed) abort();
    if (!strcmp(way, "endless")) while (merged()) {}
    if (!strcmp(way, "flood")) while (merged()) fwrite(page, 1, sizeof page, stdout);
    if (!strcmp(way, "large")) return ftruncate(fileno(tmpfile()), 1 << 30);
    if (!strcmp(way, "delete") && changed) unlink("data.txt");
    if (!strcmp(way, "mode")) chmod("data.txt", changed ? 0600 : 0640);
    if (!strcmp(way, "extra") && changed) fclose(fopen("extra.txt", "w"));
    if (!strcmp(way, "binary")) {
        mkdir("out", 0777);
        FILE *file = fopen("out/data.bin", "wb");
        fseek(file, 100000, SEEK_SET);
        fputc(changed, file);
    }
    return 0;
}
