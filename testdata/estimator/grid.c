/* A made-up transmission grid: a lattice with most of its cross lines missing, and noisy meters. */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "estimator.h"

enum { MOST_ARCS = 4, BUSES_PER_PHASOR_METER = 50 };

void *allocate(size_t count, size_t size) {
    void *memory = calloc(count, size);
    if (!memory) {
        fputs("estimator: out of memory\n", stderr);
        exit(1);
    }
    return memory;
}

static double uniform(void) {
    static uint64_t state = 14000;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (state >> 11) * 0x1p-53;
}

static double gaussian(void) {
    double radius = sqrt(-2 * log(1 - uniform()));
    return radius * cos(2 * M_PI * uniform());
}

/* What `meter` would read in `state`. Unless null, `slopes` gets its row of the Jacobian. */
static double predict(const struct grid *grid, const struct meter *meter, const double *state, double *slopes) {
    int is_angle = meter->quantity == VOLTAGE_ANGLE, is_active = meter->quantity == ACTIVE_POWER;
    double angle = state[ANGLE(meter->bus)], near = state[MAGNITUDE(meter->bus)];
    double unused[2 + 2 * MOST_ARCS], flows[MOST_ARCS] = {0}, by_angle[MOST_ARCS] = {0}, by_near[MOST_ARCS] = {0};
    if (!slopes)
        slopes = unused;
    if (!meter->arcs) {
        slopes[0] = is_angle;
        slopes[1] = !is_angle;
        return is_angle ? angle : near;
    }
    for (int k = 0; k < meter->arcs; k++) {
        const struct arc *arc = &grid->arcs[meter->first_arc + k];
        double far = state[MAGNITUDE(arc->to)], difference = angle - state[ANGLE(arc->to)];
        /* Reactive power is active power through an admittance turned by a right angle. */
        double g = is_active ? arc->conductance : -arc->susceptance;
        double b = is_active ? arc->susceptance : arc->conductance;
        double along = g * cos(difference) + b * sin(difference), across = g * sin(difference) - b * cos(difference);
        flows[k] = near * (near * g - far * along);
        by_angle[k] = near * far * across;
        by_near[k] = 2 * near * g - far * along;
        slopes[2 + 2 * k] = -by_angle[k];
        slopes[3 + 2 * k] = -near * along;
    }
    slopes[0] = by_angle[0] + by_angle[1] + by_angle[2] + by_angle[3];
    slopes[1] = by_near[0] + by_near[1] + by_near[2] + by_near[3];
    return flows[0] + flows[1] + flows[2] + flows[3];
}

double linearise(const struct grid *grid, const double *state, struct matrix *h, double *errors) {
#pragma omp parallel for schedule(static)
    for (int m = 0; m < h->rows; m++)
        errors[m] = grid->meters[m].reading - predict(grid, &grid->meters[m], state, h->value + h->start[m]);
    double objective = 0;
#pragma omp parallel for schedule(static) reduction(+ : objective)
    for (int m = 0; m < h->rows; m++)
        objective += grid->meters[m].weight * errors[m] * errors[m];
    return objective;
}

/* `degree` counts the arcs of each bus so far. */
static void add_line(struct grid *grid, int *degree, int from, int to) {
    double reactance = 0.01 * pow(20, uniform()), resistance = reactance * (0.1 + 0.2 * uniform());
    double square = resistance * resistance + reactance * reactance;
    struct arc arc = {to, resistance / square, -reactance / square};
    grid->arcs[MOST_ARCS * from + degree[from]++] = arc;
    arc.to = from;
    grid->arcs[MOST_ARCS * to + degree[to]++] = arc;
}

static void add_meter(struct grid *grid, enum quantity quantity, int bus, int first_arc, int arcs, double deviation) {
    struct meter meter = {quantity, bus, first_arc, arcs, 0, 1 / (deviation * deviation)};
    meter.reading = predict(grid, &meter, grid->true_state, NULL) + deviation * gaussian();
    grid->meters[grid->meter_count++] = meter;
}

struct grid generate_grid(int buses) {
    struct grid grid = {.buses = buses};
    grid.arcs = allocate(buses, MOST_ARCS * sizeof *grid.arcs);
    grid.meters = allocate(buses, (4 + MOST_ARCS) * sizeof *grid.meters);
    grid.true_state = allocate(buses, 2 * sizeof *grid.true_state);
    int width = sqrt(buses), *degree = allocate(buses, sizeof *degree);
    for (int bus = 0; bus < buses; bus++) {
        int x = bus % width, y = bus / width;
        /* Rows and the first column connect every bus; 1.35 lines a bus is usual for a transmission grid. */
        if (x > 0)
            add_line(&grid, degree, bus - 1, bus);
        if (y > 0 && (x == 0 || uniform() < 0.35))
            add_line(&grid, degree, bus - width, bus);
        grid.true_state[ANGLE(bus)] = 0.3 * sin(x / 17.0) * cos(y / 23.0) + 0.02 * uniform();
        grid.true_state[MAGNITUDE(bus)] = 1 + 0.04 * cos(x / 11.0 + y / 13.0) + 0.01 * uniform();
    }
    for (int bus = 0; bus < buses; bus++) {
        int first = MOST_ARCS * bus;
        if (bus % BUSES_PER_PHASOR_METER == 0)
            add_meter(&grid, VOLTAGE_ANGLE, bus, first, 0, 0.001);
        add_meter(&grid, VOLTAGE_MAGNITUDE, bus, first, 0, 0.004);
        for (enum quantity power = ACTIVE_POWER; power <= REACTIVE_POWER; power++) {
            add_meter(&grid, power, bus, first, degree[bus], 0.01);
            for (int arc = first; arc < first + degree[bus]; arc++)
                if (grid.arcs[arc].to > bus)
                    add_meter(&grid, power, bus, arc, 1, 0.008);
        }
    }
    free(degree);
    return grid;
}
