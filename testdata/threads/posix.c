// POSIX and C11 threads. What it prints depends on neither the cores nor the schedule.
#define _GNU_SOURCE
#include <errno.h>
#include <fenv.h>
#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <threads.h>
#include <time.h>
#include <unistd.h>

enum { THREADS = 6, ROUNDS = 40 };

static long in_threads(void *(*function)(void *)) {
  pthread_t threads[THREADS];
  long total = 0;
  for (long i = 0; i < THREADS; i++) pthread_create(&threads[i], 0, function, (void *)i);
  for (int i = 0; i < THREADS; i++) {
    void *result;
    pthread_join(threads[i], &result);
    total += (long)result;
  }
  return total;
}

// Long enough for other threads to run between the load and the store.
static void slow_increment(volatile long *counter) {
  long before = *counter;
  for (volatile int i = 0; i < 400; i++) {}
  *counter = before + 1;
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER, recursive = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static pthread_rwlock_t shared = PTHREAD_RWLOCK_INITIALIZER;
static pthread_spinlock_t spin;
static pthread_barrier_t barrier;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static sem_t semaphore;
static mtx_t c11_mutex;
static atomic_flag flag = ATOMIC_FLAG_INIT;
static long counters[8];

static void initialise(void) { slow_increment(&counters[7]); }

static void *count(void *number) {
  long torn = 0;
  pthread_once(&once, initialise);
  torn += counters[7] != 1;
  for (int i = 0; i < ROUNDS; i++) {
    pthread_mutex_lock(&mutex), slow_increment(&counters[0]), pthread_mutex_unlock(&mutex);
    pthread_mutex_lock(&recursive), pthread_mutex_lock(&recursive), pthread_mutex_unlock(&recursive);
    slow_increment(&counters[1]), pthread_mutex_unlock(&recursive);
    pthread_rwlock_wrlock(&shared), slow_increment(&counters[2]), slow_increment(&counters[2]);
    pthread_rwlock_unlock(&shared);
    pthread_rwlock_rdlock(&shared), torn += counters[2] % 2, pthread_rwlock_unlock(&shared);
    pthread_spin_lock(&spin), slow_increment(&counters[3]), pthread_spin_unlock(&spin);
    sem_wait(&semaphore), slow_increment(&counters[4]), sem_post(&semaphore);
    mtx_lock(&c11_mutex), slow_increment(&counters[5]), mtx_unlock(&c11_mutex);
    while (atomic_flag_test_and_set(&flag)) sched_yield();
    slow_increment(&counters[6]), atomic_flag_clear(&flag);
  }
  return (void *)(100 * torn + (pthread_barrier_wait(&barrier) == PTHREAD_BARRIER_SERIAL_THREAD));
}

static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static long turn, order;

static void *take_turns(void *number) {
  pthread_mutex_lock(&mutex);
  while (turn != THREADS - 1 - (long)number) pthread_cond_wait(&changed, &mutex);
  turn++, order = 10 * order + (long)number;
  pthread_cond_broadcast(&changed);
  pthread_mutex_unlock(&mutex);
  return 0;
}

static thread_local struct { _Alignas(64) long number, table[3]; } own = {-1, {1, 2, 3}};
static long *_Atomic published[THREADS];
static pthread_key_t key;
static atomic_long destroyed;

static void destroy(void *value) { destroyed += (long)value; }

static void *keep_apart(void *number) {
  long me = (long)number, good = own.number == -1 && own.table[2] == 3 && errno == 0 && (long)&own % 64 == 0;
  own.number = me, published[me] = &own.number, errno = 100 + me;
  pthread_setspecific(key, (void *)(me + 1));
  fesetround(me % 2 ? FE_UPWARD : FE_DOWNWARD);
  pthread_barrier_wait(&barrier);
  good &= *published[(me + 1) % THREADS] == (me + 1) % THREADS && errno == 100 + me;
  good &= pthread_getspecific(key) == (void *)(me + 1) && fegetround() == (me % 2 ? FE_UPWARD : FE_DOWNWARD);
  pthread_barrier_wait(&barrier);
  return (void *)good;
}

static void unlock(void *lock) { destroyed += 1000, pthread_mutex_unlock(lock); }

static void *leave_early(void *how) {
  pthread_mutex_lock(&mutex);
  pthread_cleanup_push(unlock, &mutex);
  if (how) pthread_exit(how);
  for (;;) pthread_cond_wait(&changed, &mutex);
  pthread_cleanup_pop(0);
}

static struct timespec soon(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  time.tv_nsec += 2000000;
  return (struct timespec){time.tv_sec + time.tv_nsec / 1000000000, time.tv_nsec % 1000000000};
}

static int has_come(struct timespec time) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return now.tv_sec > time.tv_sec || (now.tv_sec == time.tv_sec && now.tv_nsec >= time.tv_nsec);
}

