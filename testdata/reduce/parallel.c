/* Sums that the threads of OpenMP share. Some name the public bug report whose shape they have. */

#include <complex.h>
#include <omp.h>
#include <stdlib.h>

#include "shapes.h"

/* hypre's and MFEM's. */
SHAPE(dot) {
  double s = out[0];
#pragma omp parallel for reduction(+ : s) schedule(static)
  for (int i = 0; i < n; i++) s += x[i] * y[i];
  out[0] = s;
}

SHAPE(chunked) {
  double s = out[0];
#pragma omp parallel for reduction(+ : s) schedule(static, 5)
  for (long i = n - 1; i >= 0; i--) s -= x[i];
  out[0] = s;
}

SHAPE(dynamic) {
  double s = out[0];
#pragma omp parallel for reduction(+ : s) schedule(dynamic, 37)
  for (unsigned i = 0; i < (unsigned)n; i++) s += x[i];
  out[0] = s;
}

SHAPE(guided) {
  float s = out[0];
#pragma omp parallel for reduction(+ : s) schedule(guided)
  for (int i = 0; i < n; i++) s += (float)x[i];
  out[0] = s;
}

/* LightGBM's, which is gathered too. */
SHAPE(two_with_if) {
  double s = out[0], t = out[1];
  int count = 0;
#pragma omp parallel for reduction(+ : s, t, count) schedule(static, 512) if (n >= 50)
  for (int i = 0; i < n; i++) s += x[i], t += y[i], count++;
  out[0] = count == n ? s : 0, out[1] = t;
}

SHAPE(gathered) {
  double s = out[0], greatest = 0;
#pragma omp parallel for reduction(+ : s) reduction(max : greatest) schedule(runtime)
  for (int i = 0; i < n; i++) s += x[index[i]], greatest = greatest > index[i] ? greatest : index[i];
  out[0] = greatest <= n ? s : 0;
}

/* scikit-learn's: a conditional term from a function with a sum of its own. */
static double row_sum(const double *row, int length) {
  double s = -0.0;
  for (int j = 0; j < length; j++) s += row[j];
  return s;
}
SHAPE(conditional_call) {
  double s = out[0];
#pragma omp parallel for reduction(+ : s)
  for (int i = 0; i < n; i++)
    if (y[i] > 0) s += row_sum(x + i, 1);
  out[0] = s;
}

SHAPE(collapsed) {
  double s = out[0];
#pragma omp parallel for reduction(+ : s) collapse(2)
  for (int row = 0; row < (n + 11) / 12; row++)
    for (int part = 0; part < 3; part++)
      for (int i = 12 * row + 4 * part; i < 12 * row + 4 * part + 4 && i < n; i++) s += x[i];
  out[0] = s;
}

SHAPE(for_simd) {
  double s = out[0];
#pragma omp parallel for simd reduction(+ : s)
  for (int i = 0; i < n; i++) s += x[i] * y[i];
  out[0] = s;
}

SHAPE(inner_simd) {
  double s = out[0];
#pragma omp parallel for reduction(+ : s)
  for (int row = 0; row < n; row += 12) {
    int end = row + 12 < n ? row + 12 : n;
#pragma omp simd reduction(+ : s)
    for (int i = row; i < end; i++) s += x[i];
  }
  out[0] = s;
}

SHAPE(nowait) {
  double s = out[0], t = out[1];
#pragma omp parallel
  {
#pragma omp for reduction(+ : s) nowait
    for (int i = 0; i < n; i++) s += x[i];
#pragma omp for reduction(+ : t)
    for (int i = 0; i < n; i++) t += y[i];
  }
  out[0] = s, out[1] = t;
}

SHAPE(whole_region) {
  double s = out[0];
#pragma omp parallel reduction(+ : s)
  {
#pragma omp for nowait
    for (int i = 0; i < n; i++) s += x[i];
#pragma omp for schedule(dynamic, 64) nowait
    for (int i = 0; i < n; i++) s += y[i];
  }
  out[0] = s;
}

static double orphans_total;
static void orphan(int n, const double *x) {
#pragma omp for reduction(+ : orphans_total)
  for (int i = 0; i < n; i++) orphans_total += x[i];
}
SHAPE(orphaned) {
  orphans_total = out[0];
#pragma omp parallel
  orphan(n, x);
  out[0] = orphans_total;
}

SHAPE(sections) {
  double s = out[0];
#pragma omp parallel sections reduction(+ : s)
  {
#pragma omp section
    for (int i = 0; i < n; i++) s += x[i];
#pragma omp section
    for (int i = 0; i < n; i++) s += y[i];
  }
  out[0] = s;
}

SHAPE(complex_sum) {
  double complex s = __builtin_complex(out[0], out[1]);
#pragma omp parallel for reduction(+ : s)
  for (int i = 0; i < n; i++) s += __builtin_complex(x[i], y[i]);
  out[0] = creal(s), out[1] = cimag(s);
}

