// Every OpenMP construct but tasks. What it prints depends on the size of the team, and on nothing else.
#include <omp.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { N = 103 };
static int owner[N];

static void show_owners(const char *name) {
  printf("%s:", name);
  for (int i = 0; i < N; i++) printf(" %d", owner[i]);
  puts("");
  memset(owner, -1, sizeof owner);
}

static void regions(int no) {
  int seen = 0, a = 1, b = 2, c = 3, d = 4, e = 5, f = 6, g = 7, h = 8, sum = 0;
  printf("outside: %d of %d, %d at most, in parallel %d, level %d\n", omp_get_thread_num(), omp_get_num_threads(),
         omp_get_max_threads(), omp_in_parallel(), omp_get_level());
#pragma omp parallel firstprivate(a, c, e, g) proc_bind(spread)
  {
#pragma omp atomic
    seen |= 1 << omp_get_thread_num();
#pragma omp atomic
    sum += a++ + b + c + d + e + f + g + h;
  }
  printf("parallel: %x %d\n", seen, sum);
#pragma omp parallel num_threads(3)
#pragma omp masked filter(2)
  printf("num_threads: %d of %d\n", omp_get_thread_num(), omp_get_num_threads());
#pragma omp parallel if (no) num_threads(7)
  printf("if: %d threads, level %d, active %d\n", omp_get_num_threads(), omp_get_level(), omp_get_active_level());
  for (int levels = 1; levels <= 2; levels++) {
    omp_set_max_active_levels(levels);
    seen = 0;
#pragma omp parallel num_threads(2) reduction(| : seen)
#pragma omp parallel num_threads(3) reduction(| : seen)
    {
      seen |= 1 << (4 * omp_get_ancestor_thread_num(1) + omp_get_thread_num());
      seen |= omp_get_team_size(1) << 8 | omp_get_level() << 12 | omp_get_active_level() << 16;
    }
    printf("nested: %x\n", seen);
  }
  omp_set_max_active_levels(1);
}

static void static_loops(int n) {
  int last = 0;
#pragma omp parallel for lastprivate(last)
  for (int i = 0; i < n; i++) owner[last = i] = omp_get_thread_num();
  show_owners("static");
#pragma omp parallel for schedule(static, 4) lastprivate(last)
  for (unsigned i = 1; i < (unsigned)n; i += 2) owner[last = i] = omp_get_thread_num();
  show_owners("chunked");
  printf("lastprivate: %d\n", last);
#pragma omp parallel for schedule(static, 50) lastprivate(last)
  for (int64_t i = n - 1; i >= 0; i--) owner[last = i] = omp_get_thread_num();
  show_owners("downwards");
#pragma omp parallel for lastprivate(last)
  for (uint64_t i = UINT64_MAX - 3; i < UINT64_MAX - 3 + n / 34; i++) owner[last = i & 7] = omp_get_thread_num();
  show_owners("few");
#pragma omp parallel for collapse(2)
  for (int i = 0; i < n / 10; i++)
    for (int j = 0; j < 10; j++) owner[10 * i + j] = omp_get_thread_num();
  show_owners("collapse");
#pragma omp parallel for simd schedule(simd : guided, 8) reduction(+ : last)
  for (int i = 0; i < n; i++) last += i;
#pragma omp parallel for schedule(runtime)
  for (int i = 0; i < n; i++) owner[i] = omp_get_thread_num();
  show_owners("runtime");
  printf("last: %d\n", last);
}

static void dynamic_loops(int n) {
  long sum = 0, last = 0;
  omp_set_schedule(omp_sched_dynamic, 5);
#pragma omp parallel reduction(+ : sum)
  {
#pragma omp for schedule(dynamic) nowait
    for (int i = 0; i < n; i++) sum += i;
#pragma omp for schedule(guided, 2) nowait
    for (uint64_t i = 0; i < (uint64_t)n * 9; i += 3) sum += i * i;
#pragma omp for schedule(runtime) lastprivate(last)
    for (long i = n; i > -n; i -= 7) sum += last = 5 * i;
#pragma omp for schedule(auto)
    for (unsigned i = 0; i < (unsigned)n; i++) sum += i << 20;
#pragma omp for schedule(monotonic : dynamic, 1000)
    for (int i = n; i < n; i++) sum = -1;
  }
  omp_sched_t kind;
  int chunk;
  omp_get_schedule(&kind, &chunk);
  printf("dynamic: %ld %ld, schedule %d %d\n", sum, last, kind, chunk);
}

static void in_order(int n) {
  static unsigned grid[12][12];
  unsigned hash = 0;
#pragma omp parallel
  {
#pragma omp for ordered schedule(dynamic, 3)
    for (int i = 0; i < n; i++)
      if (i % 4) {
#pragma omp ordered
        hash = hash * 31 + i;
      }
#pragma omp for ordered
    for (long i = 0; i < n; i++) {
#pragma omp ordered
      hash = hash * 33 + i * omp_get_thread_num();
    }
#pragma omp for ordered(2) schedule(static, 1)
    for (int i = 1; i < 12; i++)
      for (int j = 1; j < 12; j++) {
#pragma omp ordered depend(sink : i - 1, j) depend(sink : i, j - 1)
        grid[i][j] = 3 * grid[i - 1][j] + grid[i][j - 1] + 1;
#pragma omp ordered depend(source)
      }
  }
  printf("ordered: %u, doacross: %u\n", hash, grid[11][11]);
}

