// After the cores' speeds have shown, as many tasks as there are threads all wait for each other. So a policy
// that leaves tasks to the fast cores for ever would hang.
#include <omp.h>
#include <stdio.h>

static _Atomic int arrived;

static void meet(int count) {
  for (volatile int step = 0; step < 1000; step++) {}
  if (count > 0)
    for (arrived++; arrived < count;) {}
}

int main(void) {
#pragma omp parallel
#pragma omp single
  for (int round = 0; round < 4; round++) {
    for (int task = 0; task < omp_get_num_threads(); task++) {
#pragma omp task
      meet(round == 3 ? omp_get_num_threads() : 0);
    }
#pragma omp taskwait
  }
  printf("%d met\n", arrived);
}
