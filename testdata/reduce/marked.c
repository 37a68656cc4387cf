/* A comment lists the scopes under which the sum of its line is rewritten. */

#include <kerf.h>

double plain(const double *x, int n) {
  double s = 0, t = 0;
  KERF_PRECISE_REDUCTION
  for (int i = 0; i < n; i++) s += x[i]; // all parallel marked
  for (int i = 0; i < n; i++) t += x[i]; // all
  return s * t;
}

double shared(const double *x, int n) {
  double s = 0, t = 0;
#pragma omp parallel for reduction(+ : t)
  for (int i = 0; i < n; i++) t += x[i]; // all parallel
  KERF_PRECISE_REDUCTION
#pragma omp parallel for reduction(+ : s)
  for (int i = 0; i < n; i++) {
    double row = 0;
    for (int j = 0; j < n; j++) row += x[j];
    s += row; // all parallel marked
  }
  return s * t;
}

void rows(const double *x, int n, double *sums) {
#pragma omp parallel for
  for (int i = 0; i < n; i++) {
    double row = 0;
    KERF_PRECISE_REDUCTION
    for (int j = 0; j < n; j++) row += x[i * n + j]; // all parallel marked
    sums[i] = row;
  }
}

void folded(const double *x, int n, double *total) {
#pragma omp parallel
  {
    double s = 0;
    KERF_PRECISE_REDUCTION
#pragma omp for
    for (int i = 0; i < n; i++) s += x[i];
#pragma omp critical
    *total += s; // all parallel marked
  }
}
