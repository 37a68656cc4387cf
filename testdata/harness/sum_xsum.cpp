// The loops of sum_loops.c with each of xsum's two accumulators.

#include <xsum.hpp>

template <class Accumulator, class Add> static double rounded(Add add) {
  Accumulator sum;
  add(&sum);
  return xsum::xsum_round(&sum);
}

#define LOOP(size, name, ...) \
  extern "C" double size##_##name(const double *x, const double *y, double *z, long n) { \
    return rounded<xsum::xsum_##size##_accumulator>([=](auto *sum) { __VA_ARGS__; }); \
  }

#define LOOPS(size) \
  LOOP(size, sum, xsum::xsum_add(sum, x, n)) \
  LOOP(size, dot, xsum::xsum_add_dot(sum, x, y, n)) \
  LOOP(size, norm, xsum::xsum_add_sqnorm(sum, x, n)) \
  LOOP(size, fused, for (long i = 0; i < n; i++) z[i] = x[i] - 0.5; xsum::xsum_add_sqnorm(sum, z, n))

LOOPS(small)
LOOPS(large)
