// Never ends, in the way that its argument names, unless that is "late".
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER, second = PTHREAD_MUTEX_INITIALIZER;
static atomic_int flag, taken = 1;
static volatile int plain;
static int guarded;

static void *cross(void *unused) {
  pthread_mutex_lock(&second);
  pthread_mutex_lock(&first);
  return 0;
}

static void *spin(void *unused) {
  long attempts = 0;
  while (!flag) attempts++;
  return (void *)attempts;
}

static void *exchange(void *unused) {
  while (atomic_exchange(&taken, 1)) sched_yield();
  return 0;
}

static void *doze(void *unused) {
  while (!plain) usleep(100);
  return 0;
}

static void *poll_under_lock(void *unused) {
  for (int seen = 0; !seen; pthread_mutex_unlock(&second)) pthread_mutex_lock(&second), seen = guarded;
  return 0;
}

int main(int argc, char **argv) {
  void *(*const spinners[])(void *) = {spin, exchange, doze, poll_under_lock};
  pthread_t threads[4];
  if (!strcmp(argv[1], "locks")) {
    pthread_mutex_lock(&first);
    pthread_create(threads, 0, cross, 0), usleep(1000);
    pthread_mutex_lock(&second);
  }
  for (int i = 0; i < 4; i++) pthread_create(&threads[i], 0, spinners[i], 0);
  if (!strcmp(argv[1], "late")) {
    usleep(2000);
    // A loop that ends by itself is not hopeless, whatever it reads.
    for (int i = 0; i < 100000 && !flag; i++) {}
    flag = 1, taken = 0, plain = 1;
    pthread_mutex_lock(&second), guarded = 1, pthread_mutex_unlock(&second);
  }
  for (int i = 0; i < 4; i++) pthread_join(threads[i], 0);
}
