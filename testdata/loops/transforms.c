/* Passes of Fourier, cosine and wavelet transforms, and geometry. */
#include "harness.h"

LOOP void radix2(int n, float *restrict a, float *restrict b, const float *w) {
  for (int i = 0; i < 2 * n; i += 2) {
    float real = b[i] * w[i] - b[i + 1] * w[i + 1], imaginary = b[i] * w[i + 1] + b[i + 1] * w[i];
    b[i] = a[i] - real, b[i + 1] = a[i + 1] - imaginary;
    a[i] += real, a[i + 1] += imaginary;
  }
}

LOOP void radix4(int n, double *restrict out, const double *x, const double *w) {
  for (int i = 0; i < n; i++, out += 8, x += 8, w += 6) {
    double br = x[2] * w[0] - x[3] * w[1], bi = x[2] * w[1] + x[3] * w[0];
    double cr = x[4] * w[2] - x[5] * w[3], ci = x[4] * w[3] + x[5] * w[2];
    double dr = x[6] * w[4] - x[7] * w[5], di = x[6] * w[5] + x[7] * w[4];
    double sr = x[0] + cr, si = x[1] + ci, tr = x[0] - cr, ti = x[1] - ci;
    double ur = br + dr, ui = bi + di, vr = br - dr, vi = bi - di;
    out[0] = sr + ur, out[1] = si + ui, out[2] = tr + vi, out[3] = ti - vr;
    out[4] = sr - ur, out[5] = si - ui, out[6] = tr - vi, out[7] = ti + vr;
  }
}

LOOP void dct8(int n, int16_t *restrict out, const int16_t *x) {
  for (int i = 0; i < n; i++, out += 8, x += 8) {
    int s0 = x[0] + x[7], s1 = x[1] + x[6], s2 = x[2] + x[5], s3 = x[3] + x[4];
    int d0 = x[0] - x[7], d1 = x[1] - x[6], d2 = x[2] - x[5], d3 = x[3] - x[4];
    out[0] = (s0 + s3 + s1 + s2) * 181 >> 9;
    out[4] = (s0 + s3 - s1 - s2) * 181 >> 9;
    out[2] = ((s0 - s3) * 237 + (s1 - s2) * 98) >> 9;
    out[6] = ((s0 - s3) * 98 - (s1 - s2) * 237) >> 9;
    out[1] = (d0 * 251 + d1 * 213 + d2 * 142 + d3 * 50) >> 9;
    out[3] = (d0 * 213 - d1 * 50 - d2 * 251 - d3 * 142) >> 9;
    out[5] = (d0 * 142 - d1 * 251 + d2 * 50 + d3 * 213) >> 9;
    out[7] = (d0 * 50 - d1 * 142 + d2 * 213 - d3 * 251) >> 9;
  }
}

LOOP void lifting(int n, int32_t *restrict low, int32_t *restrict high, const int32_t *x) {
  int previous = 0;
  for (int i = 0; i < n; i++) {
    high[i] = x[2 * i + 1] - ((x[2 * i] + x[2 * i + 2]) >> 1);
    low[i] = x[2 * i] + ((previous + high[i] + 2) >> 2);
    previous = high[i];
  }
}

LOOP void daubechies(int n, double *restrict low, double *restrict high, const double *x) {
  for (int i = 0; i < n; i++, x += 2) {
    low[i] = 0.48296 * x[0] + 0.83652 * x[1] + 0.22414 * x[2] - 0.12941 * x[3];
    high[i] = -0.12941 * x[0] - 0.22414 * x[1] + 0.83652 * x[2] - 0.48296 * x[3];
  }
}

LOOP void fold_window(int n, float *restrict out, const float *x, const float *window) {
  for (int i = 0; i < n; i++)
    out[n - 1 - i] = x[i] * window[2 * n - 1 - i] - x[2 * n - 1 - i] * window[i];
}

LOOP void project(int n, float *restrict out, const float *p, const float *restrict m) {
  for (int i = 0; i < n; i++, out += 2, p += 3) {
    float scale = 1 / (m[8] * p[0] + m[9] * p[1] + m[10] * p[2] + m[11]);
    out[0] = (m[0] * p[0] + m[1] * p[1] + m[2] * p[2] + m[3]) * scale;
    out[1] = (m[4] * p[0] + m[5] * p[1] + m[6] * p[2] + m[7]) * scale;
  }
}

static void run_loops(void) {
  RUN(radix2, f32(2 * n), f32(2 * n), f32(2 * n));
  RUN(radix4, f64(8 * n), f64(8 * n), f64(6 * n));
  RUN(dct8, i16(8 * n), i16(8 * n));
  RUN(lifting, i32(n), i32(n), i32(2 * n + 1));
  RUN(daubechies, f64(n), f64(n), f64(2 * n + 2));
  RUN(fold_window, f32(n), f32(2 * n), f32(2 * n));
  RUN(project, f32(2 * n), f32(3 * n), f32(12));
}
