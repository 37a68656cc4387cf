void scale(int n, float *restrict out, const float *in, float factor) {
  for (int i = 0; i < n; i++)
    out[i] = in[i] * factor;
}

float count_until(const int *p, int *restrict hits) {
  float sum = 0;
  for (; *p; sum += *p++)
    if (*p > 9)
      hits[*p]++;
  return sum;
}

int puts(const char *);

void calls(int n) {
  while (n--)
    puts("again");
}

void polls(volatile int *flag) {
  while (*flag) {
  }
}

void wide(int n, long double *x) {
  for (int i = 0; i < n; i++)
    x[i] *= 3;
}

int rarely_divides(int n, const int *x, int a) {
  for (int i = 0; i < n; i++)
    if (x[i] == 7)
      a = x[i + 1] / (x[i + 2] / (x[i + 3] / a));
  return a;
}

void spins(int *x) {
  for (;;)
    ++x[*x];
}

int main(void) {
  static float in[1000], out[1000];
  void (*volatile call)(int, float *, const float *, float) = scale;
  call(1000, out, in, 2);
}
