/* surroundings CASE N...: loops that depend on their thread, or on the process around them. */
#include "work.h"

#include <errno.h>
#include <fenv.h>
#include <math.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

/* Each kind of error is the last for some N. */
APART void errno_after(int n) {
    double sum = 0;
    errno = EINTR;
    for (int i = 0; i < n; i++) {
        sum = sum / 2 + fmin(1, exp(i % 5 == 1 ? 1000.0 + i : heavy(i) % 3));
        sum += isnan(log(i % 7 == 2 ? -1.0 - sum : sum + 1));
    }
    printf("%a %d\n", sum, errno);
}

APART void errno_within(int n) {
    uint32_t sum = 0;
    errno = 0;
    for (int i = 0; i < n; i++) {
        double value = log((int32_t)heavy(i));
        sum = fold(sum, errno == EDOM ? 1 : (uint32_t)value);
        if (i % 3 == 0)
            errno = 0;
    }
    printf("%u %d\n", sum, errno);
}

/* Within one iteration ERANGE comes first, and EDOM, the smaller number, last. */
APART void errno_in_inner_loop(int n) {
    double sum = 0;
    errno = 0;
    for (int i = 0; i < n; i++) {
        double row = 0;
        for (int j = 0; j < n % 3 + 3; j++)
            row += isfinite(log((double)(1 - j) * (i + 1)));
        sum = sum / 2 + row;
    }
    printf("%a %d\n", sum, errno);
}

static _Thread_local uint32_t own = 5;

APART void note(uint32_t value) { own = fold(own, value); }

APART void thread_local_state(int n) {
    for (int i = 0; i < n; i++)
        note(heavy(i));
    printf("%u\n", own);
}

APART float thirds(int n) {
    float sum = 0;
    for (int i = 0; i < n; i++)
        sum += (heavy(i) % 1000 + 1) / (i == n - 2 ? 0.0f : 3.0f) > 1e9f ? 0 : (float)heavy(i) / 3;
    return sum;
}

APART void rounding_mode(int n) {
    float nearest = thirds(n);
    fesetround(FE_UPWARD);
    feclearexcept(FE_ALL_EXCEPT);
    float upward = thirds(n + 1);
    int divided = fetestexcept(FE_DIVBYZERO) != 0;
    fesetround(FE_TONEAREST);
    printf("%a %a %d\n", nearest, upward, divided);
}

APART uint32_t total(int n) {
    uint32_t sum = 0;
    for (int i = 0; i < n; i++)
        sum = fold(sum, heavy(i));
    return sum;
}

static void *compute(void *n) { return (void *)(uintptr_t)total((intptr_t)n); }

APART void own_threads(int n) {
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, compute, (void *)(intptr_t)(n + i));
    for (int i = 0; i < 3; i++) {
        void *sum;
        pthread_join(threads[i], &sum);
        printf("%p\n", sum);
    }
}

APART void *large_array(void *n) {
    uint32_t sum = total(300);
    for (intptr_t i = 0; i < (intptr_t)n; i++) {
        uint32_t block[50000];
        for (uint32_t j = 0; j < 50000; j++)
            block[j] = i * j;
        sum = fold(sum, block[heavy(i) % 50000]);
    }
    printf("%u\n", sum);
    return NULL;
}

/* There is room for the array once, and for little else. */
APART void small_stack(int n) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 248 << 10);
    pthread_create(&thread, &attributes, large_array, (void *)(intptr_t)n);
    pthread_join(thread, NULL);
}

APART uint32_t backwards(struct node *node) {
    if (!node)
        return 1;
    uint32_t sum = backwards(node->next);
    for (uint32_t i = node->key; i < 9; i++)
        sum = fold(sum, heavy(i));
    return sum;
}

APART void deep_recursion(int n) { printf("%u\n", backwards(make_list(n))); }

APART void forked(int n) {
    printf("%u\n", total(n));
    fflush(stdout);
    if (fork() == 0) {
        printf("%u\n", total(n + 1));
        fflush(stdout);
        _exit(0);
    }
    wait(NULL);
    printf("%u\n", total(n + 2));
}

/* A worker that took the signal would end the process. */
APART void blocked_signal(int n) {
    sigset_t set;
    int received = 0;
    printf("%u\n", total(n));
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    sigprocmask(SIG_BLOCK, &set, NULL);
    kill(getpid(), SIGUSR1);
    sigwait(&set, &received);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
    printf("%d\n", received);
}

static sigjmp_buf landing;
static void recover(int signal) { siglongjmp(landing, signal); }

APART uint32_t quotients(int n) {
    uint32_t sum = 0;
    for (int i = 0; i < 400; i++)
        sum = fold(sum, heavy(i) / (n - i));
    return sum;
}

APART void handled_crash(int n) {
    signal(SIGFPE, recover);
    int caught = sigsetjmp(landing, 1);
    printf("%u\n", caught ? caught : quotients(n));
    signal(SIGFPE, SIG_DFL);
}

static uint32_t progress;
static void report(void) { printf("%u\n", progress); }

APART void stop_at(uint32_t value, uint32_t bad) {
    if (value == bad)
        exit(6);
}

/* The handler must not see the iterations after the last. */
APART void exit_handler(int n) {
    atexit(report);
    for (uint32_t i = 0, bad = heavy(n); i < 1000; i++) {
        progress = i;
        stop_at(heavy(i), bad);
    }
}

APART void jump_at(uint32_t value, uint32_t bad) {
    if (value == bad)
        siglongjmp(landing, 1);
}

APART void jumping(int n) {
    for (uint32_t i = 0, bad = heavy(n); i < 1000; i++)
        jump_at(heavy(progress = i), bad);
}

APART void long_jump(int n) {
    if (!sigsetjmp(landing, 0))
        jumping(n);
    report();
}

APART void growing_array(int n) {
    uint32_t sum = 0;
    for (int i = 0; i < n; i++) {
        uint32_t values[i % 5 + 1];
        for (int j = 0; j <= i % 5; j++)
            values[j] = heavy(i + j);
        sum = fold(sum, values[heavy(i) % (i % 5 + 1)]);
    }
    printf("%u\n", sum);
}

APART void atomic_count(int n) {
    for (int i = 0; i < n; i++)
        __atomic_fetch_add(&progress, heavy(i), __ATOMIC_SEQ_CST);
    report();
}

APART void unknown_call(int n) {
    for (int i = 0; i < n; i++)
        progress += heavy(i) + (getppid() < 0);
    report();
}

int main(int argc, char **argv) {
    CASE(errno_after);
    CASE(errno_within);
    CASE(thread_local_state);
    CASE(rounding_mode);
    CASE(own_threads);
    CASE(errno_in_inner_loop);
    CASE(small_stack);
    CASE(deep_recursion);
    CASE(forked);
    CASE(blocked_signal);
    CASE(handled_crash);
    CASE(long_jump);
    CASE(growing_array);
    CASE(atomic_count);
    CASE(unknown_call);
    CASE(exit_handler);
    return 0;
}
