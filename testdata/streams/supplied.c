/* Code outside the loop decides whether `salt` reads the buffer. The loop also has a read that no result needs. */

#include <kerf.h>
#include <stdio.h>

#ifndef SET
#define SET "salt"
#endif
#ifndef INITIAL
#define INITIAL "pepper"
#endif
#ifndef GREETING
#define GREETING 1
#endif

static char line[256], *cursor;
static const char *set, *initial = INITIAL;

static void greet(void) { printf("version %d\n", GREETING); }
static void set_up(void) { set = SET; }
static int salt(void) { return set[0] + initial[0]; }
static int first(const char *text, char unused) { return text[0]; }

int main(void) {
  greet();
  set_up();
  while ((cursor = fgets(line, sizeof line, stdin))) {
    KERF_PARALLEL_STAGE();
    int code = first(line, *cursor) * salt();
    KERF_STAGE();
    printf("%d\n", code);
  }
  return 0;
}
