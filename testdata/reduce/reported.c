/* Sums that are not covered. A comment names each remark of its line, with ! if it is a warning. The terms are
 * small whole numbers, so the output is the same in any order, and must be what it is without the pass. */

#include <math.h>
#include <omp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define N 100
typedef double lanes __attribute__((vector_size(32)));
double elsewhere(int);
int MPI_Allreduce(const void *, void *, int, int, int, int);

double scan(const double *x, double *sums) {
  double s = 0;
  for (int i = 0; i < N; i++) sums[i] = s += x[i]; // RunningSumRead
  return s;
}

double early_exit(const double *x) {
  double s = 0;
  for (int i = 0; i < N && s < 50; i++) s += x[i]; // RunningSumRead
  return s;
}

double kahan(const double *x) {
  double s = 0, lost = 0;
  for (int i = 0; i < N; i++) {
    double term = x[i] - lost; // RunningSumRead
    double next = s + term;
    lost = (next - s) - term;
    s = next;
  }
  return s;
}

double last_but_one(const double *x) {
  double s = 0, before;
  int i = 0;
  do {
    before = s;
    s += x[i]; // RunningSumRead
  } while (++i < N);
  return before;
}

double restarted(const double *x) {
  double s = 0;
  for (int i = 0; i < N; i++) s = x[i] == 6 ? 1 : s + x[i]; // Restarted
  return s;
}

double fused(const double *x) {
  double s = 0;
  for (int i = 0; i < N; i++) s = __builtin_fma(x[i], x[i], s); // FusedTerm
  return s;
}

double strict(const double *x) {
#pragma STDC FENV_ACCESS ON
  double s = 0;
  for (int i = 0; i < N; i++) s += x[i]; // StrictFloatingPoint
  return s;
}

/* As in astc-encoder. */
double by_hand(const double *x) {
  lanes s = {0};
  for (int i = 0; i < N; i += 4) s += (lanes){x[i], x[i + 1], x[i + 2], x[i + 3]}; // !VectorSum
  return s[0] + s[1] + s[2] + s[3];
}

void round_a_call(double *total) {
  for (int i = 0; i < N; i++) *total += elsewhere(i); // MayBeTouched
}

/* Covered, and the test at run time finds that it reads its own sum. */
void aliased(double *total, const double *x) {
  for (int i = 0; i < N; i++) *total += x[i]; // Rewritten
}

/* As in CICE. */
double across_processes(double own) {
  double total;
  MPI_Allreduce(&own, &total, 1, 0, 0, 0); // !LibrarySum
  return total;
}

void rows(const double *x, double *sums) {
#pragma omp parallel for
  for (int row = 0; row < 10; row++) {
    double s = 0;
    for (int i = 0; i < 10; i++) s += x[10 * row + i];   // SourceOrder
    for (int i = 0; i < 10; i++) sums[row] += s * x[i]; // SourceOrder
  }
}

double wide(const double *x) {
  long double s = 0;
#pragma omp parallel for reduction(+ : s)
  for (int i = 0; i < N; i++) s += x[i]; // !UnsupportedType
  return s;
}

double product(const double *x) {
  double p = 1;
#pragma omp parallel for reduction(* : p) // !NotASum
  for (int i = 0; i < N; i++) p *= x[i] > 5 ? 2 : 1;
  return p;
}

struct best {
  double value;
  int at;
};
int argmax(const double *x) {
  struct best best = {-1, 0};
#pragma omp parallel for
  for (int i = 0; i < 7; i++) {
#pragma omp critical
    if (x[i] > best.value) best.value = x[i], best.at = i; // !NotASum
  }
  return best.at;
}

double slots(const double *x) {
  double own[64] = {0}, s = 0;
#pragma omp parallel for
  for (int i = 0; i < N; i++) own[omp_get_thread_num()] += x[i]; // !ThreadSlot
  for (int t = 0; t < 64; t++) s += own[t];                      // !ThreadDependent
  return s;
}