SHAPE(array_section) {
  int bins = BINS;
#pragma omp parallel for reduction(+ : out[ : bins])
  for (int i = 0; i < n; i++) out[index[i] % BINS] += x[i];
}

SHAPE(small_section) {
#pragma omp parallel for reduction(+ : out[0 : 2])
  for (int i = 0; i < n; i++) out[0] += x[i], out[1] += y[i];
}

SHAPE(nested_teams) {
  omp_set_max_active_levels(2);
#pragma omp parallel for num_threads(2)
  for (int part = 0; part < 2; part++) {
    double s = out[part];
#pragma omp parallel for reduction(+ : s)
    for (int i = 0; i < n; i++) s += (part ? y : x)[i];
    out[part] = s;
  }
}

SHAPE(nested_clauses) {
  double s = out[0];
  omp_set_max_active_levels(2);
#pragma omp parallel for reduction(+ : s) num_threads(2)
  for (int part = 0; part < 2; part++) {
#pragma omp parallel for reduction(+ : s)
    for (int i = 0; i < n; i++) s += (part ? y : x)[i];
  }
  out[0] = s;
}

SHAPE(task_loop) {
  double s = out[0];
#pragma omp parallel
#pragma omp single
#pragma omp taskloop reduction(+ : s)
  for (int i = 0; i < n; i++) s += x[i];
  out[0] = s;
}

SHAPE(task_group) {
#pragma omp parallel
#pragma omp single
#pragma omp taskgroup task_reduction(+ : out[ : BINS])
  for (int first = 0; first < n; first += 100) {
#pragma omp task in_reduction(+ : out[ : BINS])
    for (int i = first; i < first + 100 && i < n; i++) out[index[i] % BINS] += x[i];
  }
}

/* VMEC++'s, which has eleven such sums. */
SHAPE(critical_folds) {
#pragma omp parallel
  {
    double s = 0, t = 0;
#pragma omp for nowait
    for (int i = 0; i < n; i++) s += x[i], t += y[i];
#pragma omp critical
    out[0] += s, out[1] += t;
  }
}

SHAPE(atomic_fold) {
  double total = out[0];
#pragma omp parallel
  {
    double s = 0;
#pragma omp for schedule(dynamic, 16)
    for (int i = 0; i < n; i++) s += x[i];
#pragma omp atomic
    total += s;
#pragma omp barrier
#pragma omp master
    out[0] = total;
  }
}

/* GANDALF's. */
SHAPE(private_arrays) {
#pragma omp parallel
  {
    double *own = calloc(BINS, sizeof *own);
#pragma omp for schedule(guided)
    for (int i = 0; i < n; i++) own[index[i] % BINS] += x[i];
#pragma omp critical
    for (int bin = 0; bin < BINS; bin++) out[bin] += own[bin];
    free(own);
  }
}

SHAPE(locked_terms) {
  double total = out[0];
#pragma omp parallel for
  for (int i = 0; i < n; i++) {
#pragma omp critical
    total += x[i];
  }
  out[0] = total;
}

/* OpenMC's tallies and OpenMM's charges. */
SHAPE(atomic_scatter) {
#pragma omp parallel for schedule(dynamic, 50)
  for (int i = 0; i < n; i++) {
#pragma omp atomic
    out[index[i] % BINS] += x[i];
  }
}

SHAPE(atomic_mixed) {
  float total = out[0];
#pragma omp parallel for
  for (int i = 0; i < n; i++) {
#pragma omp atomic
    total += x[i];
  }
  out[0] = total;
}

const struct shape shapes[] = {
    ROW(dot, DOT),
    ROW(chunked, DIFFERENCE),
    ROW(dynamic, SUM),
    ROW(guided, FLOATS),
    ROW(two_with_if, EACH),
    ROW(gathered, GATHER),
    ROW(conditional_call, POSITIVE),
    ROW(collapsed, SUM),
    ROW(for_simd, DOT),
    ROW(inner_simd, SUM),
    ROW(nowait, EACH),
    ROW(whole_region, BOTH),
    ROW(orphaned, SUM),
    ROW(sections, BOTH),
    ROW(complex_sum, EACH),
    ROW(array_section, SCATTER),
    ROW(small_section, EACH),
    ROW(nested_teams, EACH),
    ROW(nested_clauses, BOTH),
    ROW(task_loop, SUM),
    ROW(task_group, SCATTER),
    ROW(critical_folds, EACH),
    ROW(atomic_fold, SUM),
    ROW(private_arrays, SCATTER),
    ROW(locked_terms, SUM),
    ROW(atomic_scatter, SCATTER),
    ROW(atomic_mixed, INTO_FLOAT),
    {0},
};
