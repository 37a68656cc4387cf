// Leaves loops by exceptions, longjmp and exit, each a known number of times.
#include <csetjmp>
#include <cstdio>
#include <cstdlib>

static std::jmp_buf escape;
static volatile int sink;

// Every loop that calls this is left in its seventh iteration.
extern "C" __attribute__((noinline)) void step(int way, int i) {
    if (i == 6 && way == 0) throw i;
    if (i == 6 && way == 1) std::longjmp(escape, 1);
    if (i == 6 && way == 2) std::exit(0);
    sink = i;
}

extern "C" __attribute__((noinline)) void walk(int way) {
#pragma nounroll
    for (int i = 0; i < 1000; i++) {
        step(way, i);
        std::puts("step");
    }
}

int main() {
#pragma nounroll
    for (int i = 0; i < 3; i++) {
        try {
            walk(0);
        } catch (int) {
        }
    }
    for (volatile int i = 0; i < 4; i = i + 1)
        if (!setjmp(escape)) walk(1);
    walk(2);
}
