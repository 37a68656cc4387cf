/* Finds where each line of standard input best matches a reference, by local alignment, and counts the cover. */

#include <kerf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { REFERENCE = 600, LONGEST = 100, MATCH = 3, MISMATCH = -2, GAP = -3 };

struct match {
  int score, end;
};

static char reference[REFERENCE];
static short row[REFERENCE + 1];

static int larger(int left, int right) { return left > right ? left : right; }

static struct match align(const char *read) {
  struct match best = {0, 0};
  memset(row, 0, sizeof row);
  for (; *read && *read != '\n'; read++)
    for (int at = 1, diagonal = 0; at <= REFERENCE; at++) {
      int score = diagonal + ((*read & 3) == reference[at - 1] ? MATCH : MISMATCH);
      score = larger(larger(score, 0), larger(row[at], row[at - 1]) + GAP);
      diagonal = row[at];
      row[at] = (short)score;
      if (score > best.score) best = (struct match){score, at};
    }
  return best;
}

static void process(FILE *in, char *read, int *cover) {
  for (int number = 1; fgets(read, LONGEST, in); number++) {
    if (read[0] == '\n') continue;
    KERF_PARALLEL_STAGE();
    struct match best = align(read);
    KERF_STAGE();
    cover[best.end * 10 / (REFERENCE + 1)]++;
    printf("%d: %zu letters, score %d at %d\n", number, strlen(read), best.score, best.end);
  }
}

int main(void) {
  int cover[10] = {0};
  char *read = malloc(LONGEST);
  for (unsigned at = 0, noise = 1; at < REFERENCE; at++) reference[at] = (char)((noise = noise * 1664525 + 1013904223) >> 30);
  process(stdin, read, cover);
  for (int tenth = 0; tenth < 10; tenth++) printf("%d%c", cover[tenth], tenth == 9 ? '\n' : ' ');
  free(read);
  return 0;
}
