// Sums that pass through the C++ library and through classes.

#include <complex>
#include <functional>
#include <numeric>
#include <stdexcept>
#include <vector>

#include "shapes.h"

SHAPE(accumulate) {
  std::vector<double> terms(x, x + n);
  out[0] = std::accumulate(terms.begin(), terms.end(), out[0]);
}

SHAPE(accumulate_with) { out[0] = std::accumulate(x, x + n, out[0], std::minus<>()); }

SHAPE(accumulate_lambda) {
  out[0] = std::accumulate(index, index + n, out[0], [x](double s, int at) { return s + x[at]; });
}

SHAPE(inner_product) { out[0] = std::inner_product(x, x + n, y, out[0]); }

SHAPE(range_for) {
  double s = out[0];
  for (double term : std::vector<double>(x, x + n)) s += term;
  out[0] = s;
}

SHAPE(complex_sum) {
  std::complex<double> s(out[0], out[1]);
  for (int i = 0; i < n; i++) s += std::complex<double>(x[i], y[i]);
  out[0] = s.real(), out[1] = s.imag();
}

SHAPE(complex_floats) {
  std::vector<std::complex<float>> terms;
  for (int i = 0; i < n; i++) terms.emplace_back(x[i], y[i]);
  auto s = std::accumulate(terms.begin(), terms.end(), std::complex<float>(out[0], out[1]));
  out[0] = s.real(), out[1] = s.imag();
}

struct Mean {
  double total;
  long count = 0;
  void add(double term) { total += term, count++; }
  void add_all(const std::vector<double> &terms) {
    for (std::size_t i = 0; i < terms.size(); i++) add(terms[i]);
  }
};
SHAPE(member) {
  Mean mean{out[0]};
  mean.add_all(std::vector<double>(x, x + n));
  out[0] = mean.total;
}

SHAPE(until_exception) {
  std::vector<double> terms(x, x + n);
  double s = out[0];
  try {
    for (std::size_t i = 0;; i++) s += terms.at(i);
  } catch (const std::out_of_range &) {
    out[0] = s;
  }
}

#pragma omp declare reduction(plus : std::complex<double> : omp_out += omp_in)
SHAPE(declared_plus) {
  std::complex<double> s(out[0], out[1]);
#pragma omp parallel for reduction(plus : s)
  for (int i = 0; i < n; i++) s += std::complex<double>(x[i], y[i]);
  out[0] = s.real(), out[1] = s.imag();
}

SHAPE(parallel_vectors) {
  std::vector<double> left(x, x + n), right(y, y + n);
  double s = out[0];
#pragma omp parallel for reduction(+ : s)
  for (std::size_t i = 0; i < left.size(); i++) s += left[i] * right[i];
  out[0] = s;
}

SHAPE(private_vector) {
  std::vector<double> totals(out, out + BINS);
#pragma omp parallel
  {
    std::vector<double> own(BINS);
#pragma omp for nowait
    for (int i = 0; i < n; i++) own[index[i] % BINS] += x[i];
#pragma omp critical
    for (int bin = 0; bin < BINS; bin++) totals[bin] += own[bin];
  }
  std::copy(totals.begin(), totals.end(), out);
}

const shape shapes[] = {
    ROW(accumulate, SUM),
    ROW(accumulate_with, DIFFERENCE),
    ROW(accumulate_lambda, GATHER),
    ROW(inner_product, DOT),
    ROW(range_for, SUM),
    ROW(complex_sum, EACH),
    ROW(complex_floats, EACH_FLOAT),
    ROW(member, SUM),
    ROW(until_exception, SUM),
    ROW(declared_plus, EACH),
    ROW(parallel_vectors, DOT),
    ROW(private_vector, SCATTER),
    {},
};
