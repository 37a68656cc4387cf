/* Linear algebra and other element-wise work. */
#include "harness.h"

LOOP void daxpy(int n, double *y, const double *x, double a) {
  for (int i = 0; i < n; i++)
    y[i] += a * x[i];
}

LOOP double dot(int n, const double *x, const double *y) {
  double sum = 0;
  for (int i = 0; i < n; i++)
    sum += x[i] * y[i];
  return sum;
}

LOOP int dot16(int n, const int16_t *x, const int16_t *y) {
  unsigned sum = 0;
  for (int i = 0; i < n; i++)
    sum += x[i] * y[i];
  return sum;
}

LOOP void rotate(int n, double *restrict x, double *restrict y, double c, double s) {
  for (int i = 0; i < n; i++) {
    double t = c * x[i] + s * y[i];
    y[i] = c * y[i] - s * x[i];
    x[i] = t;
  }
}

LOOP void complex_multiply(int n, float *restrict z, const float *x, const float *y) {
  for (int i = 0; i < n; i++) {
    z[2 * i] = x[2 * i] * y[2 * i] - x[2 * i + 1] * y[2 * i + 1];
    z[2 * i + 1] = x[2 * i] * y[2 * i + 1] + x[2 * i + 1] * y[2 * i];
  }
}

LOOP void column_update(int n, double *restrict a, const double *x, long stride, double t) {
  for (int i = 0; i < n; i++)
    a[i * stride] -= t * x[i];
}

LOOP double sparse_row(int n, const double *values, const int32_t *columns, const double *x) {
  double sum = 0;
  for (int i = 0; i < n; i++)
    sum += values[i] * x[columns[i]];
  return sum;
}

LOOP void polynomial(int n, double *restrict y, const double *x) {
  for (int i = 0; i < n; i++) {
    double t = x[i];
    y[i] = 1 + t * (1 + t * (0.5 + t * (1.0 / 6 + t * (1.0 / 24 + t * (1.0 / 120 + t * (1.0 / 720))))));
  }
}

LOOP void tile_update(int n, double *restrict c, const double *a, const double *b) {
  double c00 = 0, c01 = 0, c02 = 0, c10 = 0, c11 = 0, c12 = 0, c20 = 0, c21 = 0, c22 = 0;
  for (int k = 0; k < n; k++, a += 3, b += 3) {
    c00 += a[0] * b[0], c01 += a[0] * b[1], c02 += a[0] * b[2];
    c10 += a[1] * b[0], c11 += a[1] * b[1], c12 += a[1] * b[2];
    c20 += a[2] * b[0], c21 += a[2] * b[1], c22 += a[2] * b[2];
  }
  c[0] = c00, c[1] = c01, c[2] = c02, c[3] = c10, c[4] = c11, c[5] = c12, c[6] = c20, c[7] = c21, c[8] = c22;
}

static void run_loops(void) {
  RUN(daxpy, f64(n), f64(n), 1.5);
  EVALUATE(dot, f64(n), f64(n));
  EVALUATE(dot16, i16(n), i16(n));
  RUN(rotate, f64(n), f64(n), 0.8, 0.6);
  RUN(complex_multiply, f32(2 * n), f32(2 * n), f32(2 * n));
  RUN(column_update, f64(n ? 5 * n - 4 : 0), f64(n), 5, 0.3);
  EVALUATE(sparse_row, f64(n), indices(n), f64(n));
  RUN(polynomial, f64(n), f64(n));
  RUN(tile_update, f64(9), f64(3 * n), f64(3 * n));
}
