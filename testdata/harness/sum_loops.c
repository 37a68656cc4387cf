/* The loops whose speed is measured. Each build gives them its own prefix, BUILD. */

#define JOIN(build, name) build##_##name
#define NAMED(build, name) JOIN(build, name)
#define LOOP(name) double NAMED(BUILD, name)(const double *x, const double *y, double *z, long n)

LOOP(sum) {
  double s = 0;
  for (long i = 0; i < n; i++) s += x[i];
  return s;
}

LOOP(dot) {
  double s = 0;
  for (long i = 0; i < n; i++) s += x[i] * y[i];
  return s;
}

LOOP(norm) {
  double s = 0;
  for (long i = 0; i < n; i++) s += x[i] * x[i];
  return s;
}

/* It writes memory, so its terms go through a buffer. */
LOOP(fused) {
  double s = 0;
  for (long i = 0; i < n; i++) {
    z[i] = x[i] - 0.5;
    s += z[i] * z[i];
  }
  return s;
}
