/* Sums that one thread makes. */

#include <complex.h>
#include <math.h>
#include <stdint.h>

#include "shapes.h"

SHAPE(sum) {
  double s = out[0];
  for (int i = 0; i < n; i++) s += x[i];
  out[0] = s;
}

SHAPE(dot) {
  double s = out[0];
  for (int i = 0; i < n; i++) s = x[i] * y[i] + s;
  out[0] = s;
}

SHAPE(difference) {
  double s = out[0];
  for (const double *end = x + n; x != end;) s -= *x++;
  out[0] = s;
}

SHAPE(backwards) {
  double s = out[0];
  if (n > 0) do s += x[--n]; while (n);
  out[0] = s;
}

SHAPE(conditional) {
  double s = out[0];
  for (int i = 0; i < n; i++)
    if (y[i] > 0) s += x[i];
  out[0] = s;
}

SHAPE(chosen) {
  double s = out[0];
  for (int i = 0; i < n; i++) s = y[i] > 0 ? s + x[i] : s;
  out[0] = s;
}

SHAPE(skipping) {
  double s = out[0];
  int i = 0;
  while (i < n) {
    double term = x[i];
    if (!(y[i++] > 0)) continue;
    s += term;
  }
  out[0] = s;
}

static double until_last(int n, const double *x, double s) {
  for (int i = 0; i < n; i++) {
    double term = x[i];
    s += term;
    if (i == n - 1) return s;
  }
  return s;
}
SHAPE(returning) { out[0] = until_last(n, x, out[0]); }

SHAPE(gathered) {
  double s = out[0];
  for (int i = 0; i < n; i++) s += x[index[i]];
  out[0] = s;
}

SHAPE(nested) {
  double s = out[0];
  for (int row = 0; row < n; row += 12) {
    s += x[row];
    for (int i = row + 1; i < row + 12 && i < n; i++) s += x[i];
  }
  out[0] = s;
}

SHAPE(two_terms) {
  double s = out[0];
  for (int i = 0; i < n; i++) s = s + x[i] + y[i];
  out[0] = s;
}

SHAPE(two_loops) {
  double s = out[0];
  for (int i = 0; i < n; i++) s += x[i];
  for (int i = 0; i < n; i++) s += y[i];
  out[0] = s;
}

SHAPE(two_sums) {
  double s = out[0], t = out[1];
  for (int i = 0; i < n; i++) s += x[i], t += y[i];
  out[0] = s, out[1] = t;
}

static double last_term;
SHAPE(with_other_work) {
  double s = out[0];
  for (int i = 0; i < n; i++) s += last_term = x[i] * y[i];
  out[0] = s;
}

SHAPE(floats) {
  float s = out[0];
  for (int i = 0; i < n; i++) s += (float)x[i];
  out[0] = s;
}

SHAPE(into_float) {
  float s = out[0];
  for (int i = 0; i < n; i++) s += x[i];
  out[0] = s;
}

SHAPE(complex_sum) {
  double complex s = __builtin_complex(out[0], out[1]);
  for (int i = 0; i < n; i++) s += __builtin_complex(x[i], y[i]);
  out[0] = creal(s), out[1] = cimag(s);
}

SHAPE(through_pointer) {
  for (int i = 0; i < n; i++) *out += x[i];
}

static void restricted(int n, const double *x, const double *y, double *restrict total) {
  for (int i = 0; i < n; i++)
    if (y[i] > 0) *total += x[i];
}
SHAPE(through_restrict) { restricted(n, x, y, out); }

struct tally {
  int count;
  const double *terms[2];
  double *totals;
};
void fill_tally(struct tally *tally) {
  for (int i = 0; i < tally->count; i++) tally->totals[0] += tally->terms[0][i], tally->totals[1] += tally->terms[1][i];
}
SHAPE(through_fields) { fill_tally(&(struct tally){n, {x, y}, out}); }

double global_total;
SHAPE(in_global) {
  global_total = out[0];
  for (int i = 0; i < n; i++) global_total += x[i];
  out[0] = global_total;
}

static void add_to(double *total, double term) { *total += term; }
SHAPE(through_call) {
  double s = out[0];
  for (int i = 0; i < n; i++) add_to(&s, x[i]);
  out[0] = s;
}

SHAPE(simd) {
  double s = out[0];
#pragma omp simd reduction(+ : s)
  for (int i = 0; i < n; i++) s += x[i] * y[i];
  out[0] = s;
}

/* As in OpenBLAS's asum: the terms before an aligned address come first. */
SHAPE(alignment_peel) {
  double s = out[0];
  int i = 0;
  for (; i < n && (uintptr_t)(x + i) % 64; i++) s += fabs(x[i]);
  for (; i < n; i++) s += fabs(x[i]);
  out[0] = s;
}

const struct shape shapes[] = {
    ROW(sum, SUM),
    ROW(dot, DOT),
    ROW(difference, DIFFERENCE),
    ROW(backwards, SUM),
    ROW(conditional, POSITIVE),
    ROW(chosen, POSITIVE),
    ROW(skipping, POSITIVE),
    ROW(returning, SUM),
    ROW(gathered, GATHER),
    ROW(nested, SUM),
    ROW(two_terms, BOTH),
    ROW(two_loops, BOTH),
    ROW(two_sums, EACH),
    ROW(with_other_work, DOT),
    ROW(floats, FLOATS),
    ROW(into_float, INTO_FLOAT),
    ROW(complex_sum, EACH),
    ROW(through_pointer, SUM),
    ROW(through_restrict, POSITIVE),
    ROW(through_fields, EACH),
    ROW(in_global, SUM),
    ROW(through_call, SUM),
    ROW(simd, DOT),
    ROW(alignment_peel, MAGNITUDE),
    {0},
};
