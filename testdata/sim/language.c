// C's less ordinary features. The output must be that of a native build.
#include <complex.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

static volatile int three = 3;
__attribute__((common)) int tentative;
static _Thread_local int per_thread = 7;
extern int absent_variable __attribute__((weak));
extern void absent_function(void) __attribute__((weak));
__attribute__((weak)) int overridable(void) { return 1; }
int original(int x) { return x + 1; }
int other_name(int) __attribute__((alias("original")));
__attribute__((section("table"), used)) static const char *first_entry = "first", *second_entry = "second";
extern const char *__start_table[], *__stop_table[];
#ifdef __x86_64__
__attribute__((target_clones("avx2", "default")))
#endif
int dispatched(int x) { return 2 * x; }

__attribute__((constructor)) static void last_in(void) { puts("constructor"); }
__attribute__((constructor(200))) static void second_in(void) { puts("constructor 200"); }
__attribute__((constructor(101))) static void first_in(int argc, char **argv) { puts(argv[argc - 1]); }
__attribute__((destructor)) static void first_out(void) { puts("destructor"); }
__attribute__((destructor(200))) static void last_out(void) { puts("destructor 200"); }
static void farewell(void) { puts("atexit"); }

static double mean(int count, ...) {
    va_list list;
    va_start(list, count);
    double sum = 0;
    for (int i = 0; i < count; i++) sum += va_arg(list, double);
    va_end(list);
    return sum / count;
}

static jmp_buf escape;
static void dive(int depth) {
    if (depth == 0) longjmp(escape, 5);
    dive(depth - 1);
    puts("not reached");
}

static int interpret(const unsigned char *code) {
    static void *const operations[] = {&&add, &&twice, &&stop};
    int value = 0;
    goto *operations[*code++];
add:
    value += three;
    goto *operations[*code++];
twice:
    value *= 2;
    goto *operations[*code++];
stop:
    return value;
}

static int odd(int n);
__attribute__((noinline)) static int even(int n) {
    if (n == 0) return 1;
    __attribute__((musttail)) return odd(n - 1);
}
__attribute__((noinline)) static int odd(int n) {
    if (n == 0) return 0;
    __attribute__((musttail)) return even(n - 1);
}

static int squares(int count) {
    int values[count], sum = 0;
    for (int i = 0; i < count; i++) values[i] = i * i;
    __asm__ volatile("" : : "r"(values) : "memory");
    for (int i = 0; i < count; i++) sum += values[i];
    return sum;
}

int main(void) {
    atexit(farewell);
    printf("%d %d %d %d\n", tentative += three, per_thread += three, overridable(), other_name(three));
    printf("%d %d\n", &absent_variable != 0, absent_function != 0);
    printf("%td %d\n", __stop_table - __start_table, dispatched(three));
    if (absent_function) absent_function();
    printf("%g\n", mean(10, 1., 2., 3., 4., 5., 6., 7., 8., 9., 10.));
    int code = setjmp(escape);
    printf("setjmp %d\n", code);
    if (code == 0) dive(three);
    printf("%d %d %d\n", interpret((const unsigned char[]){0, 1, 0, 1, 2}), even(three * 3000001), squares(three));

    __int128 wide = ((__int128)three << 100) / (three + 4);
    double complex turned = (three + 2.0 * I) * (1.0 - three * I) / (three + I);
    _Float16 half = (_Float16)three / 7;
    long double third = 1.0L / three;
    printf("%llx %g %g %g %.20Lg\n", (unsigned long long)(wide >> 64), creal(turned), cimag(turned), (double)half, third);
    printf("%a\n", (three / 10.0) * (10.0 / three) - 1.0);

    static atomic_int shared;
    int hidden = atomic_fetch_add(&shared, three);
    __asm__("" : "+r"(hidden));
    printf("%d %d\n", hidden, shared);
    return 42;
}
