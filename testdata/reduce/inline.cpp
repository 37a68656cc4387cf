// Compiled three times: by another compiler with OTHER, and by kerf with and without SECOND. The sum is 1 only if
// it is exact.

#include <cstdio>

__attribute__((noinline)) inline double total(const double *x, int n) {
  double s = 0;
  for (int i = 0; i < n; i++) s += x[i];
  return s;
}

template <class T> __attribute__((noinline)) T wrapped(const T *x, int n) {
  T s = 0;
  for (int i = 0; i < n; i++) s += x[i];
  return s;
}
template double wrapped(const double *, int);

// Only an optimising build sees this body where it is `extern`.
template <class T> struct Borrowed {
  static T total(const T *x, int n) {
    T s = 0;
    for (int i = 0; i < n; i++) s += x[i];
    return s;
  }
};
extern template struct Borrowed<double>;

struct Summer {
  virtual double of(const double *x, int n) { return total(x, n); }
  virtual ~Summer() = default;
};

#if defined(OTHER)
double other(const double *x, int n) { return (new Summer)->of(x, n) + total(x, n); }
#elif defined(SECOND)
template struct Borrowed<double>;
double second(Summer *summer, const double *x, int n) { return summer ? summer->of(x, n) : Summer().of(x, n); }
#else
double second(Summer *, const double *, int);

// The stack would overflow if each frame held the state of the sum.
static double weigh(const double *x, int n) {
  double s = 0;
  for (int i = 0; i < n; i++) s += 2 * x[i];
  return s;
}
double deepest(const double *x, int n, int depth) {
  if (depth == 0) return 0;
  double own = weigh(x, n) / 2, below = deepest(x, n, depth - 1);
  return own > below ? own : below;
}

int main(int argc, char **) {
  const double x[] = {1e100, 1, -1e100};
  double (*volatile pointer)(const double *, int) = total;
  std::printf("%g %g %g %g\n", total(x, argc + 2), pointer(x, 3), wrapped(x, argc + 2), second(new Summer, x, 3));
  std::printf("%g %g\n", Borrowed<double>::total(x, argc + 2), deepest(x, argc + 2, 20000));
}
#endif
