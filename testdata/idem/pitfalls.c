// Shapes on which region cutting goes wrong. Each function says how many cuts it needs and how many of
// them lie in a loop, and main runs them all.
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CASE __attribute__((noinline)) void
#define QUERY __attribute__((noinline)) int
#define KEEP(value) __asm__("" : "+r"(value)) // hides a value from the optimiser

int x = 1, y = 2, hot, cold, a[40], b[40];
volatile int device = 9;
atomic_int counter;
struct pair { int v[8]; } s1 = {{1, 2}}, s2 = {{3, 4}};
struct { unsigned a : 3, b : 5; } bits = {2, 7};
union { int word; char byte[4]; } u = {0x01020304};

// cuts 1, in loops 1
CASE war_spans_iterations(int n) {
    for (int i = 0; i < n; i++) a[i] = a[i + 1] * 3 + 1;
}

static inline void step(int *restrict to, int *restrict from) { *to = *from + 1; }
// cuts 1, in loops 1
CASE scope_holds_for_one_iteration(int *p, int n) {
    for (int i = 0; i < n; i++) step(&p[i], &p[i + 1]);
}

// cuts 1, in loops 1
CASE store_precedes_load(int n) {
    int s = 5;
    for (int i = 0; i < n; i++) {
        a[i] = s;
        s += a[i + 1];
    }
}

// cuts 0, in loops 0
CASE flow_dependence(int n) {
    for (int i = 1; i < n; i++) {
        a[i] = a[i - 1] * 3 % 1000;
        __asm__("" ::: "memory"); // keeps the load
    }
}

// cuts 0, in loops 0
CASE write_read_write(int v) {
    x = v;
    int t = x;
    x = t + 1;
}

// cuts 1, in loops 0
CASE conditional_first_write(int c) {
    if (c) {
        x = 1;
        __asm__("" ::: "memory");
    }
    x = x + 1;
}

// cuts 1, in loops 0
CASE struct_copy_writes(void) {
    int t = s1.v[0];
    s1 = s2;
    y = t;
}

// cuts 1, in loops 0
CASE struct_copy_reads(void) {
    s1 = s2;
    s2.v[0] = 77;
}

// cuts 0, in loops 0 (the cut is in the expansion)
CASE overlapping_memmove(int n) {
    for (int i = 0; i < n; i++) a[i] = a[i + 1];
}

// cuts 0, in loops 0
CASE overlapping_memmove_upwards(int n) { memmove(a + 3, a, n * sizeof *a); }

// cuts 1, in loops 0
CASE markers_are_no_boundaries(void) {
    int t = x;
    __builtin_assume(t != -12345);
    {
        int local[4], *p = local;
        KEEP(p);
    }
    x = t + 1;
}

// cuts 2, in loops 0
CASE tail_is_a_hint(void) {
    int t = x;
    fflush(stdout);
    x = t + 1;
}

// cuts 0, in loops 0
CASE set(int *p, int v) { *p = v; }
QUERY get(void) { return x; }

// cuts 1, in loops 0
CASE callee_writes(void) {
    int t = x;
    set(&x, t + 1);
}

// cuts 1, in loops 0
CASE callee_reads(void) { x = get() + 1; }

// cuts 0, in loops 0
CASE callee_writes_elsewhere(void) { set(&y, x + 1); }

// cuts 2, in loops 0
CASE library_keeps_state(void) { y = rand() % 100; }

// cuts 2, in loops 0
CASE atomic_update(void) { atomic_fetch_add(&counter, 1); }

// cuts 2, in loops 0
CASE volatile_output(int c) { device = c; }

// cuts 2, in loops 0
CASE repeated_input(void) {
    if (device > 5) hot = 1;
    else cold = 1;
}

// cuts 1, in loops 0
CASE bit_field(void) { bits.a++; }

// cuts 1, in loops 0
CASE partial_overlap(void) {
    int t = u.word;
    u.byte[2] = 9;
    y = t;
}

// cuts 0, in loops 0
CASE other_byte(void) { u.byte[1] = u.byte[0] + 1; }

// cuts 3, in loops 0
CASE cut_on_the_cold_arm(int c) {
    int t = x;
    if (__builtin_expect(c, 1)) fflush(stdout);
    else y = 0;
    x = t + 1;
}

// cuts 1, in loops 0
CASE point_before_the_load(void) {
    y = 0;
    __asm__("" ::: "memory");
    x = x + 1;
}

// cuts 1, in loops 0
CASE cut_in_the_preheader(int n) {
    int t = x;
    for (int i = 0; i < n; i++) {
        x = t + i;
        __asm__("" ::: "memory");
    }
}

// cuts 1, in loops 0
CASE independent_updates(void) {
    x++;
    y++;
    a[3]++;
}

// cuts 2, in loops 0
CASE two_updates(int *p, int *q) {
    ++*p;
    ++*q;
}

// cuts 1, in loops 1
CASE update_in_place(int n) {
    for (int i = 0; i < n; i++) a[i] += 1;
}