static int mine = 7;
#pragma omp threadprivate(mine)

static void one_at_a_time(void) {
  int singles = 0, masters = 0, copied = 0, parts = 0, last = 0, plain = 0, named = 0, kept = 0;
  mine = 100;
#pragma omp parallel copyin(mine) reduction(+ : copied)
  {
    int value = 0;
    mine += omp_get_thread_num();
    for (int i = 0; i < 5; i++) {
#pragma omp single nowait
#pragma omp atomic
      singles++;
#pragma omp master
      masters++;
#pragma omp critical
      plain++;
#pragma omp critical(other) hint(omp_sync_hint_contended)
      named += 2;
    }
#pragma omp barrier
#pragma omp single copyprivate(value)
    value = plain;
    copied += value;
#pragma omp sections reduction(+ : parts) lastprivate(last)
    {
      parts += last = 1;
#pragma omp section
      parts += last = 10;
#pragma omp section
      parts += last = 100;
    }
  }
#pragma omp parallel reduction(+ : kept)
  kept += mine;
  printf("single %d master %d critical %d %d copyprivate %d sections %d %d threadprivate %d\n", singles, masters,
         plain, named, copied, parts, last, kept);
}

typedef struct { int low, high; } Span;
#pragma omp declare reduction(widen : Span : omp_out = (Span){omp_in.low < omp_out.low ? omp_in.low : omp_out.low, \
    omp_in.high > omp_out.high ? omp_in.high : omp_out.high}) initializer(omp_priv = omp_orig)

static void reductions(int n) {
  int most = 0, bins[4] = {0}, running = 0, prefix[N];
  double product = 1;
  Span span = {50, 50};
#pragma omp parallel
#pragma omp for reduction(max : most) reduction(* : product) reduction(+ : bins[:4]) reduction(widen : span)
  for (int i = 0; i < n; i++) {
    most = i * 37 % 101 > most ? i * 37 % 101 : most;
    product *= i % 10 ? 1 : 2;
    bins[i * i % 4]++;
    span = (Span){i < span.low ? i : span.low, i > span.high ? i : span.high};
  }
#pragma omp parallel for reduction(inscan, + : running)
  for (int i = 0; i < N; i++) {
    running += i;
#pragma omp scan inclusive(running)
    prefix[i] = running;
  }
  printf("reductions: %d %g %d %d %d..%d, scan %d\n", most, product, bins[0], bins[1], span.low, span.high, prefix[77]);
}

static void locks_and_atomics(void) {
  omp_lock_t lock;
  omp_nest_lock_t nest;
  int count = 0, depth = 0, turn = 0, tickets = 0;
  long double wide = 0;
  omp_init_lock(&lock);
  omp_init_nest_lock(&nest);
#pragma omp parallel
  {
    int me = omp_get_thread_num(), now;
    omp_set_lock(&lock);
    count++;
    omp_unset_lock(&lock);
    while (!omp_test_lock(&lock)) {}
    count += 100;
    omp_unset_lock(&lock);
    omp_set_nest_lock(&nest);
    depth += omp_test_nest_lock(&nest);
    omp_unset_nest_lock(&nest);
    omp_unset_nest_lock(&nest);
#pragma omp atomic
    wide += 0.5L;
    if (me < 2) {
      do {
#pragma omp flush
#pragma omp atomic read
        now = turn;
      } while (now != me);
      tickets = 10 * tickets + me + 1;
#pragma omp atomic write seq_cst
      turn = me + 1;
    }
  }
  omp_destroy_lock(&lock);
  omp_destroy_nest_lock(&nest);
  printf("locks: %d %d, atomics: %Lg %d\n", count, depth, wide, tickets);
}

static void cancellation(int n) {
  int found = -1, after = 0, finished = 0;
#pragma omp parallel reduction(+ : after)
  {
#pragma omp for schedule(dynamic)
    for (int i = 0; i < n; i++) {
      if (i == 41) {
        found = i;
#pragma omp cancel for
      }
#pragma omp cancellation point for
    }
#pragma omp for
    for (int i = 0; i < n; i++) {
#pragma omp cancel for if (n == 0)
      after++;
    }
  }
#pragma omp parallel
  {
    if (omp_get_thread_num() == 0) {
#pragma omp cancel parallel
    }
#pragma omp barrier
#pragma omp atomic
    finished++;
  }
  printf("cancel %d: %d %d %d\n", omp_get_cancellation(), found, after, finished);
}

static void allocation(void) {
  int total = 0, own = 5, *block = omp_alloc(sizeof(int), omp_default_mem_alloc);
#pragma omp parallel firstprivate(own) allocate(omp_default_mem_alloc : own) reduction(+ : total)
  total += own;
  *block = total;
  printf("allocate: %d\n", *block);
  omp_free(block, omp_default_mem_alloc);
}

int main(int argc, char **argv) {
  int n = N + 1 - argc;
  double start = omp_get_wtime();
  regions(argc - 1);
  static_loops(n);
  dynamic_loops(n);
  in_order(n);
  one_at_a_time();
  reductions(n);
  locks_and_atomics();
  cancellation(n);
  allocation();
  printf("time passes: %d\n", omp_get_wtime() > start + omp_get_wtick());
}
