/* An exact sum is the same in every rounding mode, and when subnormals are flushed to zero. A complex term
 * is the same whatever range the compiler is asked for. */

#include <fenv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define N 5000
static double x[N];

__attribute__((noinline)) static void sums(unsigned long long *bits) {
  static volatile int lengths[] = {3, 10, 100, N};
  for (int at = 0; at < 4; at++) {
    double s = 0;
    for (int i = 0, n = lengths[at]; i < n; i++) s += x[i];
    memcpy(bits + at, &s, 8);
  }
}

int main(void) {
  /* The short formula for a quotient overflows. */
  static volatile double _Complex huge = __builtin_complex(1e300, 1e300);
  if (huge / huge != 1) return fputs("complex range\n", stderr), 1;
  /* Exponent fields: ordinary, spread over three levels, subnormal, and just above. */
  static const int ranges[][2] = {{1020, 5}, {980, 80}, {0, 2}, {1, 70}};
  static const int modes[] = {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
  for (int range = 0; range < 4; range++) {
    unsigned long long expected[4], found[4];
    for (int i = 0; i < N; i++) {
      unsigned long long bits = ((unsigned long long)mrand48() << 32 ^ lrand48()) & 0x800fffffffffffff;
      bits |= (ranges[range][0] + 0ull + lrand48() % ranges[range][1]) << 52;
      memcpy(x + i, &bits, 8);
    }
    sums(expected);
    for (int mode = 0; mode < 4; mode++) {
      if (mode < 3) fesetround(modes[mode]);
#ifdef __x86_64__
      if (mode == 3) __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#endif
      sums(found);
      fesetenv(FE_DFL_ENV);
      if (memcmp(found, expected, sizeof found)) return fprintf(stderr, "range %d, mode %d\n", range, mode), 1;
    }
  }
}
