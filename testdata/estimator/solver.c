/* Conjugate gradients, preconditioned by the diagonal. Its dot products are what varies with the threads. */
#include <stdlib.h>

#include "estimator.h"

/* The fall in the residual's norm at which to stop; the outer iteration mends the rest. */
#define TOLERANCE 1e-4

double dot(const double *a, const double *b, int n) {
    double sum = 0;
#pragma omp parallel for schedule(static) reduction(+ : sum)
    for (int i = 0; i < n; i++)
        sum += a[i] * b[i];
    return sum;
}

static void multiply(const struct matrix *a, const double *x, double *product) {
#pragma omp parallel for schedule(static)
    for (int row = 0; row < a->rows; row++) {
        double sum = 0;
        for (int k = a->start[row]; k < a->start[row + 1]; k++)
            sum += a->value[k] * x[a->column[k]];
        product[row] = sum;
    }
}

int conjugate_gradients(const struct matrix *a, const double *b, double *x) {
    int n = a->rows, iterations = 0;
    double *scale = allocate(n, 5 * sizeof *scale);
    double *residual = scale + n, *scaled = residual + n, *direction = scaled + n, *image = direction + n;
#pragma omp parallel for schedule(static)
    for (int row = 0; row < n; row++) {
        for (int k = a->start[row]; k < a->start[row + 1]; k++)
            if (a->column[k] == row)
                scale[row] = 1 / a->value[k];
        x[row] = 0;
        residual[row] = b[row];
        direction[row] = scaled[row] = scale[row] * b[row];
    }
    double square = dot(b, b, n), goal = TOLERANCE * TOLERANCE * square, alignment = dot(residual, scaled, n);
    for (; square > goal && iterations < 10 * n; iterations++) {
        multiply(a, direction, image);
        double step = alignment / dot(direction, image, n), earlier = alignment;
        square = alignment = 0;
#pragma omp parallel for schedule(static) reduction(+ : square, alignment)
        for (int i = 0; i < n; i++) {
            x[i] += step * direction[i];
            residual[i] -= step * image[i];
            scaled[i] = scale[i] * residual[i];
            square += residual[i] * residual[i];
            alignment += residual[i] * scaled[i];
        }
        double turn = alignment / earlier;
#pragma omp parallel for schedule(static)
        for (int i = 0; i < n; i++)
            direction[i] = scaled[i] + turn * direction[i];
    }
    free(scale);
    return iterations;
}