double kept_partials(const double *x) {
  static double own[64];
#pragma omp parallel
  {
    double s = 0;
#pragma omp for
    for (int i = 0; i < N; i++) s += x[i]; // !PartialSumUsed
    own[omp_get_thread_num()] = s;
  }
  return own[0] + own[1] + own[2];
}

double parallel_scan(const double *x) {
  double s = 0;
#pragma omp parallel for reduction(+ : s)
  for (int i = 0; i < N; i++)
    if (s >= 0) s += x[i]; // !RunningSumRead
  return s;
}

static int who(void) { return omp_get_thread_num(); }
static double weight(void) { return who() < 100; }
double through_calls(const double *x) {
  double s = 0;
#pragma omp parallel for reduction(+ : s)
  for (int i = 0; i < N; i++) s += x[i] * weight(); // !ThreadDependent
  return s;
}

static int team_size;
double through_memory(const double *x) {
  double s = 0;
#pragma omp parallel
#pragma omp single
  team_size = omp_get_num_threads();
#pragma omp parallel for reduction(+ : s)
  for (int i = 0; i < N; i++)
    if (team_size > 0) s += x[i]; // !ThreadDependent
  return s;
}

double dealt_by_hand(const double *x) {
  double s = 0;
#pragma omp parallel reduction(+ : s)
  for (int i = omp_get_thread_num(); i < N; i += omp_get_num_threads()) s += x[i]; // !ThreadDependent
  return s;
}

double one_for_each_thread(const double *x) {
  double s = 0;
  int count = omp_get_max_threads();
#pragma omp parallel for reduction(+ : s) schedule(dynamic)
  for (int i = 0; i < count; i++) s += x[i]; // !ThreadDependent
  return s;
}

double given_to_tasks(const double *x) {
  double s = 0;
#pragma omp parallel
#pragma omp single
  {
    int count = omp_get_num_threads();
#pragma omp taskloop reduction(+ : s)
    for (int i = 0; i < N; i++) s += x[i] * count; // !ThreadDependent
  }
  return s;
}

/* Only the schedule depends on the threads. */
double tuned(const double *x) {
  double s = 0;
  int count = omp_get_max_threads();
#pragma omp parallel for reduction(+ : s) schedule(static, N / count + 1) num_threads(count)
  for (int i = 0; i < N; i++) s += x[i]; // Rewritten
  return s;
}

double one_each(void) {
  double s = 0;
#pragma omp parallel
#pragma omp atomic
  s += 1; // !ThreadDependent
  return s;
}

double counted(const double *x) {
  double s = 0;
  int count = 0;
#pragma omp parallel for reduction(+ : s) firstprivate(count)
  for (int i = 0; i < N; i++) s += x[i] * (++count > 0); // !ThreadDependent
  return s;
}

double seeded(void) {
  double s = 0;
  unsigned seed = 1;
#pragma omp parallel for reduction(+ : s) firstprivate(seed)
  for (int i = 0; i < N; i++) s += rand_r(&seed) >= 0; // !ThreadDependent
  return s;
}

double unseen(void) {
  double s = 0;
#pragma omp parallel for reduction(+ : s)
  for (int i = 0; i < N; i++) s += elsewhere(i); // !UnseenTerms
  return s;
}

double biased(const double *x) {
  double total = 0;
#pragma omp parallel
  {
    double s = 1;
#pragma omp for
    for (int i = 0; i < N; i++) s += x[i]; // !PartialSumUsed
#pragma omp critical
    total += s;
  }
  return total;
}

int watched(const double *x, double *bins) {
  int seen = 0;
#pragma omp parallel for reduction(+ : seen)
  for (int i = 0; i < N; i++) {
    double now;
#pragma omp atomic
    bins[i % 3] += x[i] + 1; // !MayBeTouched
#pragma omp atomic read
    now = bins[i % 3];
    seen += now > 0;
  }
  return seen;
}

