// Makes as many tasks as its argument says in each of three shapes: independent, each waiting for the last,
// and each made by the last.
#include <stdio.h>
#include <stdlib.h>

static long done;

static void relay(long left) {
#pragma omp atomic
  done++;
  if (left > 1) {
#pragma omp task
    relay(left - 1);
  }
}

int main(int argc, char **argv) {
  long count = atol(argv[1]);
#pragma omp parallel
#pragma omp single
  {
    for (long i = 0; i < count; i++) {
#pragma omp task
      relay(1);
    }
    // Each names an address of its own. None is dereferenced.
    for (char *link = (char *)8; link < (char *)8 + count; link++) {
#pragma omp task depend(in : link[0]) depend(out : link[1])
      relay(1);
    }
#pragma omp task
    relay(count);
  }
  printf("%ld tasks\n", done);
}
