/* The shapes of sums.f90. */

#include "shapes.h"

#define EVERY(row) \
  row(intrinsic_sum, BOTH) row(intrinsic_dot, DOT) row(masked_sum, POSITIVE) row(complex_sum, EACH) \
  row(into_argument, GATHER) row(masked_nest, POSITIVE) row(parallel_dot, DOT) row(parallel_complex, EACH) \
  row(collapsed, SUM) row(parallel_simd, SUM) row(array_clause, SCATTER) row(allocated_clause, SCATTER) \
  row(critical_fold, SUM) row(atomic_scatter, SCATTER)

#define DECLARE(name, terms) SHAPE(name);
#define LIST(name, terms) ROW(name, terms),

EVERY(DECLARE)
const struct shape shapes[] = {EVERY(LIST){0}};