// cuts 0, in loops 0
CASE sum(int n) {
    int s = 0;
    for (int i = 0; i < n; i++) s += a[i];
    y = s;
}

// cuts 0, in loops 0
CASE copy_between_arrays(int n) {
    for (int i = 0; i < n; i++) b[i] = a[i] ^ 5;
}

QUERY element(int i) { return a[i] + x; }
// cuts 0, in loops 0
CASE loop_calls_a_reader(int n) {
    for (int i = 0; i < n; i++) b[i] = element(i);
}

// cuts 1, in loops 0
CASE restrict_is_dropped(int *restrict p, int c) {
    int t = *p;
    y = t;
    if (c) *p = t + 1;
}

// cuts 2, in loops 2
CASE goto_into_a_loop(int n) {
    if (n & 1) goto middle;
    while (n > 0) {
        x += n;
        __asm__("" ::: "memory");
    middle:
        y += 2;
        __asm__("" ::: "memory");
        n -= 3;
    }
}

// cuts 1, in loops 0
CASE increment_anything(int *p) { ++*p; }

// cuts 0, in loops 0
static CASE increment_a_local(int *p) {
    KEEP(p);
    ++*p;
}

// cuts 0, in loops 0
static CASE variadic(int n, ...) {
    va_list list;
    va_start(list, n);
    int s = 0;
    while (n--) s += va_arg(list, int);
    va_end(list);
    y = s;
}

// cuts 1, in loops 0
CASE by_value(struct pair copy) {
    s2.v[1] = copy.v[1] + 1;
}

static int comparisons;
// cuts 2, in loops 0
static int counting_compare(const void *left, const void *right) {
    comparisons++;
    return *(const int *)left - *(const int *)right;
}

// cuts 1, in loops 0
CASE recursion(int depth) {
    if (depth == 0) return;
    recursion(depth - 1);
    b[depth] = b[depth - 1] + b[depth];
}

// cuts 1, in loops 0 (the recursive call begins with reads and ends with a write)
CASE recursion_after_a_read(int depth) {
    int t = a[depth];
    if (depth > 0) recursion_after_a_read(depth - 1);
    a[depth] = t + a[depth / 2];
}

// cuts 2, in loops 0
static QUERY sometimes_cuts(int c) { return c ? rand() % 10 : 0; }

// cuts 4, in loops 0 (the callee's last region must not run into the second line of output)
CASE output_after_a_callee_with_cuts(int c) {
    puts("first");
    printf("%d\n", sometimes_cuts(c));
}

static void show(const char *name) {
    unsigned hash = x * 31u + y + hot * 3 + cold * 5 + counter * 7 + bits.a + u.word + comparisons;
    for (int i = 0; i < 40; i++) hash = hash * 33 + a[i] * 7u + b[i] + s1.v[i % 8] + 3 * s2.v[i % 8];
    printf("%s %u\n", name, hash);
}

#define RUN(call) (call, show(#call))

int main(int argc, char **argv) {
    int n = 29 + argc, local = argc;
    for (int i = 0; i < 40; i++) a[i] = i * 7 % 11 + 1;
    show("start");
    RUN(war_spans_iterations(n));
    RUN(scope_holds_for_one_iteration(a, n));
    RUN(store_precedes_load(n));
    RUN(overlapping_memmove(n));
    RUN(overlapping_memmove_upwards(n));
    RUN(flow_dependence(n));
    RUN(write_read_write(n));
    RUN(conditional_first_write(n > 99));
    RUN(struct_copy_writes());
    RUN(struct_copy_reads());
    RUN(markers_are_no_boundaries());
    RUN(tail_is_a_hint());
    RUN(callee_writes());
    RUN(callee_reads());
    RUN(callee_writes_elsewhere());
    RUN(library_keeps_state());
    RUN(atomic_update());
    RUN(repeated_input());
    RUN(volatile_output(n));
    RUN(bit_field());
    RUN(partial_overlap());
    RUN(other_byte());
    RUN(cut_on_the_cold_arm(n > 99));
    RUN(cut_on_the_cold_arm(n));
    RUN(point_before_the_load());
    RUN(cut_in_the_preheader(n));
    RUN(independent_updates());
    RUN(two_updates(&x, &x));
    RUN(update_in_place(n));
    RUN(sum(n));
    RUN(copy_between_arrays(n));
    RUN(loop_calls_a_reader(n));
    RUN(restrict_is_dropped(&x, n));
    RUN(goto_into_a_loop(n));
    RUN(goto_into_a_loop(n + 1));
    RUN(increment_anything(&y));
    RUN((increment_a_local(&local), y = local));
    RUN(variadic(3, n, 2, 3));
    RUN(output_after_a_callee_with_cuts(n));
    RUN(by_value(s2));
    RUN(recursion(n));
    RUN(recursion_after_a_read(n));
    RUN(qsort(a, n, sizeof *a, counting_compare));
}
