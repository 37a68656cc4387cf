/* Runs every shape on every kind of data, and prints a hash of each shape's results.
 *
 *     check exact|close LONGEST [THREADS...]
 *
 * With `exact` each result must be the correctly rounded sum, and with `close` near it. The results must be the
 * same for every number of threads, unless the first argument is `loose`. */

#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "shapes.h"

#ifdef _OPENMP
#include <omp.h>
#endif

/* The sums of the positive and of the negative terms, in units of 2^-1074, 16 bits to a digit. */
#define DIGITS 136
struct oracle {
  int64_t digits[2][DIGITS];
  int infinite[2], is_nan, only_minus_zero;
};

static uint64_t bits_of(double value) {
  uint64_t bits;
  memcpy(&bits, &value, 8);
  return bits;
}

static void add(struct oracle *sum, double term) {
  uint64_t bits = bits_of(term), significand = bits & ((1ull << 52) - 1);
  int sign = bits >> 63, exponent = bits >> 52 & 0x7ff;
  sum->only_minus_zero &= bits == 1ull << 63;
  if (exponent == 0x7ff) {
    *(significand ? &sum->is_nan : &sum->infinite[sign]) = 1;
    return;
  }
  if (exponent) significand |= 1ull << 52, exponent--;
  for (int digit = 0; digit < 4; digit++)
    sum->digits[sign][exponent / 16 + digit] += (significand >> 16 * digit & 0xffff) << exponent % 16;
}

/* The C library rounds a hexadecimal number correctly, however long it is. */
static double rounded(const struct oracle *sum, int as_float) {
  if (sum->is_nan || (sum->infinite[0] && sum->infinite[1])) return NAN;
  if (sum->infinite[0] || sum->infinite[1]) return sum->infinite[0] ? INFINITY : -INFINITY;
  for (int sign = 0;; sign++) {
    char text[4 * DIGITS + 16] = "+0x";
    int64_t carry = 0;
    for (int digit = 0; digit < DIGITS; digit++) {
      carry += sum->digits[sign][digit] - sum->digits[!sign][digit];
      for (int at = 0; at < 4; at++, carry >>= 4) text[2 + 4 * (DIGITS - digit) - at] = "0123456789abcdef"[carry & 15];
    }
    if (carry < 0) continue;
    if (sign || sum->only_minus_zero) text[0] = '-';
    strcat(text, "p-1074");
    return as_float ? strtof(text, 0) : strtod(text, 0);
  }
}

static uint64_t state = 1;
static uint64_t draw(void) {
  state = state * 6364136223846793005ull + 1442695040888963407ull;
  return state ^ state >> 29;
}

/* A double of either sign whose exponent field is one of `count` from `least` on. */
static double between(int least, int count) {
  uint64_t bits = (draw() & 0x800fffffffffffffull) | (least + draw() % count) << 52;
  double value;
  memcpy(&value, &bits, 8);
  return value;
}

enum data { PLAIN, CANCELLING, WIDE, HUGE_TERMS, SUBNORMAL, TIE, MINUS_ZERO, ZEROS, INFINITE, OPPOSED, NOT_A_NUMBER, KINDS };

static void fill(enum data kind, int n, double *values) {
  static const int ranges[KINDS][2] = {
      [CANCELLING] = {960, 110}, [WIDE] = {700, 600}, [HUGE_TERMS] = {2044, 3}, [SUBNORMAL] = {0, 3}, [TIE] = {1000, 60}};
  for (int i = 0; i < n; i++) values[i] = ranges[kind][1] ? between(ranges[kind][0], ranges[kind][1]) : between(1015, 12);
  if (kind == CANCELLING || kind == HUGE_TERMS || kind == TIE)
    for (int i = 0; i < n / 2 - (kind != TIE); i++) values[n - 1 - i] = -values[i];
  if (kind == TIE && n > 8) {
    values[0] = 1, values[1] = 0x1p-53, values[2] = draw() & 1 ? 0x1p-200 : 0;
    values[n - 1] = values[n - 2] = values[n - 3] = 0;
  }
  for (int i = 0; i < n && (kind == MINUS_ZERO || kind == ZEROS); i++) values[i] = kind == ZEROS && i == n / 2 ? 0.0 : -0.0;
  if (kind >= INFINITE && n > 0) values[draw() % n] = kind == NOT_A_NUMBER ? -NAN : -INFINITY;
  if (kind == OPPOSED && n > 0) values[draw() % n] = INFINITY;
}

