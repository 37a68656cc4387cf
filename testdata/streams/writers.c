/* Libraries write a buffer that a later stage changes in place. Every byte of it is printed after the loop, so each
   that they wrote must be known. Standard input is a file, which each loop reads from its start. */

#include <kerf.h>
#include <stdio.h>
#include <string.h>

#define CASE __attribute__((noinline)) static void
enum { SIZE = 40 };

static void shout(char *text) {
  for (; *text; text++)
    if (*text >= 'a') *text -= 32;
}

static void finish(const char *buffer) {
  fwrite(buffer, 1, SIZE, stdout);
  rewind(stdin);
}

/* The input may end within an item. */
CASE items(void) {
  static char block[SIZE];
  for (;;) {
    KERF_STAGE();
    size_t count = fread(block, 8, SIZE / 8, stdin);
    if (!count) break;
    KERF_PARALLEL_STAGE();
    for (size_t at = 0; at < count * 8; at++) block[at] ^= 1;
    KERF_STAGE();
    fwrite(block, 8, count, stdout);
  }
  finish(block);
}

/* A line may hold zeros, be too long, or lack its newline. */
CASE lines(void) {
  static char line[SIZE];
  for (;;) {
    KERF_STAGE();
    char *start = fgets(line, SIZE, stdin);
    if (!start) break;
    KERF_PARALLEL_STAGE();
    shout(start);
    KERF_STAGE();
    printf("%d %s", start == line, line);
  }
  finish(line);
}

/* With a `z` first, the format fails half way. */
CASE texts(void) {
  static char line[SIZE / 2], text[SIZE];
  for (;;) {
    KERF_STAGE();
    if (!fgets(line, sizeof line, stdin)) break;
    if (line[0] % 2) strcat(strcpy(text, line), line + strlen(line) / 2);
    else snprintf(text, 12, "<%s%ls>", line, line[0] == 'z' ? L"\xd800" : L"wide");
    KERF_PARALLEL_STAGE();
    shout(text);
    KERF_STAGE();
    puts(text);
  }
  finish(text);
}

/* The analysis does not know `strtok_r`, and would prove nothing of the other loops either. */
#ifdef TRAINED
__attribute__((noinline)) static char *next_word(char **rest) { return strtok_r(NULL, " \n", rest); }

CASE words(void) {
  static char line[SIZE];
  while (fgets(line, SIZE, stdin)) {
    KERF_PARALLEL_STAGE();
    char *rest;
    long total = 0;
    for (char *word = strtok_r(line, " \n", &rest); word; word = next_word(&rest))
      total = total * 7 + *word + (word - line) + (rest - word);
    KERF_STAGE();
    printf("%ld %s\n", total, line);
  }
  finish(line);
}
#endif

int main(void) {
  items();
  lines();
  texts();
#ifdef TRAINED
  words();
#endif
}