static void time_limits(void) {
  pthread_mutex_t checked = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
  int unlocked = pthread_mutex_unlock(&checked), word = 0;
  struct timespec limit = soon(CLOCK_REALTIME), span = {0, 1000};
  pthread_mutex_lock(&checked);
  int relocked = pthread_mutex_lock(&checked), tried = pthread_mutex_trylock(&checked);
  int waited = pthread_cond_timedwait(&changed, &checked, &limit);
  printf("errors: %d %d %d %d, late enough: %d\n", unlocked, relocked, tried, waited, has_come(limit));
  sem_wait(&semaphore);
  limit = soon(CLOCK_MONOTONIC);
  int empty = sem_trywait(&semaphore) ? errno : 0, late = sem_clockwait(&semaphore, CLOCK_MONOTONIC, &limit) ? errno : 0;
  int differs = syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 1, 0) ? errno : 0;
  int expired = syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, &span) ? errno : 0;
  printf("semaphore: %d %d, futex: %d %d\n", empty, late, differs, expired);
}

static atomic_int gate;
static int pipe_ends[2];

static int pass_gate(void *unused) {
  char letter = 0;
  sigset_t blocked;
  while (!gate) syscall(SYS_futex, &gate, FUTEX_WAIT_PRIVATE, 0, 0);
  pthread_sigmask(SIG_BLOCK, 0, &blocked);
  return read(pipe_ends[0], &letter, 1) * letter + 1000 * sigismember(&blocked, SIGUSR1);
}

static void *outlive(void *first) {
  pthread_join(*(pthread_t *)first, 0);
  puts("the last thread ends the process");
  return 0;
}

int main(void) {
  pthread_spin_init(&spin, 0), sem_init(&semaphore, 0, 1), mtx_init(&c11_mutex, mtx_plain);
  pthread_barrier_init(&barrier, 0, THREADS), pthread_key_create(&key, destroy);
  printf("serial threads: %ld, counters:", in_threads(count));
  for (int i = 0; i < 8; i++) printf(" %ld", counters[i]);
  in_threads(take_turns);
  own.table[2] = 0;
  long apart = in_threads(keep_apart);
  printf("\norder: %ld, kept apart: %ld, main's: %ld %d\n", order, apart, own.number, fegetround() == FE_TONEAREST);

  pthread_t thread;
  void *exited, *cancelled;
  pthread_create(&thread, 0, leave_early, (void *)7), pthread_join(thread, &exited);
  pthread_create(&thread, 0, leave_early, 0), usleep(1000), pthread_cancel(thread), pthread_join(thread, &cancelled);
  printf("exited: %ld, cancelled: %d, destroyed: %ld\n", (long)exited, cancelled == PTHREAD_CANCELED, destroyed);
  time_limits();

  sigset_t signals;
  int result = pipe(pipe_ends);
  sigemptyset(&signals), sigaddset(&signals, SIGUSR1), pthread_sigmask(SIG_BLOCK, &signals, 0);
  thrd_create(&thread, pass_gate, 0), usleep(1000);
  gate = 1, syscall(SYS_futex, &gate, FUTEX_WAKE_PRIVATE, 1), usleep(1000);
  if (write(pipe_ends[1], "A", 1) == 1) thrd_join(thread, &result);
  printf("through a futex and a pipe: %d\n", result);

  static pthread_t first;
  first = pthread_self();
  pthread_create(&thread, 0, outlive, &first), pthread_detach(thread);
  pthread_exit(0);
}
