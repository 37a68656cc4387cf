/* matrix [ORDER]: multiplies two matrices, then solves a system with the product by Gaussian elimination. */
#include "common.h"

#include <math.h>

static double *random_values(int count, uint64_t *seed) {
    double *values = allocate(count, sizeof *values);
    for (int i = 0; i < count; i++)
        values[i] = next_random(seed) % 2001 / 1000.0 - 1;
    return values;
}

static void multiply(int n, const double *a, const double *b, double *product) {
    for (int i = 0; i < n; i++) {
        for (int j = 0; j < n; j++) {
            double sum = 0;
            for (int k = 0; k < n; k++)
                sum += a[i * n + k] * b[k * n + j];
            product[i * n + j] = sum;
        }
    }
}

static void swap(double *a, double *b) {
    double value = *a;
    *a = *b;
    *b = value;
}

/* Overwrites `x`, the right-hand side, with the solution. */
static void solve(int n, double *a, double *x) {
    for (int k = 0; k < n; k++) {
        int pivot = k;
        for (int i = k + 1; i < n; i++)
            if (fabs(a[i * n + k]) > fabs(a[pivot * n + k]))
                pivot = i;
        for (int j = k; j < n; j++)
            swap(&a[k * n + j], &a[pivot * n + j]);
        swap(&x[k], &x[pivot]);
        for (int i = k + 1; i < n; i++) {
            double factor = a[i * n + k] / a[k * n + k];
            for (int j = k + 1; j < n; j++)
                a[i * n + j] -= factor * a[k * n + j];
            x[i] -= factor * x[k];
        }
    }
    for (int i = n - 1; i >= 0; i--) {
        for (int j = i + 1; j < n; j++)
            x[i] -= a[i * n + j] * x[j];
        x[i] /= a[i * n + i];
    }
}

int main(int argc, char **argv) {
    int n = size_argument(argc, argv, 1, 270);
    uint64_t seed = 7;
    double *a = random_values(n * n, &seed), *b = random_values(n * n, &seed), *x = random_values(n, &seed);
    double *product = allocate(n * n, sizeof *product);
    multiply(n, a, b, product);
    printf("product: checksum %08x\n", checksum(CHECKSUM_START, product, n * n * sizeof *product));
    solve(n, product, x);
    printf("solution: first %.6f, checksum %08x\n", x[0], checksum(CHECKSUM_START, x, n * sizeof *x));
    free(product);
    free(x);
    free(b);
    free(a);
    return 0;
}
