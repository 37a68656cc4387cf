/* A sum, a dot product and a fused update of 28,000 terms each, for the stored figures. */

#include <stdio.h>

#define N 28000
static double x[N], y[N];

int main(int argc, char **argv) {
  double sum = 0, dot = 0, norm = 0;
#pragma omp parallel for
  for (int i = 0; i < N; i++) x[i] = i % 97 - 40 * argc, y[i] = i % 13;
#pragma omp parallel for reduction(+ : sum)
  for (int i = 0; i < N; i++) sum += x[i];
#pragma omp parallel for reduction(+ : dot)
  for (int i = 0; i < N; i++) dot += x[i] * y[i];
#pragma omp parallel for reduction(+ : norm)
  for (int i = 0; i < N; i++) {
    y[i] -= x[i];
    norm += y[i] * y[i];
  }
  printf("%.0f %.0f %.0f\n", sum, dot, norm);
}
