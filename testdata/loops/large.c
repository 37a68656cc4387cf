/* Large bodies, of the kinds that floating-point benchmark suites spend their time in. */
#include "harness.h"

/* Residuals of a curvilinear mesh. */
LOOP void mesh(int n, double *restrict rx, double *restrict ry, double *restrict diagonal, const double *x,
               const double *y, long row) {
  for (long j = 0; j < n; j++) {
    const double *p = x + row + 1 + j, *q = y + row + 1 + j;
    double xs = p[1] - p[-1], ys = q[1] - q[-1], xt = p[row] - p[-row], yt = q[row] - q[-row];
    double a = 0.25 * (xt * xt + yt * yt), b = 0.25 * (xs * xs + ys * ys), c = 0.125 * (xs * xt + ys * yt);
    double pst = p[row + 1] - p[1 - row] - p[row - 1] + p[-row - 1];
    double qst = q[row + 1] - q[1 - row] - q[row - 1] + q[-row - 1];
    diagonal[j] = b + b + a * 1.9;
    rx[j] = a * (p[1] - 2 * p[0] + p[-1]) + b * (p[row] - 2 * p[0] + p[-row]) - c * pst;
    ry[j] = a * (q[1] - 2 * q[0] + q[-1]) + b * (q[row] - 2 * q[0] + q[-row]) - c * qst;
  }
}

/* Mass fluxes, vorticity and height of shallow water. */
LOOP void shallow_fluxes(int n, double *restrict out, const double *u, const double *v, const double *p, long row,
                         double dx, double dy) {
  for (long i = 0; i < n; i++, out += 4) {
    out[0] = 0.5 * (p[i + 1] + p[i]) * u[i + 1];
    out[1] = 0.5 * (p[i + row] + p[i]) * v[i + row];
    out[2] = (dx * (v[i + row + 1] - v[i + row]) - dy * (u[i + row + 1] - u[i + 1])) /
             (p[i] + p[i + 1] + p[i + row + 1] + p[i + row]);
    out[3] = p[i] + 0.25 * (u[i + 1] * u[i + 1] + u[i] * u[i] + v[i + row] * v[i + row] + v[i] * v[i]);
  }
}

/* The next time step of the same. */
LOOP void shallow_step(int n, double *restrict state, const double *f, const double *g, double t, double dx, double dy) {
  for (int i = 0; i < n; i++, state += 3, f += 4, g += 4) {
    state[0] += t * (g[6] + f[6]) * (g[5] + g[1] + f[1] + f[5]) - dx * (f[7] - f[3]);
    state[1] -= t * (g[6] + g[2]) * (g[4] + g[0] + f[0] + f[4]) + dy * (g[3] - f[3]);
    state[2] -= dx * (f[4] - f[0]) + dy * (g[1] - f[1]);
  }
}

/* The 27-point residual of a multigrid solver. */
LOOP void residual27(int n, double *restrict r, const double *v, const double *grid, const double *restrict a) {
  enum { J = 8, K = 64 };
  for (int i = 0; i < n; i++) {
    const double *u = grid + i + K + J + 1;
    double faces = u[-1] + u[1] + u[-J] + u[J] + u[-K] + u[K];
    double edges = u[-1 - J] + u[1 - J] + u[J - 1] + u[J + 1] + u[-J - K] + u[J - K] + u[K - J] + u[K + J] +
                   u[-1 - K] + u[K - 1] + u[1 - K] + u[K + 1];
    double corners = u[-1 - J - K] + u[1 - J - K] + u[J - 1 - K] + u[J + 1 - K] + u[K - J - 1] + u[K - J + 1] +
                     u[K + J - 1] + u[K + J + 1];
    r[i] = v[i] - a[0] * u[0] - a[1] * faces - a[2] * edges - a[3] * corners;
  }
}

/* A complex 3 by 3 matrix times a vector, as in lattice gauge theory. */
LOOP void su3(int n, double *restrict out, const double *m, const double *v) {
#define ROW(r)                                                                                                 \
  out[2 * r] = m[6 * r] * v[0] - m[6 * r + 1] * v[1] + (m[6 * r + 2] * v[2] - m[6 * r + 3] * v[3]) +           \
               (m[6 * r + 4] * v[4] - m[6 * r + 5] * v[5]);                                                    \
  out[2 * r + 1] = m[6 * r] * v[1] + m[6 * r + 1] * v[0] + (m[6 * r + 2] * v[3] + m[6 * r + 3] * v[2]) +       \
                   (m[6 * r + 4] * v[5] + m[6 * r + 5] * v[4]);
  for (int i = 0; i < n; i++, out += 6, m += 18, v += 6) {
    ROW(0) ROW(1) ROW(2)
  }
}

