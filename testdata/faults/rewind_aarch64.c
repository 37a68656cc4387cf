// Stands in for the simulator around its AArch64 rollback: takes a snapshot, spoils all that it covers, and goes back.
#include <assert.h>
#include <fenv.h>
#include <stdio.h>
#include <string.h>
#include <unwind.h>

void begin(long site, char *top, long returns_to);
void restore(char *to, char *from, long bytes);

#define EACH(F) \
    F(long, x, 19) F(long, x, 20) F(long, x, 21) F(long, x, 22) F(long, x, 23) F(long, x, 24) F(long, x, 25) \
    F(long, x, 26) F(long, x, 27) F(long, x, 28) F(double, d, 8) F(double, d, 9) F(double, d, 10) F(double, d, 11) \
    F(double, d, 12) F(double, d, 13) F(double, d, 14) F(double, d, 15)
#define BANK_x "+r"
#define BANK_d "+w"
#define SET(type, bank, n) register type bank##n __asm__(#bank #n) = sign * n; __asm__ volatile("" : BANK_##bank(bank##n));
#define KEEP(type, bank, n) __asm__ volatile("" : BANK_##bank(bank##n));
#define CHECK(type, bank, n) assert(bank##n == n);

static _Alignas(16) char copy[1024];
static char *pointer;
static long bytes, frames;
static volatile int passes;

static _Unwind_Reason_Code count(struct _Unwind_Context *context, void *unused) { return frames++, _URC_NO_REASON; }

void began(long site, char *top, long returns_to, char *stack_pointer) {
    assert(site == 1 && returns_to == 2 && (long)stack_pointer % 16 == 0);
    _Unwind_Backtrace(count, 0);
    pointer = stack_pointer, bytes = top - stack_pointer;
    memcpy(copy, pointer, bytes);
}

__attribute__((noinline)) static void go_astray(void) {
    fesetround(FE_DOWNWARD), feclearexcept(FE_ALL_EXCEPT), feraiseexcept(FE_OVERFLOW);
    const int sign = -1;
    EACH(SET)
    restore(pointer, copy, bytes);
    EACH(KEEP)
}

__attribute__((noinline)) static void stretch(void) {
    volatile long local = 7;
    fesetround(FE_UPWARD), feclearexcept(FE_ALL_EXCEPT), feraiseexcept(FE_DIVBYZERO);
    const int sign = 1;
    EACH(SET)
    begin(1, __builtin_sponentry(), 2);
    EACH(KEEP)
    EACH(CHECK)
    assert(local == 7 && fegetround() == FE_UPWARD && fetestexcept(FE_ALL_EXCEPT) == FE_DIVBYZERO);
    local = 8;
    if (++passes < 3) go_astray();
}

int main(void) {
    _Unwind_Backtrace(count, 0);
    frames = -frames;
    stretch();
    printf("%d passes, %ld frames below main\n", passes, frames);
}
