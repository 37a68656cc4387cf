// Every kind of task. What it prints depends on neither the team nor the schedule.
#include <omp.h>
#include <stdio.h>

static unsigned churn(unsigned value, int rounds) {
  while (rounds--) value = value * 1664525 + 1013904223;
  return value;
}

static int fibonacci(int n) {
  int left, right;
  if (n < 2) return n;
#pragma omp task shared(left) final(n < 6) mergeable
  left = fibonacci(n - 1);
#pragma omp task shared(right) if (n > 8) priority(n)
  right = fibonacci(n - 2);
#pragma omp taskwait
  return left + right;
}

static void kinds(void) {
  int in_final = 0, steps = 0, grandchildren = 0;
  struct { _Alignas(64) char bytes[64]; } aligned = {{7}};
  printf("fibonacci: %d\n", fibonacci(12));
#pragma omp task final(1) shared(in_final)
  {
#pragma omp task shared(in_final)
    in_final = omp_in_final();
    in_final += 10 * in_final;
  }
#pragma omp task if (0) shared(steps) firstprivate(aligned)
  {
    steps = aligned.bytes[0];
#pragma omp taskyield
    steps *= 2;
  }
  steps++;
#pragma omp taskgroup
  for (int i = 0; i < 5; i++) {
#pragma omp task shared(grandchildren)
#pragma omp task shared(grandchildren)
#pragma omp atomic
    grandchildren += churn(i, 300) % 100;
  }
  printf("taskgroup: %d\n", grandchildren);
#pragma omp taskwait
  printf("final: %d, undeferred: %d\n", in_final, steps);
}

static void dependences(void) {
  unsigned cell[8] = {0}, seen[6], exclusive = 0, set[4], total = 0;
  for (int i = 0; i < 200; i++) {
    int from = churn(i, 1) >> 29, other = churn(i, 2) >> 29, to = churn(i, 3) >> 29;
#pragma omp task depend(in : cell[from], cell[other]) depend(inout : cell[to]) shared(cell)
    cell[to] = churn(cell[to] + cell[from] * 3 + cell[other], i * 7 % 90);
  }
  for (int i = 0; i < 6; i++) {
#pragma omp task depend(iterator(k = 0 : 8), in : cell[k]) depend(out : seen[i]) shared(cell, seen)
    seen[i] = cell[i] ^ cell[7];
#pragma omp task depend(in : seen[i]) depend(mutexinoutset : exclusive) shared(seen, exclusive)
    {
      unsigned before = exclusive;
      exclusive = before + churn(seen[i], 500);
    }
  }
  for (int i = 0; i < 4; i++) {
#pragma omp task depend(inoutset : total) depend(in : exclusive) shared(set, exclusive)
    set[i] = churn(exclusive, 100 * i);
  }
#pragma omp task depend(in : total) if (0) shared(set, total)
  total = set[0] + set[1] + set[2] + set[3];
  omp_depend_t object;
#pragma omp depobj(object) depend(inout : total)
#pragma omp task depend(depobj : object) shared(total)
  total = churn(total, 400);
#pragma omp task depend(out : omp_all_memory) shared(total, cell)
  cell[0] += total;
#pragma omp taskwait depend(in : cell[0])
#pragma omp depobj(object) destroy
  printf("dependences: %u %u %u\n", cell[0], exclusive, total);
#pragma omp taskwait
}

static void loops(int n) {
  long sum = 0, last = 0;
  int sizes[40] = {0}, start = -1;
#pragma omp taskloop reduction(+ : sum) lastprivate(last)
  for (long i = 3 * n; i > 0; i -= 3) sum += last = i;
#pragma omp taskloop grainsize(strict : 7) firstprivate(start) shared(sizes)
  for (int i = 0; i < n; i++) sizes[start = start < 0 ? i : start]++;
#pragma omp taskloop num_tasks(3) firstprivate(start) shared(sizes) nogroup
  for (unsigned i = 0; i < (unsigned)n; i++) sizes[start = start < 0 ? i : start] += 100;
#pragma omp taskwait
#pragma omp taskloop grainsize(9) if (0) collapse(2) shared(sum)
  for (int i = 0; i < 6; i++)
    for (int j = 0; j < 5; j++) sum = sum * 3 % 1000003 + i * j;
#pragma omp taskloop shared(sum)
  for (int i = n; i < 40; i++) sum = 0;
  printf("taskloop: %ld %ld,", sum, last);
  for (int i = 0; i < n; i++)
    if (sizes[i]) printf(" %d:%d", i, sizes[i]);
  puts("");
}

static void reductions(int n) {
  int sum = 1, bins[4];
  unsigned most = 0;
  for (int i = 0; i < 4; i++) bins[i] = i;
#pragma omp taskgroup task_reduction(+ : sum, bins[:4]) task_reduction(max : most)
  for (int i = 0; i < n; i++) {
#pragma omp task in_reduction(+ : sum, bins[:4]) in_reduction(max : most)
    {
      sum += i;
      bins[i % 4]++;
      most = churn(i, 200) > most ? churn(i, 200) : most;
#pragma omp task in_reduction(+ : sum)
      sum += 1000;
    }
  }
  printf("task reductions: %d %d %u\n", sum, bins[3], most);
}

static void events(void) {
  omp_event_handle_t event;
  int stage = 0;
#pragma omp task detach(event) depend(out : stage) shared(stage)
  stage = 1;
#pragma omp task depend(inout : stage) shared(stage)
  stage *= 10;
#pragma omp task
  omp_fulfill_event(event);
#pragma omp taskwait
  printf("detach: %d\n", stage);
}

static void cancellation(void) {
  int ran = 0;
#pragma omp taskgroup
  {
#pragma omp task depend(out : ran)
    {
#pragma omp cancel taskgroup
    }
    for (int i = 0; i < 9; i++) {
#pragma omp task depend(inout : ran) shared(ran)
      ran++;
    }
  }
  printf("cancelled: %d ran\n", ran);
}

int main(int argc, char **argv) {
  int n = 39 + argc, sum = 0, outside = 0;
#pragma omp task shared(outside)
  outside = 1;
#pragma omp taskwait
#pragma omp parallel
#pragma omp single
  {
    kinds();
    dependences();
    loops(n);
    reductions(n);
    cancellation();
  }
#pragma omp parallel num_threads(2)
#pragma omp single
  events();
#pragma omp parallel for reduction(task, + : sum)
  for (int i = 0; i < n; i++) {
#pragma omp task in_reduction(+ : sum)
    sum += i;
  }
  printf("outside a region: %d, reduction(task): %d\n", outside, sum);
}
