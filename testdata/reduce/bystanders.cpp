// Sums beside code that asks about the threads, which does not reach their terms.
#include <cstdio>
#include <omp.h>
#include <vector>

double printed_and_counted(const std::vector<double> &x) {
  fprintf(stderr, "%d threads\n", omp_get_max_threads());
  std::vector<int> counts(256);
  double s = 0;
#pragma omp parallel for reduction(+ : s)
  for (size_t i = 0; i < x.size(); i++) s += x[i], counts[omp_get_thread_num()]++;
  return s;
}
