/* mixes [FRAMES [ITERATIONS]]: six task types, each a loop over one kind of instruction. */
#include "image.h"

enum { TYPES = 6, ROUNDS = 64 };

/* Every operand is below 32, and so a valid distance to shift by. */
static struct operands { uint32_t a, b, c, d; } operands[ROUNDS], results[ROUNDS][TYPES];
static int iterations;

/* Each step feeds the next, so that the compiler can neither merge nor drop them. */
#define TASK_TYPE(name, steps)                                   \
    static struct operands name(struct operands given) {         \
        uint32_t a = given.a, b = given.b, c = given.c, d = given.d; \
        for (int i = 0; i < iterations; i++) {                   \
            steps, steps, steps, steps;                          \
        }                                                        \
        return (struct operands){a, b, c, d};                    \
    }

TASK_TYPE(logical, (a ^= b & c, b ^= c | d, c ^= d & a, d ^= a | b))
TASK_TYPE(add_subtract, (a += b, b -= c, c += d, d -= a))
TASK_TYPE(arithmetic_shift, (a = (int32_t)given.a >> d, b = (int32_t)given.b >> a, c = (int32_t)given.c >> b,
                             d = (int32_t)given.d >> c))
TASK_TYPE(logical_shift, (a = given.a >> d, b = given.b >> a, c = given.c >> b, d = given.d >> c))
TASK_TYPE(multiply, (a *= b, b *= c, c *= d, d *= a))
TASK_TYPE(mixed, (a += b, b ^= a >> 7, c *= a | 1, d -= c + operands[b % ROUNDS].a))

static void create_tasks(void) {
    for (int round = 0; round < ROUNDS; round++) {
#pragma omp task
        results[round][0] = logical(operands[round]);
#pragma omp task
        results[round][1] = add_subtract(operands[round]);
#pragma omp task
        results[round][2] = arithmetic_shift(operands[round]);
#pragma omp task
        results[round][3] = logical_shift(operands[round]);
#pragma omp task
        results[round][4] = multiply(operands[round]);
#pragma omp task
        results[round][5] = mixed(operands[round]);
    }
}

int main(int argc, char **argv) {
    iterations = size_argument(argc, argv, 2, 100);
    uint64_t seed = 11;
    for (int round = 0; round < ROUNDS; round++) {
        uint32_t bits = next_random(&seed) | 0x01010101;
        operands[round] = (struct operands){bits & 31, bits >> 8 & 31, bits >> 16 & 31, bits >> 24 & 31};
    }
    process_frames(argc, argv, create_tasks);
    print_checksum("results", results, sizeof results);
    return 0;
}
