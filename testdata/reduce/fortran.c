/* The shapes of sums.f90. */

#include "shapes.h"

#define INTRINSICS(row) row(intrinsic_sum, BOTH) row(intrinsic_dot, DOT) row(masked_sum, POSITIVE) row(complex_sum, EACH)
#define LOOPS(row) \
  row(into_argument, GATHER) row(masked_nest, POSITIVE) row(parallel_dot, DOT) row(parallel_complex, EACH) \
  row(collapsed, SUM) row(parallel_simd, SUM) row(array_clause, SCATTER) row(allocated_clause, SCATTER) \
  row(critical_fold, SUM) row(atomic_scatter, SCATTER)

#define DECLARE(name, terms) SHAPE(name);
#define FROM_ZERO(name, terms) {#name, terms, name, 1},
#define FROM_START(name, terms) ROW(name, terms),

INTRINSICS(DECLARE) LOOPS(DECLARE)
const struct shape shapes[] = {INTRINSICS(FROM_ZERO) LOOPS(FROM_START){0}};
