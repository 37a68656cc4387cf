// C++ objects that OpenMP copies, destroys and throws.
#include <atomic>
#include <cstdio>

static std::atomic<int> alive;

struct Counted {
  int value;
  Counted(int value = 1) : value(value) { alive++; }
  Counted(const Counted &other) : Counted(other.value) {}
  Counted &operator=(const Counted &) = default;
  ~Counted() { alive--; }
};
#pragma omp declare reduction(+ : Counted : omp_out.value += omp_in.value) initializer(omp_priv = Counted(0))

int main() {
  std::atomic<int> caught{0};
  {
    Counted seed(3), sum(0);
#pragma omp parallel
#pragma omp single
    {
      for (int i = 0; i < 20; i++) {
#pragma omp task firstprivate(seed) untied
        try {
          throw Counted(seed.value + i);
        } catch (const Counted &thrown) {
          caught += thrown.value;
        }
      }
#pragma omp taskloop firstprivate(seed) reduction(+ : sum) grainsize(3)
      for (int i = 0; i < 20; i++) sum.value += seed.value * i;
    }
    std::printf("caught %d, sum %d\n", caught.load(), sum.value);
  }
  std::printf("alive %d\n", alive.load());
}
