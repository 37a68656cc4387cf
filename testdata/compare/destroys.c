// Wrecks its folder, and fails if it finds it wrecked already. Its temporary names show in its output.
#include <assert.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int main(void) {
    char line[16];
    FILE *file = fopen("data.txt", "r+");
    assert(file && fgets(line, sizeof line, file) && !strcmp(line, "precious\n"));
    rewind(file);
    assert(fputs("wrecked!\n", file) >= 0 && fclose(file) == 0);
    assert(remove("victim.txt") == 0);
    assert(mkdir("made", 0777) == 0 && chdir("made") == 0 && rename("../data.txt", "moved.txt") == 0);

    char file_name[] = "fileXXXXXX", suffixed[] = "fileXXXXXX.txt", folder_name[] = "folderXXXXXX";
    assert(mkstemp(file_name) >= 0 && mkstemps(suffixed, 4) >= 0 && mkdtemp(folder_name) && tmpfile());
    glob_t found;
    assert(glob("*", 0, NULL, &found) == 0 && found.gl_pathc == 4);
    FILE *output = fopen("/dev/stdout", "w");
    fprintf(output, "%s %s %s %s\n", file_name, suffixed, folder_name, tmpnam(NULL));
    char unused_name[] = "nameXXXXXX", malformed[] = "nameXXX";
    assert(*mktemp(unused_name) && access(unused_name, F_OK) != 0 && mkstemp(malformed) == -1);
    char *prefixed = tempnam(".", "prefix");
    assert(!strncmp(prefixed, "./prefi", 7) && strlen(prefixed) == 13);
    fprintf(output, "%s %s\n", unused_name, prefixed);
    return 0;
}
