/* Loops whose iterations wait for earlier ones, through values, memory or their exit tests. */
#include "harness.h"

LOOP void prefix_sum(int n, double *x) {
  for (int i = 0; i < n; i++)
    x[i + 1] += x[i];
}

LOOP void eliminate(int n, double *restrict x, const double *y, const double *z) {
  for (int i = 0; i < n; i++)
    x[i + 1] = z[i] * (y[i] - x[i]);
}

LOOP void comb(int n, float *x, float gain) {
  for (int i = 0; i < n; i++)
    x[i + 5] += gain * x[i];
}

LOOP void thomas(int n, double *restrict c, double *restrict d, const double *a, const double *b) {
  for (int i = 0; i < n; i++) {
    double pivot = 1 / (3 + b[i] - a[i] * c[i]);
    c[i + 1] *= pivot;
    d[i + 1] = (d[i + 1] - a[i] * d[i]) * pivot;
  }
}

LOOP double lattice(int n, float *restrict state, const float *k, float forward) {
  for (int i = n - 1; i >= 0; i--) {
    forward -= k[i] * state[i];
    state[i + 1] = state[i] + k[i] * forward;
  }
  return forward;
}

LOOP unsigned crc(int n, const uint8_t *data, const uint32_t *table) {
  uint32_t sum = ~0u;
  for (int i = 0; i < n; i++)
    sum = table[(sum ^ data[i]) & 255] ^ sum >> 8;
  return sum;
}

LOOP void histogram(int n, int32_t *restrict bins, const uint8_t *data) {
  for (int i = 0; i < n; i++)
    bins[data[i]]++;
}

LOOP int peak(int n, const float *x) {
  int best = -1;
  float most = 0;
  for (int i = 0; i < n; i++)
    if (x[i] > most)
      most = x[i], best = i;
  return best;
}

LOOP int compact(int n, int32_t *restrict out, const int32_t *x, int divisor) {
  int kept = 0;
  for (int i = 0; i < n; i++)
    if (x[i] > 0)
      out[kept++] = divisor / x[i];
  return kept;
}

LOOP int scale_until(int n, double *restrict y, const double *x, double limit) {
  int i = 0;
  for (; i < n && x[i] < limit; i++)
    y[i] = x[i] * x[i] * 3 + 1;
  return i;
}

static void run_loops(void) {
  RUN(prefix_sum, f64(n + 1));
  RUN(eliminate, f64(n + 1), f64(n), f64(n));
  RUN(comb, f32(n + 5), 0.5f);
  RUN(thomas, f64(n + 1), f64(n + 1), f64(n), f64(n));
  EVALUATE(lattice, f32(n + 1), f32(n), 1);
  EVALUATE(crc, u8(n), u32(256));
  RUN(histogram, i32(256), u8(n));
  EVALUATE(peak, f32(n));
  EVALUATE(compact, i32(n), i32(n), 100000);
  EVALUATE(scale_until, f64(n), f64(n), n % 2 ? 0.72 : 1);
}
