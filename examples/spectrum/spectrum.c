/* Finds the strongest tone in each frame of a noisy signal, and the power of all frames together. */

#include <stdio.h>

enum { FRAMES = 96, SAMPLES = 64, TONES = 16 };

static double wave[SAMPLES];

/* Each frame follows from the one before, so frames must be made in order. */
static unsigned receive(double *frame, unsigned state) {
  int tone = 1 + (state >> 16) % (TONES - 1);
  for (int i = 0; i < SAMPLES; i++) {
    state = state * 1664525 + 1013904223;
    frame[i] = wave[i * tone % SAMPLES] + (int)state * 1e-10;
  }
  return state;
}

static double power(const double *frame, int tone) {
  double real = 0, imaginary = 0;
  for (int i = 0; i < SAMPLES; i++) {
    real += frame[i] * wave[(i * tone + SAMPLES / 4) % SAMPLES];
    imaginary += frame[i] * wave[i * tone % SAMPLES];
  }
  return real * real + imaginary * imaginary;
}

int main(void) {
  for (int i = 0; i < SAMPLES; i++) {
    double phase = (2 * i - SAMPLES) / (double)SAMPLES;
    wave[i] = 4 * phase * ((phase < 0 ? -phase : phase) - 1);
  }
  static int heard[TONES];
  unsigned state = 1;
  double total = 0;
  for (int number = 0; number < FRAMES; number++) {
    double frame[SAMPLES], most = 0;
    int strongest = 0;
    state = receive(frame, state);
    for (int tone = 1; tone < TONES; tone++) {
      double own = power(frame, tone);
      if (own > most) most = own, strongest = tone;
    }
    heard[strongest]++;
    total += most;
  }
  for (int tone = 1; tone < TONES; tone++) printf("%d ", heard[tone]);
  printf("\n%a\n", total);
}
