/* fft [FRAMES]: low-pass filters frames of noise with an in-place radix-2 FFT and its inverse. */
#include "common.h"

#include <math.h>

enum { POINTS = 1024 };

typedef struct {
    double re, im;
} complex_t;

static complex_t twiddles[POINTS / 2];

static void fft(complex_t *data, int inverse) {
    for (int i = 1, j = 0; i < POINTS; i++) {
        int bit = POINTS / 2;
        for (; j & bit; bit /= 2)
            j ^= bit;
        j |= bit;
        if (i < j) {
            complex_t swapped = data[i];
            data[i] = data[j];
            data[j] = swapped;
        }
    }
    for (int half = 1; half < POINTS; half *= 2) {
        int stride = POINTS / (2 * half);
        for (int start = 0; start < POINTS; start += 2 * half) {
            for (int k = 0; k < half; k++) {
                complex_t w = twiddles[k * stride];
                if (inverse)
                    w.im = -w.im;
                complex_t even = data[start + k], odd = data[start + k + half];
                complex_t turned = {odd.re * w.re - odd.im * w.im, odd.re * w.im + odd.im * w.re};
                data[start + k] = (complex_t){even.re + turned.re, even.im + turned.im};
                data[start + k + half] = (complex_t){even.re - turned.re, even.im - turned.im};
            }
        }
    }
}

int main(int argc, char **argv) {
    int frames = size_argument(argc, argv, 1, 500);
    for (int k = 0; k < POINTS / 2; k++)
        twiddles[k] = (complex_t){cos(2 * M_PI * k / POINTS), -sin(2 * M_PI * k / POINTS)};
    complex_t *signal = allocate(POINTS, sizeof *signal);
    uint64_t seed = 6;
    double energy = 0;
    for (int frame = 0; frame < frames; frame++) {
        for (int i = 0; i < POINTS; i++)
            signal[i] = (complex_t){next_random(&seed) % 2001 / 1000.0 - 1, 0};
        fft(signal, 0);
        for (int i = 0; i < POINTS; i++) {
            int frequency = i < POINTS / 2 ? i : POINTS - i;
            double gain = 1 / (1 + frequency / 64.0) / POINTS;
            signal[i].re *= gain;
            signal[i].im *= gain;
        }
        fft(signal, 1);
        for (int i = 0; i < POINTS; i++)
            energy += signal[i].re * signal[i].re;
    }
    printf("energy %.9f, checksum %08x\n", energy, checksum(CHECKSUM_START, signal, POINTS * sizeof *signal));
    free(signal);
    return 0;
}
