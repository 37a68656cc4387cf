/* estimator [BUSES [FILE]]: estimates the voltages of a power grid by weighted least squares.
 *
 * Each Gauss-Newton iteration linearises the meters, forms the gain matrix H'WH, and solves for a step with
 * conjugate gradients. It prints the norm on entry to that solver. FILE gets the terms of the first norm. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "estimator.h"

enum { ITERATIONS = 7 };

/* The Jacobian by columns: for each of its entries, the meter and the place among the values by rows. */
struct columns {
    int *start, *meter, *entry;
};

static struct matrix jacobian_pattern(const struct grid *grid) {
    struct matrix h = {.rows = grid->meter_count, .start = allocate(grid->meter_count + 1, sizeof(int))};
    for (int m = 0; m < h.rows; m++)
        h.start[m + 1] = h.start[m] + 2 + 2 * grid->meters[m].arcs;
    h.column = allocate(h.start[h.rows], sizeof *h.column);
    h.value = allocate(h.start[h.rows], sizeof *h.value);
    for (int m = 0; m < h.rows; m++) {
        const struct meter *meter = &grid->meters[m];
        for (int k = 0; k <= meter->arcs; k++) {
            int bus = k ? grid->arcs[meter->first_arc + k - 1].to : meter->bus;
            h.column[h.start[m] + 2 * k] = ANGLE(bus);
            h.column[h.start[m] + 2 * k + 1] = MAGNITUDE(bus);
        }
    }
    return h;
}

static struct columns transpose(const struct matrix *h, int n) {
    int entries = h->start[h->rows], *filled = allocate(n, sizeof *filled);
    struct columns t = {allocate(n + 1, sizeof(int)), allocate(entries, sizeof(int)), allocate(entries, sizeof(int))};
    for (int k = 0; k < entries; k++)
        t.start[h->column[k] + 1]++;
    for (int i = 0; i < n; i++)
        t.start[i + 1] += t.start[i];
    for (int m = 0; m < h->rows; m++)
        for (int k = h->start[m]; k < h->start[m + 1]; k++) {
            int place = t.start[h->column[k]] + filled[h->column[k]]++;
            t.meter[place] = m;
            t.entry[place] = k;
        }
    free(filled);
    return t;
}

/* Two unknowns are coupled if a meter reads both. */
static struct matrix gain_pattern(const struct matrix *h, const struct columns *t, int n) {
    enum { MOST_IN_ROW = 2 * 13 }; /* the buses within two steps on a lattice */
    struct matrix gain = {n, allocate(n + 1, sizeof(int)), allocate(n, MOST_IN_ROW * sizeof(int)), NULL};
    int entries = 0, *seen_by = allocate(n, sizeof *seen_by);
    for (int row = 0; row < n; row++) {
        for (int e = t->start[row]; e < t->start[row + 1]; e++)
            for (int k = h->start[t->meter[e]]; k < h->start[t->meter[e] + 1]; k++)
                if (seen_by[h->column[k]] != row + 1) {
                    seen_by[h->column[k]] = row + 1;
                    gain.column[entries++] = h->column[k];
                }
        gain.start[row + 1] = entries;
    }
    gain.value = allocate(entries, sizeof *gain.value);
    free(seen_by);
    return gain;
}

static void form_normal_equations(const struct grid *grid, const struct matrix *h, const struct columns *t,
                                  const double *errors, struct matrix *gain, double *gradient) {
#pragma omp parallel for schedule(static)
    for (int row = 0; row < gain->rows; row++) {
        for (int g = gain->start[row]; g < gain->start[row + 1]; g++)
            gain->value[g] = 0;
        double sum = 0;
        for (int e = t->start[row]; e < t->start[row + 1]; e++) {
            int m = t->meter[e];
            double weighted = grid->meters[m].weight * h->value[t->entry[e]];
            sum += weighted * errors[m];
            for (int k = h->start[m]; k < h->start[m + 1]; k++) {
                int g = gain->start[row];
                while (gain->column[g] != h->column[k])
                    g++;
                gain->value[g] += weighted * h->value[k];
            }
        }
        gradient[row] = sum;
    }
}

static void write_squares(const char *name, const double *values, int n) {
    FILE *file = fopen(name, "wb");
    for (int i = 0; file && i < n; i++)
        fwrite(&(double){values[i] * values[i]}, sizeof(double), 1, file);
    if (!file || ferror(file) || fclose(file)) {
        perror(name);
        exit(1);
    }
}

int main(int argc, char **argv) {
    long buses = argc > 1 ? atol(argv[1]) : 14000;
    if (buses < 4 || buses > 10000000) {
        fputs("usage: estimator [BUSES [FILE]], with 4 to 10,000,000 buses\n", stderr);
        return 2;
    }
    int n = 2 * buses;
    struct grid grid = generate_grid(buses);
    struct matrix h = jacobian_pattern(&grid);
    struct columns t = transpose(&h, n);
    struct matrix gain = gain_pattern(&h, &t, n);
    double *errors = allocate(h.rows, sizeof *errors);
    double *state = allocate(n, 3 * sizeof *state), *gradient = state + n, *step = gradient + n;
    for (int bus = 0; bus < buses; bus++)
        state[MAGNITUDE(bus)] = 1;

    for (int iteration = 1; iteration <= ITERATIONS; iteration++) {
        double objective = linearise(&grid, state, &h, errors);
        form_normal_equations(&grid, &h, &t, errors, &gain, gradient);
        if (iteration == 1 && argc > 2)
            write_squares(argv[2], gradient, n);
        double norm = sqrt(dot(gradient, gradient, n));
        int steps = conjugate_gradients(&gain, gradient, step);
        printf("iteration %d: objective %.17g norm %.17g steps %d\n", iteration, objective, norm, steps);
        for (int i = 0; i < n; i++)
            state[i] += step[i];
    }

    /* At the optimum the objective is chi-squared, with a degree of freedom for each spare meter. */
    double worst = 0;
    for (int i = 0; i < n; i++)
        worst = fmax(worst, fabs(state[i] - grid.true_state[i]));
    printf("objective per spare meter %.3f, largest error %.4f\n", linearise(&grid, state, &h, errors) / (h.rows - n), worst);
    return 0;
}
