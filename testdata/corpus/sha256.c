/* sha256 [KILOBYTES]: SHA-256 (FIPS 180-4) of a stream that repeats one kilobyte of text. */
#include "samples.h"

#include <math.h>

struct sha256 {
    uint32_t state[8];
    uint64_t length;
    unsigned char block[64];
};

static uint32_t initial_state[8], round_constants[64];

static uint32_t fraction_bits(double x) { return (uint32_t)((x - floor(x)) * 4294967296.0); }

/* The standard's constants are the fractions of the square and cube roots of the first primes. */
static void compute_constants(void) {
    for (int candidate = 2, found = 0; found < 64; candidate++) {
        int divisor = 2;
        while (candidate % divisor)
            divisor++;
        if (divisor < candidate)
            continue;
        if (found < 8)
            initial_state[found] = fraction_bits(sqrt(candidate));
        round_constants[found++] = fraction_bits(cbrt(candidate));
    }
}

static uint32_t rotate(uint32_t x, int bits) { return x >> bits | x << (32 - bits); }

static void compress(struct sha256 *hash) {
    uint32_t w[64];
    for (int i = 0; i < 16; i++) {
        const unsigned char *p = hash->block + 4 * i;
        w[i] = (uint32_t)p[0] << 24 | p[1] << 16 | p[2] << 8 | p[3];
    }
    for (int i = 16; i < 64; i++) {
        uint32_t s0 = rotate(w[i - 15], 7) ^ rotate(w[i - 15], 18) ^ w[i - 15] >> 3;
        uint32_t s1 = rotate(w[i - 2], 17) ^ rotate(w[i - 2], 19) ^ w[i - 2] >> 10;
        w[i] = w[i - 16] + s0 + w[i - 7] + s1;
    }
    uint32_t *s = hash->state;
    uint32_t a = s[0], b = s[1], c = s[2], d = s[3], e = s[4], f = s[5], g = s[6], h = s[7];
    for (int i = 0; i < 64; i++) {
        uint32_t t1 = h + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + ((e & f) ^ (~e & g)) + round_constants[i] + w[i];
        uint32_t t2 = (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
        h = g, g = f, f = e, e = d + t1;
        d = c, c = b, b = a, a = t1 + t2;
    }
    s[0] += a, s[1] += b, s[2] += c, s[3] += d;
    s[4] += e, s[5] += f, s[6] += g, s[7] += h;
}

static void update(struct sha256 *hash, const void *data, size_t length) {
    const unsigned char *bytes = data;
    while (length > 0) {
        size_t used = hash->length % 64;
        size_t taken = length < 64 - used ? length : 64 - used;
        memcpy(hash->block + used, bytes, taken);
        hash->length += taken;
        bytes += taken;
        length -= taken;
        if (used + taken == 64)
            compress(hash);
    }
}

static void finish(struct sha256 *hash) {
    static const unsigned char padding[64] = {0x80};
    unsigned char bits[8];
    for (int i = 0; i < 8; i++)
        bits[i] = (unsigned char)(hash->length * 8 >> (56 - 8 * i));
    update(hash, padding, 1 + (119 - hash->length % 64) % 64);
    update(hash, bits, 8);
}

int main(int argc, char **argv) {
    int kilobytes = size_argument(argc, argv, 1, 2048);
    char *text = sample_text(1024);
    compute_constants();
    struct sha256 hash = {0};
    memcpy(hash.state, initial_state, sizeof hash.state);
    for (int i = 0; i < kilobytes; i++)
        update(&hash, text, 1024);
    finish(&hash);
    for (int i = 0; i < 8; i++)
        printf("%08x", hash.state[i]);
    printf("\n");
    free(text);
    return 0;
}
