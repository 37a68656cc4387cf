// throwing N: an exception leaves a loop in iteration N.
#include <cstdio>
#include <cstdlib>

static __attribute__((noinline)) unsigned step(unsigned x, unsigned bad) {
    if (x == bad)
        throw x;
    for (int round = 0; round < 40; round++)
        x = (x ^ x >> 15) * 2246822519u + round;
    return x;
}

int main(int, char **argv) {
    unsigned sum = 0, bad = std::atoi(argv[1]);
    try {
        for (unsigned i = 0; i < 500; i++)
            sum = sum * 31 + step(i, bad);
    } catch (unsigned where) {
        std::printf("caught %u\n", where);
    }
    std::printf("%u\n", sum);
}
