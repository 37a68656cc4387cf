/* Filters and other signal processing. */
#include "harness.h"

static inline int clamp(int value, int low, int high) { return value < low ? low : value > high ? high : value; }

LOOP void fir8(int n, float *restrict y, const float *x, const float *restrict h) {
  for (int i = 0; i < n; i++, x++)
    y[i] = h[0] * x[0] + h[1] * x[1] + h[2] * x[2] + h[3] * x[3] + h[4] * x[4] + h[5] * x[5] + h[6] * x[6] + h[7] * x[7];
}

LOOP void decimate(int n, int16_t *restrict y, const int16_t *x) {
  for (int i = 0; i < n; i++, x += 2) {
    int sum = 201 * (x[0] + x[10]) - 1623 * (x[2] + x[8]) + 9614 * (x[4] + x[6]) + 16384 * x[5];
    y[i] = clamp((sum + 16384) >> 15, -32768, 32767);
  }
}

LOOP void biquad(int n, float *restrict y, const float *x, float b0, float b1, float b2, float a1, float a2) {
  float s1 = 0, s2 = 0;
  for (int i = 0; i < n; i++) {
    float out = b0 * x[i] + s1;
    s1 = b1 * x[i] + s2 - a1 * out;
    s2 = b2 * x[i] - a2 * out;
    y[i] = out;
  }
}

LOOP double lms(int n, float *restrict weights, const float *x, float error) {
  float sum = 0;
  for (int i = 0; i < n; i++) {
    weights[i] += error * x[i + 1];
    sum += weights[i] * x[i];
  }
  return sum;
}

LOOP double complex_fir(int n, const float *x, const float *h) {
  float real = 0, imaginary = 0;
  for (int i = 0; i < n; i++) {
    real += x[2 * i] * h[2 * i] - x[2 * i + 1] * h[2 * i + 1];
    imaginary += x[2 * i] * h[2 * i + 1] + x[2 * i + 1] * h[2 * i];
  }
  return real - 2 * imaginary;
}

LOOP void mix_saturating(int n, int16_t *out, const int16_t *a, const int16_t *b, int gain) {
  for (int i = 0; i < n; i++)
    out[i] = clamp((gain * a[i] >> 8) + b[i], -32768, 32767);
}

LOOP int block_difference(int n, const uint8_t *a, const uint8_t *b) {
  int sum = 0;
  for (int i = 0; i < n; i++)
    sum += abs(a[i] - b[i]);
  return sum;
}

LOOP void viterbi(int n, int16_t *restrict next, uint8_t *restrict choices, const int16_t *old, const int16_t *cost) {
  for (int i = 0; i < n; i++) {
    int a = old[2 * i] + cost[i], b = old[2 * i + 1] - cost[i], c = old[2 * i] - cost[i], d = old[2 * i + 1] + cost[i];
    next[i] = a > b ? a : b;
    next[n + i] = c > d ? c : d;
    choices[i] = (a > b) | (c > d) << 1;
  }
}

LOOP void to_rgb(int n, uint8_t *restrict rgb, const uint8_t *y, const uint8_t *u, const uint8_t *v) {
  for (int i = 0; i < n; i++) {
    int luma = 298 * (y[i] - 16) + 128, blue = u[i] - 128, red = v[i] - 128;
    rgb[3 * i] = clamp((luma + 409 * red) >> 8, 0, 255);
    rgb[3 * i + 1] = clamp((luma - 100 * blue - 208 * red) >> 8, 0, 255);
    rgb[3 * i + 2] = clamp((luma + 516 * blue) >> 8, 0, 255);
  }
}

static void run_loops(void) {
  RUN(fir8, f32(n), f32(n + 7), f32(8));
  RUN(decimate, i16(n), i16(2 * n + 9));
  RUN(biquad, f32(n), f32(n), 0.2f, 0.4f, 0.2f, -0.3f, 0.1f);
  EVALUATE(lms, f32(n), f32(n + 1), 0.01f);
  EVALUATE(complex_fir, f32(2 * n), f32(2 * n));
  RUN(mix_saturating, i16(n), i16(n), i16(n), 3000);
  EVALUATE(block_difference, u8(n), u8(n));
  RUN(viterbi, i16(2 * n), u8(n), i16(2 * n), i16(n));
  RUN(to_rgb, u8(3 * n), u8(n), u8(n), u8(n));
}
