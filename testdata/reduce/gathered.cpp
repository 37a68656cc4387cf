// Terms that threads gather into a container, in the order in which they get a lock.
#include <deque>
#include <numeric>
#include <vector>

template <class Container> double gathered(const double *x, int n) {
  Container terms;
#pragma omp parallel for
  for (int i = 0; i < n; i++) {
#pragma omp critical
    terms.push_back(x[i]);
  }
  return std::accumulate(terms.begin(), terms.end(), 0.0);
}

template double gathered<std::vector<double>>(const double *, int);
template double gathered<std::deque<double>>(const double *, int);

double binned(const double *x, int n) {
  std::vector<double> terms, bins(2);
#pragma omp parallel for
  for (int i = 0; i < n; i++) {
#pragma omp critical
    terms.push_back(x[i]);
  }
  for (double term : terms) bins[term > 0] += term;
  return bins[0];
}