static void expect(enum terms terms, int n, const double *x, const double *y, const int *index, const double *start, double *out) {
  static struct oracle sums[BINS];
  int used = terms == SCATTER ? BINS : terms == EACH || terms == EACH_FLOAT ? 2 : 1;
  for (int bin = 0; bin < used; bin++) {
    sums[bin] = (struct oracle){.only_minus_zero = 1};
    add(&sums[bin], terms >= FLOATS ? (float)start[bin] : start[bin]);
  }
  for (int i = 0; i < n; i++) switch (terms) {
      case EACH: add(&sums[1], y[i]); /* fall through */
      case SUM:
      case INTO_FLOAT: add(sums, x[i]); break;
      case DIFFERENCE: add(sums, -x[i]); break;
      case DOT: add(sums, x[i] * y[i]); break;
      case POSITIVE: add(sums, y[i] > 0 ? x[i] : -0.0); break;
      case GATHER: add(sums, x[index[i]]); break;
      case MAGNITUDE: add(sums, fabs(x[i])); break;
      case BOTH: add(sums, x[i]), add(sums, y[i]); break;
      case SCATTER: add(&sums[index[i] % BINS], x[i]); break;
      case EACH_FLOAT: add(&sums[1], (float)y[i]); /* fall through */
      case FLOATS: add(sums, (float)x[i]); break;
    }
  for (int bin = 0; bin < BINS; bin++) out[bin] = bin < used ? rounded(&sums[bin], terms >= FLOATS) : start[bin];
}

int main(int argc, char **argv) {
  enum { MOST_SHAPES = 64 };
  static uint64_t hashes[MOST_SHAPES];
  static int failed[MOST_SHAPES];
  int is_exact = !strcmp(argv[1], "exact"), may_vary = !strcmp(argv[1], "loose"), longest = atoi(argv[2]), failures = 0;
  double *x = malloc(8 * (longest + 61)), *y = malloc(8 * (longest + 61));
  int *index = malloc(4 * (longest + 61));
  for (enum data kind = 0; kind < KINDS; kind++) {
    /* Multiples of 12, and 1 more, suit the nests. */
    const int lengths[] = {kind % 2 ? 0 : 1, kind % 3 ? 12 : 61, longest};
    for (int which = kind > TIE; which < 3; which++) {
      int n = kind > TIE && which == 2 ? longest / 4 : lengths[which];
      double start[BINS], wanted[EACH_FLOAT + 1][BINS];
      fill(kind, n, x), fill(kind == CANCELLING ? kind : PLAIN, n, y), fill(kind == WIDE || kind == SUBNORMAL || kind == MINUS_ZERO ? kind : PLAIN, BINS, start);
      if (kind == TIE || kind == ZEROS) start[0] = -0.0;
      for (int i = 0; i < n; i++) index[i] = draw() % n;
      for (enum terms terms = 0; terms <= EACH_FLOAT; terms++) expect(terms, n, x, y, index, start, wanted[terms]);
      for (int at = 0; shapes[at].name; at++) {
        double first[BINS], out[BINS];
        for (int team = 3; team == 3 || team < argc; team++) {
#ifdef _OPENMP
          if (team < argc) omp_set_num_threads(atoi(argv[team]));
#endif
          memcpy(out, start, sizeof out);
          shapes[at].run(n, x, y, index, out);
          if (team == 3) memcpy(first, out, sizeof out);
          for (int bin = 0; bin < BINS; bin++) {
            double right = wanted[shapes[at].terms][bin], slack = shapes[at].terms >= FLOATS ? 1e-3 : 1e-9;
            if (shapes[at].from_zero && bin <= (shapes[at].terms == EACH) && bits_of(right) == 1ull << 63) right = 0;
            int is_right = is_exact ? bits_of(out[bin]) == bits_of(right) : kind != PLAIN || fabs(out[bin] - right) < slack * (1 + fabs(right));
            if ((!is_right || (!may_vary && bits_of(out[bin]) != bits_of(first[bin]))) && !failed[at]++)
              fprintf(stderr, "%s: data %d, %d terms, %s threads: out[%d] is %a, first was %a, exact is %a\n", shapes[at].name, kind, n, team < argc ? argv[team] : "default", bin, out[bin], first[bin], right);
          }
        }
        for (int bin = 0; bin < BINS; bin++) hashes[at] = (hashes[at] ^ bits_of(first[bin]) ^ hashes[at] >> 31) * 0x100000001b3;
      }
    }
  }
  for (int at = 0; shapes[at].name; at++) {
    printf("%s %016llx\n", shapes[at].name, (unsigned long long)hashes[at]);
    failures += failed[at];
  }
  return failures != 0;
}