/* Fluxes of the Euler equations between neighbouring cells, with some dissipation. */
LOOP void euler(int n, double *restrict flux, const double *q, double gamma, double damping) {
  for (int i = 0; i < n; i++, flux += 4, q += 4) {
    const double *r = q + 4;
    double left = 1 / q[0], right = 1 / r[0], ul = q[1] * left, ur = r[1] * right;
    double pl = gamma * (q[3] - 0.5 * left * (q[1] * q[1] + q[2] * q[2]));
    double pr = gamma * (r[3] - 0.5 * right * (r[1] * r[1] + r[2] * r[2]));
    flux[0] = 0.5 * (q[1] + r[1]) - damping * (r[0] - q[0]);
    flux[1] = 0.5 * (q[1] * ul + pl + r[1] * ur + pr) - damping * (r[1] - q[1]);
    flux[2] = 0.5 * (q[2] * ul + r[2] * ur) - damping * (r[2] - q[2]);
    flux[3] = 0.5 * ((q[3] + pl) * ul + (r[3] + pr) * ur) - damping * (r[3] - q[3]);
  }
}

/* The forces of a Lennard-Jones potential on one atom and its neighbours. */
LOOP double pair_forces(int n, double *restrict force, const double *at, double x, double y, double z) {
  double fx = 0, fy = 0, fz = 0, energy = 0;
  for (int i = 0; i < n; i++, force += 3, at += 3) {
    double dx = x - at[0], dy = y - at[1], dz = z - at[2];
    double inverse = 1 / (dx * dx + dy * dy + dz * dz), sixth = inverse * inverse * inverse;
    double size = 48 * sixth * (sixth - 0.5) * inverse;
    fx += size * dx, fy += size * dy, fz += size * dz, energy += 4 * sixth * (sixth - 1);
    force[0] -= size * dx, force[1] -= size * dy, force[2] -= size * dz;
  }
  return fx + fy + fz + energy;
}

/* An equation of state with a long chain of products. */
LOOP void state_equation(int n, double *restrict x, const double *u, const double *y, const double *z, double q,
                         double r, double t) {
  for (int k = 0; k < n; k++)
    x[k] = u[k] + r * (z[k] + r * y[k]) +
           t * (u[k + 3] + r * (u[k + 2] + r * u[k + 1]) + t * (u[k + 6] + q * (u[k + 5] + q * u[k + 4])));
}

/* A 4 by 4 block times another, taken from a third, as in a block-tridiagonal solver: about 200 operations. */
LOOP void block_product(int n, double *restrict c, const double *a, const double *b) {
#define CELL(i, j) c[4 * i + j] -= a[4 * i] * b[j] + a[4 * i + 1] * b[4 + j] + a[4 * i + 2] * b[8 + j] + a[4 * i + 3] * b[12 + j];
#define CELLS(i) CELL(i, 0) CELL(i, 1) CELL(i, 2) CELL(i, 3)
  for (int k = 0; k < n; k++, a += 16, b += 16, c += 16) {
    CELLS(0) CELLS(1) CELLS(2) CELLS(3)
  }
}

/* The collision step of a lattice Boltzmann method with nine velocities. */
LOOP void collide(int n, double *restrict out, const double *f, double omega) {
#define RELAX(k, weight, speed) out[k] = f[k] + omega * (weight * density * (rest + (speed) * (3 + 4.5 * (speed))) - f[k]);
  for (int i = 0; i < n; i++, out += 9, f += 9) {
    double density = f[0] + f[1] + f[2] + f[3] + f[4] + f[5] + f[6] + f[7] + f[8];
    double u = (f[1] + f[5] + f[8] - f[3] - f[6] - f[7]) / density, v = (f[2] + f[5] + f[6] - f[4] - f[7] - f[8]) / density;
    double rest = 1 - 1.5 * (u * u + v * v);
    out[0] = f[0] + omega * (4.0 / 9 * density * rest - f[0]);
    RELAX(1, 1.0 / 9, u) RELAX(2, 1.0 / 9, v) RELAX(3, 1.0 / 9, -u) RELAX(4, 1.0 / 9, -v)
    RELAX(5, 1.0 / 36, u + v) RELAX(6, 1.0 / 36, v - u) RELAX(7, 1.0 / 36, -u - v) RELAX(8, 1.0 / 36, u - v)
  }
}

static void run_loops(void) {
  RUN(mesh, f64(n), f64(n), f64(n), f64(n + 16), f64(n + 16), 7);
  RUN(shallow_fluxes, f64(4 * n), f64(n + 8), f64(n + 8), f64(n + 8), 7, 0.3, 0.4);
  RUN(shallow_step, f64(3 * n), f64(4 * n + 4), f64(4 * n + 3), 0.1, 0.3, 0.4);
  RUN(residual27, f64(n), f64(n), f64(n + 146), f64(4));
  RUN(su3, f64(6 * n), f64(18 * n), f64(6 * n));
  RUN(euler, f64(4 * n), f64(4 * n + 4), 0.4, 0.05);
  EVALUATE(pair_forces, f64(3 * n), f64(3 * n), 1.5, 1.25, 1);
  RUN(state_equation, f64(n), f64(n + 6), f64(n), f64(n), 0.1, 0.2, 0.3);
  RUN(block_product, f64(16 * n), f64(16 * n), f64(16 * n));
  RUN(collide, f64(9 * n), f64(9 * n), 1.2);
}
