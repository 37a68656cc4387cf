/* Shapes that pipeliners get wrong. The trip count runs from 0 upwards, and arrays touch guard pages. */
#include "../loops/harness.h"

/* The later store must win. */
LOOP void two_stores(int n, int32_t *a) {
  for (int i = 1; i < n; i++)
    a[i] = 3 * i, a[i - 1] += a[i] * a[i];
}

/* Each pointer is unaliased within an iteration, but the two swap. */
LOOP void swapped(int n, float *restrict a, float *restrict b) {
  float *from = a, *to = b;
  for (int i = 0; i < n; i++) {
    to[i + 1] = from[i] * from[i] + 0.25f;
    float *other = from;
    from = to, to = other;
  }
}

/* The stride is -8 and +4. */
LOOP void backwards(int n, int32_t *end) {
  for (char *p = (char *)(end + n); n--; p += 4) {
    p -= 8;
    ((int32_t *)p)[1] = ((int32_t *)p)[2] * ((int32_t *)p)[2] % 1001;
  }
}

static inline void step(float *restrict to, const float *restrict from) { *to = *from * *from + 0.2f; }

/* The callee's restrict holds for one iteration. */
LOOP void inlined_restrict(int n, float *a, float *b) {
  for (int i = 0; i < n; i++)
    step(a + i, b + i);
}

LOOP void overlapping(int n, double *to, const double *from) {
  for (int i = 0; i < n; i++)
    to[i] = from[i] * from[i] + 0.1;
}

/* Nothing may be read past the terminator, which is the last byte of its page. */
LOOP int copy_string(int n, uint8_t *restrict to, uint8_t *restrict from) {
  int i = 0;
  from[n] = 0;
  for (; from[i]; i++)
    to[i] = from[i] * from[i] / 7 * 5;
  return i;
}

LOOP int guarded(int n, const int32_t *x, int32_t *out, const int32_t *null, int zero) {
  int sum = 0;
  for (int i = 0; i < n; i++) {
    if (x[i] > 5000)
      sum += null[i] + 7 / zero;
    if (x[i] % 3)
      out[i] = 1000 / (x[i] % 3);
  }
  return sum;
}

LOOP double three_exits(int n, const int32_t *x, double *out) {
  double last = 0;
  for (int i = 0; i < n; i++) {
    if (x[i] > 960)
      return last + i;
    out[i] = last = x[i] * 0.37 / 3;
    if (x[i] < -960)
      return -out[i / 2] * 2;
  }
  return 0.5;
}

LOOP int cases(int n, const uint8_t *x, int32_t *out) {
  int a = 1, b = 2;
  for (int i = 0; i < n; i++)
    switch (x[i] % 8) {
    case 0: a += i; break;
    case 1:
    case 5: out[i] = a; break;
    case 2: b = (b * a) & 1023; /* falls through */
    case 3: a ^= b; break;
    default: out[i] -= b;
    }
  return a + b;
}

/* Phis that only feed each other, a value from three iterations back, and an invariant after the first. */
LOOP double delays(int n, const float *x, float *restrict out, float a, float b) {
  float one = 1, two = 2, three = 3, first = 9;
  for (int i = 0; i < n; i++) {
    out[i] = x[i] * a + three * b + first;
    float other = a;
    a = b, b = other, first = 0.5f;
    three = two, two = one, one = x[i];
  }
  return three + a;
}

/* The counter wraps on the way to its limit, and with a step that can jump over the limit. */
LOOP int wrapping(int n, const int32_t *x) {
  int sum = 0;
  for (uint8_t i = 250; i != (uint8_t)(250 + 3 * n); i += 3)
    sum += x[i] * x[i] / 3;
  for (uint8_t i = 200 - n; i < 254; i += 7)
    sum += x[i] * 5;
  for (int8_t i = n; i >= -n / 2; i -= 2)
    sum += x[i + 128] * 7;
  return sum;
}

struct link {
  int32_t next, weight;
};

LOOP double chase(int n, struct link *links) {
  for (int i = 0; i < n; i++)
    links[i].next = i + 1 + (i % 3 == 0);
  double sum = 0;
  for (int at = 0; at < n; at = links[at].next)
    sum += links[at].weight / 7.0;
  return sum;
}

/* A local array that lives for one iteration. */
LOOP int scratch(int n, const uint8_t *x) {
  int sum = 0;
  for (int i = 0; i < n; i++) {
    int table[3];
    table[0] = i, table[1] = x[i], table[2] = i * x[i];
    sum += table[x[i] % 3];
  }
  return sum;
}

LOOP void strided(int n, double *restrict a, const double *b, int step) {
  for (int i = 0; i < n; i++)
    a[600 * i] = b[(n - 1 - i) * step] * 3;
}

static void run_loops(void) {
  double *both;
  float *same;
  RUN(two_stores, i32(n));
  RUN(swapped, f32(n + 1), f32(n + 1));
  RUN(backwards, i32(n + 1));
  EACH_RUN(inlined_restrict, (same = f32(n + 1), inlined_restrict(n, same + 1, same), 0));
  EACH_RUN(overlapping, (both = f64(n + 50), overlapping(n, both + n % 4 * 3, both + 3), overlapping(n % 25, both + 25, both), 0));
  EVALUATE(copy_string, u8(n), u8(n + 1));
  EVALUATE(guarded, i32(n), i32(n), 0, n > 1000000);
  EVALUATE(three_exits, i32(n), f64(n));
  EVALUATE(cases, u8(n), i32(n));
  EVALUATE(delays, f32(n), f32(n), 0.3f, 0.7f);
  EVALUATE(wrapping, i32(256));
  EVALUATE(chase, (struct link *)i32(2 * n));
  EVALUATE(scratch, u8(n));
  RUN(strided, f64(600 * n), f64(3 * n), 3);
}
