/* sum_timer LOOP TERMS BINADES ROUNDS: prints each build's best time for a term, in nanoseconds.
 *
 * The terms are uniform in (-1, 1), then spread over so many binades. The builds take turns. */

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

typedef double loop(const double *, const double *, double *, long);

#define BUILDS(each) each(plain) each(fast) each(small) each(large) each(exact) each(tree) each(quad)
#define DECLARE(build) loop build##_sum, build##_dot, build##_norm, build##_fused;
#define ROW(build) {#build, {build##_sum, build##_dot, build##_norm, build##_fused}, INFINITY},

BUILDS(DECLARE)
static struct {
  const char *name;
  loop *loops[4];
  double best, result;
} builds[] = {BUILDS(ROW)};
enum { LARGE = 3, EXACT = 4, COUNT = sizeof builds / sizeof *builds };

static double nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e9 + now.tv_nsec;
}

int main(int argc, char **argv) {
  const char *names[] = {"sum", "dot", "norm", "fused"};
  long n = atol(argv[2]), binades = atol(argv[3]), calls = 1 + 200000 / n, which = 0;
  while (strcmp(names[which], argv[1])) which++;
  double *x = malloc(8 * n), *y = malloc(8 * n), *z = malloc(8 * n);
  for (long i = 0; i < n; i++) {
    x[i] = ldexp(2 * drand48() - 1, lrand48() % binades - binades / 2);
    y[i] = 2 * drand48() - 1;
  }
  for (int round = atoi(argv[4]); round > 0; round--)
    for (int build = 0; build < COUNT; build++) {
      double start = nanoseconds();
      for (long call = 0; call < calls; call++) builds[build].result = builds[build].loops[which](x, y, z, n);
      builds[build].best = fmin(builds[build].best, (nanoseconds() - start) / calls / n);
    }
  for (int build = 0; build < COUNT; build++) printf("%s %.4f\n", builds[build].name, builds[build].best);
  if (builds[EXACT].result == builds[LARGE].result) return 0;
  fprintf(stderr, "exact gives %a and xsum %a\n", builds[EXACT].result, builds[LARGE].result);
  return 1;
}
