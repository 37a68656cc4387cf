/* An FM receiver: pairs of bytes, in phase and in quadrature, become 16-bit sound. Every filter keeps state. */

#include <kerf.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { BLOCK = 512, DECIMATION = 2, SLOW = BLOCK / DECIMATION, TAPS = 48, BANDS = 4 };

struct filter {
  float taps[TAPS];
  float window[TAPS + BLOCK];
};

static struct filter channel[2], bands[BANDS];
static unsigned char raw[2 * BLOCK];
static float in_phase[SLOW], quadrature[SLOW], sound[SLOW], bass[SLOW], mixed[SLOW];

/* A windowed band pass, with the edges as parts of the sampling rate. */
static void design(struct filter *filter, double low, double high, double gain) {
  for (int at = 0; at < TAPS; at++) {
    double time = at - (TAPS - 1) / 2.0, window = 0.54 - 0.46 * cos(2 * M_PI * at / (TAPS - 1));
    filter->taps[at] = (float)(gain * window * (sin(2 * M_PI * high * time) - sin(2 * M_PI * low * time)) / (M_PI * time));
  }
}

/* Filters the `count` new samples of the window, and adds every `step`th result to `base`, if there is one. */
static void apply(struct filter *filter, int count, int step, const float *base, float *out) {
  for (int at = 0; at < count / step; at++) {
    float sum = base ? base[at] : 0;
    for (int tap = 0; tap < TAPS; tap++) sum += filter->taps[tap] * filter->window[at * step + tap];
    out[at] = sum;
  }
  memmove(filter->window, filter->window + count, TAPS * sizeof(float));
}

static void tune(int part, int count, float *out) {
  for (int at = 0; at < count; at++) channel[part].window[TAPS + at] = raw[2 * at + part] - 127.5f;
  apply(&channel[part], count, DECIMATION, NULL, out);
}

static void demodulate(int count) {
  static float last_i = 1, last_q;
  for (int at = 0; at < count; at++) {
    float i = in_phase[at], q = quadrature[at];
    sound[at] = atan2f(q * last_i - i * last_q, i * last_i + q * last_q);
    last_i = i, last_q = q;
  }
}

static void equalise(int band, int count, const float *base, float *out) {
  memcpy(bands[band].window + TAPS, sound, count * sizeof(float));
  apply(&bands[band], count, 1, base, out);
}

static void play(int count) {
  static float smooth;
  int16_t samples[SLOW];
  for (int at = 0; at < count; at++) {
    smooth += 0.25f * (mixed[at] - smooth);
    samples[at] = (int16_t)(smooth * 2000);
  }
  fwrite(samples, sizeof *samples, (size_t)count, stdout);
}

int main(void) {
  design(&channel[0], 0, 0.2, 1);
  design(&channel[1], 0, 0.2, 1);
  for (int band = 0; band < BANDS; band++) design(&bands[band], band * 0.08, (band + 1) * 0.08, 1.5 - band * 0.25);
  for (int count; (count = (int)fread(raw, 2, BLOCK, stdin)) > 0;) {
    KERF_STAGE();
    tune(0, count, in_phase);
    KERF_STAGE();
    tune(1, count, quadrature);
    KERF_STAGE();
    count /= DECIMATION;
    demodulate(count);
    KERF_STAGE();
    equalise(0, count, NULL, bass);
    KERF_STAGE();
    equalise(1, count, bass, bass);
    KERF_STAGE();
    equalise(2, count, bass, mixed);
    KERF_STAGE();
    equalise(3, count, mixed, mixed);
    play(count);
  }
  return 0;
}
