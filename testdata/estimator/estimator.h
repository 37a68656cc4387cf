/* A power grid, its meters, and the sparse algebra that estimates its state from them. */
#ifndef ESTIMATOR_H
#define ESTIMATOR_H

#include <stddef.h>

/* A state holds two numbers for each bus: its voltage's angle, then its magnitude. */
#define ANGLE(bus) (2 * (bus))
#define MAGNITUDE(bus) (2 * (bus) + 1)

/* A line as seen from one of its ends. */
struct arc {
    int to;
    double conductance, susceptance;
};

enum quantity { VOLTAGE_ANGLE, VOLTAGE_MAGNITUDE, ACTIVE_POWER, REACTIVE_POWER };

/* A power meter reads what leaves its bus by a run of arcs: one for a flow, all for an injection. */
struct meter {
    enum quantity quantity;
    int bus, first_arc, arcs;
    double reading, weight;
};

struct grid {
    int buses, meter_count;
    struct arc *arcs;
    struct meter *meters;
    double *true_state;
};

/* Compressed rows. */
struct matrix {
    int rows, *start, *column;
    double *value;
};

void *allocate(size_t count, size_t size);

struct grid generate_grid(int buses);

/* Fills in the Jacobian and each meter's error, and returns the weighted sum of their squares. A row of the
 * Jacobian has the angle and magnitude of the meter's bus, and then those of the far end of each arc. */
double linearise(const struct grid *grid, const double *state, struct matrix *h, double *errors);

double dot(const double *a, const double *b, int n);

/* Solves `a x = b` for a symmetric, positive definite `a`, and returns the number of iterations. */
int conjugate_gradients(const struct matrix *a, const double *b, double *x);

#endif
