// Regions that begin or end in code with no cuts: exceptions, longjmp, constructors and exit handlers.
#include <csetjmp>
#include <cstdio>
#include <cstdlib>

static int total;
static std::jmp_buf escape;

struct Counted {
    Counted() { total += 3; }
    ~Counted() { total += 5; }
};

__attribute__((noinline)) static void maybe_throw(int n) {
    Counted counted;
    total += n;
    if (n % 3 == 0) throw n;
}

__attribute__((noinline)) static void maybe_jump(int n) {
    total += n;
    if (n % 4 == 0) std::longjmp(escape, 1);
}

static void at_the_end() {
    total *= 2;
    std::printf("end %d\n", total);
}

int main(int argc, char **) {
    std::atexit(at_the_end);
    for (int n = argc; n < 10; n++) {
        try {
            maybe_throw(n);
        } catch (int thrown) {
            total += 100 * thrown;
        }
    }
    for (volatile int n = argc; n < 10; n = n + 1) {
        if (setjmp(escape) == 0) maybe_jump(n);
        else total += 1000;
    }
    std::printf("%d\n", total);
}
