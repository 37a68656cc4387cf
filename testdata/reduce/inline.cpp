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

struct Summer {
  virtual double of(const double *x, int n) { return total(x, n); }
  virtual ~Summer() = default;
};

#if defined(OTHER)
double other(const double *x, int n) { return (new Summer)->of(x, n) + total(x, n); }
#elif defined(SECOND)
double second(Summer *summer, const double *x, int n) { return summer ? summer->of(x, n) : Summer().of(x, n); }
#else
double second(Summer *, const double *, int);
int main(int argc, char **) {
  const double x[] = {1e100, 1, -1e100};
  double (*volatile pointer)(const double *, int) = total;
  std::printf("%g %g %g %g\n", total(x, argc + 2), pointer(x, 3), wrapped(x, argc + 2), second(new Summer, x, 3));
}
#endif
