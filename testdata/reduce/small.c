/* One sum whose terms are read where they are, one that needs a buffer, and one that threads share. */

double dot(const double *x, const double *y, long n) {
  double s = 0;
  for (long i = 0; i < n; i++) s += x[i] * y[i];
  return s;
}

float positive(const float *x, long n) {
  float s = 0;
  for (long i = 0; i < n; i++)
    if (x[i] > 0) s += x[i];
  return s;
}

double shared(const double *x, long n) {
  double s = 0;
#pragma omp parallel for reduction(+ : s)
  for (long i = 0; i < n; i++) s += x[i];
  return s;
}
