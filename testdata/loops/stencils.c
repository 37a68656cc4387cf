/* Stencils on one row of a grid. */
#include "harness.h"

LOOP void smooth3(int n, double *out, const double *in) {
  for (int i = 0; i < n; i++)
    out[i] = 0.25 * (in[i] + in[i + 2]) + 0.5 * in[i + 1];
}

LOOP void jacobi5(int n, double *restrict out, const double *up, const double *row, const double *down) {
  for (int i = 0; i < n; i++)
    out[i] = 0.2 * (up[i] + down[i] + row[i] + row[i + 1] + row[i + 2]);
}

LOOP void heat7(int n, double *restrict out, const double *u, long row, long plane, double k) {
  for (long i = plane; i < plane + n; i++) {
    double around = u[i - 1] + u[i + 1] + u[i - row] + u[i + row] + u[i - plane] + u[i + plane];
    out[i - plane] = u[i] + k * (around - 6 * u[i]);
  }
}

LOOP void wave(int n, float *restrict next, const float *now, const float *before, const float *speed) {
  for (int i = 0; i < n; i++) {
    const float *p = now + i + 3;
    float curve = -2.722f * p[0] + 1.5f * (p[-1] + p[1]) - 0.15f * (p[-2] + p[2]) + 0.011f * (p[-3] + p[3]);
    next[i] = 2 * p[0] - before[i] + speed[i] * curve;
  }
}

LOOP void sobel(int n, uint8_t *restrict out, const uint8_t *a, const uint8_t *b, const uint8_t *c) {
  for (int i = 0; i < n; i++) {
    int across = a[i + 2] - a[i] + 2 * (b[i + 2] - b[i]) + c[i + 2] - c[i];
    int down = c[i] - a[i] + 2 * (c[i + 1] - a[i + 1]) + c[i + 2] - a[i + 2];
    int edge = abs(across) + abs(down);
    out[i] = edge > 255 ? 255 : edge;
  }
}

LOOP void red_black(int n, double *restrict u, const double *up, const double *down, const double *f) {
  for (int i = 0; i < n; i++)
    u[2 * i + 1] += 0.3 * (u[2 * i] + u[2 * i + 2] + up[i] + down[i] - 4 * u[2 * i + 1] - f[i]);
}

LOOP void hydro(int n, double *restrict x, const double *y, const double *z, double q, double r, double t) {
  for (int k = 0; k < n; k++)
    x[k] = q + y[k] * (r * z[k] + t * z[k + 1]);
}

LOOP void yee(int n, float *restrict ex, float *restrict ey, const float *hz, const float *hz_up, const float *loss) {
  for (int i = 0; i < n; i++) {
    ex[i] = loss[i] * ex[i] + 0.5f * (hz[i + 1] - hz_up[i]);
    ey[i] = loss[i] * ey[i] - 0.5f * (hz[i + 1] - hz[i]);
  }
}

static void run_loops(void) {
  RUN(smooth3, f64(n), f64(n + 2));
  RUN(jacobi5, f64(n), f64(n), f64(n + 2), f64(n));
  RUN(heat7, f64(n), f64(n + 60), 6, 30, 0.1);
  RUN(wave, f32(n), f32(n + 6), f32(n), f32(n));
  RUN(sobel, u8(n), u8(n + 2), u8(n + 2), u8(n + 2));
  RUN(red_black, f64(2 * n + 1), f64(n), f64(n), f64(n));
  RUN(hydro, f64(n), f64(n), f64(n + 1), 0.1, 0.2, 0.3);
  RUN(yee, f32(n), f32(n), f32(n + 1), f32(n), f32(n));
}
