// A little of everything, for the views of `kerf analyze`.
#include <stdio.h>

int histogram[16];

void smooth(float *out, const float *in, int n) {
  for (int i = 2; i < n; i++)
    out[i] = out[i - 2] + in[i];
}

void count(unsigned char (*restrict rows)[40], int n) {
  for (int i = 0; i < n; i++) {
    char label[8];
    for (int j = 0; j < 40; j++)
      histogram[rows[i][j] & 15]++;
    snprintf(label, sizeof label, "%d", i);
    rows[i][0] = label[1];
  }
}