double last_one_frees(const double *x) {
  double *total = calloc(1, sizeof *total), result = 0;
  int done = 0;
#pragma omp parallel
  {
    double s = 0;
#pragma omp for nowait
    for (int i = 0; i < N; i++) s += x[i];
#pragma omp critical
    {
      *total += s; // !MayBeTouched
      if (++done == omp_get_num_threads()) result = *total, free(total);
    }
  }
  return result;
}

/* Covered, and the test at run time finds that an iteration reads what it has added. */
void own_element(double *bins, const double *same, double *copies) {
#pragma omp parallel for
  for (int i = 0; i < N; i++) {
#pragma omp atomic
    bins[i] += i; // Rewritten
    copies[i] = same[i];
  }
}

void no_barrier(double *total, double term) {
#pragma omp atomic
  *total += term; // !NoBarrier
}

double reversed(void) {
  double s = 0;
#pragma omp parallel for
  for (int i = 0; i < N; i++) {
#pragma omp atomic
    s = 1 - s; // !NotASum
  }
  return s;
}

double cancelled(const double *x) {
  double s = 0;
#pragma omp parallel
#pragma omp for reduction(+ : s)
  for (int i = 0; i < N; i++) {
    s += x[i]; // !Cancellable
#pragma omp cancel for if (x[i] < 0)
  }
  return s;
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
void *under_mutex(void *total) {
  pthread_mutex_lock(&lock);
  *(double *)total += 3; // !NotOpenMP
  pthread_mutex_unlock(&lock);
  return total;
}

static void add_all(double *to, const double *from) {
  for (int j = 0; j < 4; j++) to[j] += from[j];
}
double folded_by_callee(const double *x) {
  double total[4] = {0};
#pragma omp parallel
  {
    double own[4] = {0};
#pragma omp for
    for (int i = 0; i < N; i++) own[i % 4] += x[i];
#pragma omp critical // !RoundedInTurn
    add_all(total, own);
  }
  return total[1];
}

static double running;
static void go_on(const double *x) {
  for (int i = 0; i < 10; i++) running += x[i]; // !RoundedInTurn
}
double summed_by_callee(const double *x) {
#pragma omp parallel for
  for (int i = 0; i < N; i += 10) {
#pragma omp critical // !RoundedInTurn
    go_on(x + i);
  }
  return running;
}

static void take(void) { pthread_mutex_lock(&lock); }
static void give(void) { pthread_mutex_unlock(&lock); }
void locked_by_callee(double *total, double term) {
  take(); // !RoundedInTurn
  *total += term;
  give();
}

double exclusive_tasks(const double *x) {
  double s = 0;
#pragma omp parallel
#pragma omp single
  for (int first = 0; first < N; first += 10) {
#pragma omp task depend(mutexinoutset : s) shared(s)
    for (int i = first; i < first + 10; i++) s += x[i]; // !RoundedInTurn
  }
  return s;
}

double task_modifier(const double *x) {
  double s = 0;
#pragma omp parallel reduction(task, + : s) // !PartialSumUsed
#pragma omp single
  for (int i = 0; i < N; i++) {
#pragma omp task in_reduction(+ : s)
    s += x[i]; // !UnsupportedConstruct
  }
  return s;
}

double handed_over(const double *x) {
  double *parts[3];
#pragma omp parallel
  {
    double *own = parts[omp_get_thread_num()] = calloc(4, sizeof *own);
#pragma omp for
    for (int i = 0; i < N; i++) own[i % 4] += x[i]; // !ThreadSlot
  }
  return parts[0][1] + parts[1][1] + parts[2][1];
}

struct share {
  const double *x;
  int count;
  double sum;
};
static void *sum_share(void *given) {
  struct share *share = given;
  double s = 0;
  for (int i = 0; i < share->count; i++) s += share->x[i]; // !ThreadDependent
  share->sum = s;
  return 0;
}
double in_thread(const double *x) {
  pthread_t thread;
  struct share share = {x, N};
  pthread_create(&thread, 0, sum_share, &share);
  pthread_join(thread, 0);
  return share.sum;
}

static void draw(unsigned *state, unsigned *drawn) { *drawn = ++*state; }
double drawn_by_callee(const double *x) {
  double s = 0;
  unsigned state = 1;
#pragma omp parallel for reduction(+ : s) firstprivate(state)
  for (int i = 0; i < N; i++) {
    unsigned drawn;
    draw(&state, &drawn);
    s += x[i] * (drawn > 0); // !ThreadDependent
  }
  return s;
}

double state_on_heap(const double *x) {
  double s = 0;
#pragma omp parallel reduction(+ : s)
  {
    int *state = calloc(1, sizeof *state);
#pragma omp for
    for (int i = 0; i < N; i++) s += x[i] * (++*state > 0); // !ThreadDependent
    free(state);
  }
  return s;
}

double state_in_array(const double *x) {
  double s = 0, last[4] = {0};
#pragma omp parallel for reduction(+ : s) firstprivate(last)
  for (int i = 0; i < N; i++) last[(i + 1) % 4] = x[i], s += last[i % 4] >= 0; // !ThreadDependent
  return s;
}

double numbered_in_turn(const double *x) {
  double s = 0;
  int count = 0;
#pragma omp parallel for reduction(+ : s)
  for (int i = 0; i < N; i++) {
    int own;
#pragma omp critical
    own = ++count;
    s += x[i] * (own > 0); // !ThreadDependent
  }
  return s;
}

double gathered_in_turn(const double *x) {
  double terms[N], s = 0;
  int count = 0;
#pragma omp parallel for
  for (int i = 0; i < N; i++) {
#pragma omp critical
    terms[count++] = x[i];
  }
  for (int i = 0; i < N; i++) s += terms[i]; // !ThreadDependent
  return s;
}

double gathered_by_ticket(const double *x) {
  double terms[N], s = 0;
  int count = 0;
#pragma omp parallel for
  for (int i = 0; i < N; i++) terms[__atomic_fetch_add(&count, 1, __ATOMIC_RELAXED)] = x[i];
  for (int i = 0; i < N; i++) s += terms[i]; // !ThreadDependent
  return s;
}

void add_four(double *slot, double term) {
  for (int j = 0; j < 4; j++) slot[j] += term;
}
void slots_by_callee(const double *x, double *slots) {
#pragma omp parallel for
  for (int i = 0; i < N; i++) add_four(slots + 4 * omp_get_thread_num(), x[i]); // !ThreadSlot
}

void scratch_and_rows_by_callee(const double *x, double *slots, double *rows) {
#pragma omp parallel for
  for (int i = 0; i < N / 4; i++) {
    double *scratch = slots + 4 * omp_get_thread_num();
    for (int j = 0; j < 4; j++) scratch[j] = 0;
    add_four(scratch, x[i]);
    add_four(rows + 4 * i, x[i]);
  }
}

static double own_slots[12];
static void add_to_own(double term) {
  for (int j = 0; j < 4; j++) own_slots[4 * omp_get_thread_num() + j] += term;
}
void slots_found_by_callee(const double *x) {
#pragma omp parallel for
  for (int i = 0; i < N; i++) add_to_own(x[i]); // !ThreadSlot
}

void fill_lent(const double *x, double *own) {
#pragma omp for
  for (int i = 0; i < N; i++) own[i % 4] += x[i]; // !ThreadSlot
}
void lend(const double *x, double *parts) {
#pragma omp parallel
  {
    double own[4] = {0};
    fill_lent(x, own);
    parts[omp_get_thread_num()] = own[1];
  }
}

double sum_of_marks(const double *marks) {
  double s = 0;
  for (int i = 0; i < N; i++) s += marks[i]; // !ThreadDependent
  return s;
}
double sum_of_input(const double *x) {
  double s = 0;
  for (int i = 0; i < N; i++) s += x[i]; // Rewritten
  return s;
}
double marked_by_threads(const double *x, double *marks) {
#pragma omp parallel for
  for (int i = 0; i < N; i++) marks[i] = omp_get_thread_num() >= 0;
  return sum_of_marks(marks) + sum_of_input(x);
}

/* A count, a maximum and scratch space are the same in any order. */
static void pair(double *both, double value) { both[0] = value, both[1] = 2 * value; }
double steady(const double *x) {
  double s = 0, greatest = 0, both[2] = {0}, powers[3] = {0};
  int count = 0;
#pragma omp parallel for
  for (int i = 0; i < N; i++) {
#pragma omp critical
    {
      count++;
      if (x[i] > greatest) greatest = x[i];
    }
  }
#pragma omp parallel for reduction(+ : s) firstprivate(both, powers) schedule(dynamic, 7)
  for (int i = 0; i < N; i++) {
    pair(both, x[i]);
    for (int j = 0; j < 3; j++) powers[j] = j * x[i];
    s += both[i % 2] * powers[i % 3] * greatest * count; // Rewritten
  }
  return s;
}

int main(void) {
  static double x[N], y[N], z[N];
  double total = 0;
  for (int i = 0; i < N; i++) x[i] = i % 7;
  omp_set_num_threads(3);
#define SHOW(value) printf("%s %g\n", #value, (double)(value))
  SHOW(scan(x, y)), SHOW(y[50]), SHOW(early_exit(x)), SHOW(kahan(x)), SHOW(last_but_one(x)), SHOW(restarted(x));
  SHOW(fused(x)), SHOW(strict(x)), SHOW(by_hand(x)), SHOW(across_processes(2)), SHOW(wide(x)), SHOW(product(x));
  SHOW(argmax(x)), SHOW(slots(x)), SHOW(kept_partials(x)), SHOW(parallel_scan(x)), SHOW(through_calls(x));
  SHOW(through_memory(x)), SHOW(dealt_by_hand(x)), SHOW(one_each()), SHOW(counted(x)), SHOW(seeded()), SHOW(unseen());
  SHOW(biased(x)), SHOW(watched(x, z)), SHOW(z[1]), SHOW(last_one_frees(x)), SHOW(reversed()), SHOW(cancelled(x));
  SHOW(one_for_each_thread(x)), SHOW(given_to_tasks(x)), SHOW(tuned(x));
  SHOW(folded_by_callee(x)), SHOW(summed_by_callee(x)), SHOW(exclusive_tasks(x)), SHOW(task_modifier(x));
  SHOW(handed_over(x)), SHOW(in_thread(x)), SHOW(drawn_by_callee(x)), SHOW(state_on_heap(x)), SHOW(state_in_array(x));
  SHOW(numbered_in_turn(x)), SHOW(gathered_in_turn(x)), SHOW(gathered_by_ticket(x)), SHOW(steady(x));
  static double places[12], parts[3], marks[N];
  slots_by_callee(x, places), SHOW(places[0] + places[4] + places[8]);
  scratch_and_rows_by_callee(x, places, marks), SHOW(marks[9]);
  slots_found_by_callee(x), SHOW(own_slots[0] + own_slots[4] + own_slots[8]);
  lend(x, parts), SHOW(parts[0] + parts[1] + parts[2]), SHOW(marked_by_threads(x, marks));
  locked_by_callee(&total, 4);
  round_a_call(&total), no_barrier(&total, 2), under_mutex(&total), SHOW(total);
  aliased(y + 60, y), SHOW(y[60]);
  rows(x, y), SHOW(y[9]);
  own_element(z, z, y), SHOW(y[1]), SHOW(y[99]), SHOW(z[99]);
}
