/* shapes CASE N...: loops that end normally. Each is a way to get a pipeline wrong. */
#include "work.h"

#include <math.h>

/* Values cross every pair of stages, some of them only now and then. */
APART void many_queues(int n) {
    uint32_t a = 1, b = 2, c = 3, d = 4;
    for (int i = 0; i < n; i++) {
        a = heavy(a + i);
        if (a % 3)
            b = heavy(b ^ a);
        c = heavy(c + (a & 1 ? b : a));
        if (c % 5 == 0)
            d = heavy(d + a + b + c);
    }
    printf("%u %u %u %u\n", a, b, c, d);
}

APART void both_streams(int n) {
    for (struct node *node = make_list(n); node; node = node->next) {
        uint32_t value = heavy(node->key);
        int written = 0;
        printf("%u%n\n", value, &written);
        fflush(stdout);
        fprintf(stderr, "%u\n", heavy(value) + written);
    }
}

APART void library_state(int n) {
    uint32_t sum = 0;
    srand(n);
    for (int i = 0; i < n; i++) {
        uint32_t value = heavy(rand());
        sum = fold(sum, value + rand());
    }
    printf("%u %d\n", sum, rand());
}

APART void local_array(int n) {
    uint32_t seed = 1, sum = 0;
    for (int i = 0; i < n; i++) {
        uint32_t block[24];
        for (int j = 0; j < 24; j++)
            block[j] = seed = seed * 69069 + 1;
        for (int j = 0; j < 24; j++)
            block[j] = heavy(block[j] + block[block[j] % 24]);
        for (int j = 0; j < 24; j++)
            sum = fold(sum, block[j]);
    }
    printf("%u\n", sum);
}

/* The array is read after the loop has been left. */
APART void array_at_exit(int n) {
    uint32_t sum = 0;
    for (int i = 0;; i++) {
        uint32_t block[16];
        for (int j = 0; j < 16; j++)
            block[j] = heavy(i + j);
        sum = fold(sum, block[heavy(i) % 16]);
        if (i == n) {
            printf("%u %u\n", sum, block[sum % 16]);
            return;
        }
    }
}

APART uint32_t fill(uint32_t *block, uint32_t x) {
    for (int j = 0; j < 8; j++)
        block[j] = heavy(x + j);
    return (uintptr_t)block % 256;
}

APART void aligned_array(int n) {
    uint32_t sum = 0;
    for (int i = 0; i < n; i++) {
        _Alignas(256) uint32_t block[8];
        sum += fill(block, i);
        sum = fold(sum, block[sum % 8]);
    }
    printf("%u\n", sum);
}

static uint32_t reused[32];

APART void reused_global(int n) {
    uint32_t sum = 0;
    for (struct node *node = make_list(n + 2); node->key != (uint32_t)n; node = node->next) {
        for (int j = 0; j < 32; j++)
            reused[j] = heavy(node->key + j);
        sum = fold(sum, reused[reused[0] % 32]);
        if (node->key == 50)
            break;
    }
    printf("%u %u %u\n", sum, reused[0], reused[n % 32]);
}

/* Half of it is left from earlier iterations. */
APART void partly_reused(int n) {
    uint32_t sum = 0, block[16] = {0};
    for (int i = 0; i < n; i++) {
        for (int j = 0; j < 8; j++)
            block[2 * j + (i & 1)] = heavy(i + j);
        sum = fold(sum, heavy(block[heavy(i) % 16]));
    }
    printf("%u %u\n", sum, block[n % 16]);
}

APART uint32_t descend(uint32_t x, int depth) {
    char frame[4096];
    snprintf(frame, sizeof frame, "%u", x);
    return depth ? descend(x + 1, depth - 1) + frame[x % 2] : x;
}

APART void deep_stack(int n) {
    uint32_t sum = 0;
    for (int i = 0; i < n % 8; i++)
        sum = fold(sum, descend(i, 1000));
    printf("%u\n", sum);
}

APART void freed_list(int n) {
    uint32_t sum = 0;
    for (struct node *node = make_list(n), *next; node; node = next) {
        next = node->next;
        sum = fold(sum, heavy(node->key));
        free(node);
    }
    printf("%u\n", sum);
}

APART void spell(uint32_t x, uint32_t **result) {
    *result = malloc(8 * sizeof **result);
    for (int j = 0; j < 8; j++)
        (*result)[j] = heavy(x + j);
}

APART void freed_later(int n) {
    uint32_t sum = 0;
    for (int i = 0; i < n; i++) {
        uint32_t *words;
        spell(i, &words);
        sum = fold(sum, words[sum % 8]);
        free(words);
    }
    printf("%u\n", sum);
}

APART uint32_t tree(uint32_t x, int depth, int width) {
    uint32_t sum = heavy(x);
    for (int i = 0; depth && i < width; i++)
        sum = fold(sum, tree(x + i, depth - 1, width % 3 + 2));
    return sum;
}

APART void recursive(int n) { printf("%u\n", tree(1, 3, n)); }

APART void forward_in_memory(int n) {
    uint32_t *values = calloc(n + 1, sizeof *values), a = 1, b = 1;
    for (int i = 0; i < n; i++) {
        values[i + 1] = a = heavy(a);
        b = heavy(b + values[heavy(i) % 2 ? i : i + 1]);
    }
    printf("%u %u\n", a, b);
}

static uint32_t cell[2];

APART void put(uint32_t x) { cell[x & 1] = x; }
APART uint32_t get(void) { return cell[0] + cell[1]; }

APART void overwritten(int n) {
    uint32_t a = 1, b = 1;
    for (int i = 0; i < n; i++) {
        put(a = heavy(a));
        b = heavy(b + get());
    }
    printf("%u %u\n", a, b);
}

APART void inner_result(int n) {
    uint32_t sum = 0;
    for (struct node *node = make_list(n); node; node = node->next) {
        uint64_t x = node->key + 1;
        uint32_t steps = 0;
        for (; x != 1; steps++)
            x = x & 1 ? 3 * x + 1 : x / 2;
        sum = fold(sum, steps);
    }
    printf("%u\n", sum);
}

/* What follows the inner loop depends on the way out of it. */
APART void inner_exits(int n) {
    uint32_t sum = 0;
    for (int i = 0; i < n; i++) {
        for (uint32_t x = heavy(i); x % 7; x = heavy(x + 1))
            if (x % 11 == 0)
                goto next;
        sum = fold(sum, i);
    next:;
    }
    printf("%u\n", sum);
}

APART void inner_fold(int n) {
    uint32_t sum = 0;
    for (int y = 0; y < n; y++)
        for (int x = 0; x <= n % 7; x++)
            if (heavy(x ^ y) % 4)
                sum = fold(sum, heavy(x + 7 * y));
    printf("%u\n", sum);
}

APART void lists_of_lists(int n) {
    struct node *all = make_list(n);
    uint32_t sum = 0;
    for (struct node *outer = all; outer; outer = outer->next)
        for (struct node *inner = outer; inner && inner->key % 5; inner = inner->next)
            sum = fold(sum, heavy(inner->key));
    printf("%u\n", sum);
}

APART void stale_phis(int n) {
    uint32_t sum = 0, previous = 7, last = 0, sign = 1;
    _Bool odd = 0;
    for (struct node *node = make_list(n); node; node = node->next) {
        uint32_t value = heavy(odd ? previous : sign * node->key);
        if (value % 16 == 0)
            last = value;
        sum += value;
        previous = node->key, sign = -sign, odd = !odd;
    }
    printf("%u %u %u %u %d\n", sum, previous, last, sign, odd);
}

APART void reductions(int n) {
    int64_t sum = INT64_MAX - 5, least = 3;
    uint32_t product = 3, all = ~0u, any = 0, most = 0;
    uint8_t parity = 1;
    for (struct node *node = make_list(n); node; node = node->next) {
        uint32_t value = heavy(node->key);
        sum -= value % 3 ? value : 0;
        for (uint32_t j = 0; j < value % 4; j++)
            product *= heavy(value + j) | 1;
        all &= value | heavy(value) | 0x7ffffff0, any |= 1u << value % 31, parity ^= value;
        least = (int32_t)value < least ? (int32_t)value : least;
        most = value > most ? value : most;
    }
    printf("%lld %lld %u %u %u %u %u\n", (long long)sum, (long long)least, product, all, any, most, parity);
}

APART void float_order(int n) {
    float sum = 0;
    for (int i = 0; i < n; i++)
        sum += ldexpf((int32_t)heavy(i), heavy(i + 1) % 20);
    printf("%a\n", sum);
}

typedef uint32_t lanes __attribute__((vector_size(16)));
struct pair {
    double real;
    uint64_t whole;
};

APART struct pair pair_of(uint32_t x) { return (struct pair){x / 3.0, heavy(x)}; }

APART void odd_types(int n) {
    unsigned __int128 wide = 1;
    long double real = 0;
    lanes vector = {0};
    uint32_t sum = 0;
    for (int i = 0; i < n; i++) {
        struct pair pair = pair_of(i);
        lanes parts = {heavy(i), i, pair.whole, 1};
        wide = wide * 3 + ((unsigned __int128)pair.whole << 70 | i);
        real = real / 2 + (long double)pair.real * pair.whole;
        vector = vector * 5 + parts * parts;
        sum = pair.real > pair.whole / 1e8 ? sum + 1 : sum * 3;
    }
    printf("%llx %La %u %u %u\n", (unsigned long long)(wide >> 64), real, vector[0], vector[2], sum);
}

static volatile uint32_t device;

APART void volatile_order(int n) {
    for (int i = 0; i < n; i++)
        device = fold(device, heavy(i));
    printf("%u\n", device);
}

APART uint32_t dawdle(uint32_t x) {
    volatile uint32_t kept = x;
    for (int round = 0; round < 100; round++)
        kept = kept * 5 + 1;
    return kept;
}

APART void volatile_local(int n) {
    uint32_t sum = 0;
    for (int i = 0; i < n; i++)
        sum = fold(sum, dawdle(i));
    printf("%u\n", sum);
}

APART void several_exits(int n) {
    uint32_t sum = 0;
    for (struct node *node = make_list(n); node; node = node->next) {
        switch (node->key * n % 97) {
        case 64:
            printf("first %u\n", sum);
            return;
        case 3:
        case 5:
            continue;
        }
        uint32_t value = heavy(node->key);
        if (node->key == 200) {
            printf("second %u %u\n", sum, value);
            return;
        }
        for (uint32_t j = 0; j < node->key % 4; j++)
            if (node->key + j == 31 && n == 33) {
                printf("inner %u %u\n", j, value);
                return;
            }
        sum = fold(sum, value);
    }
    printf("end %u\n", sum);
}

APART void shift(uint32_t *to, const uint32_t *from, int n) {
    for (int i = 0; i < n; i++)
        to[i] = heavy(from[i]) + i;
}

/* A store a run-time distance ahead of the load, behind it, and far from it. */
APART void distances(int n) {
    uint32_t *values = calloc(3 * n + 3, sizeof *values), sum = 0;
    for (int gap = -1; gap <= 2; gap++)
        shift(values + 1 + (gap < 2 ? gap : n), values + 1, n);
    for (int i = 0; i < 3 * n; i++)
        sum = fold(sum, values[i]);
    printf("%u\n", sum);
}

APART void fixed_element(int n) {
    uint32_t *values = aligned_alloc(64, 256 * sizeof *values), sum = 0;
    memset(values, 0, 256 * sizeof *values);
    for (int i = 0; i < n; i++) {
        uint32_t *wrapped = (uint32_t *)((uintptr_t)values + 4 * (uint8_t)(i * 32));
        sum = fold(sum, *wrapped);
        *wrapped = heavy(i);
        values[n % 256] = heavy(i + 1);
    }
    printf("%u %u\n", sum, values[n % 256]);
}

struct coder {
    uint32_t state, count;
};

/* Too much for the compiler to inline by itself. */
static void encode(struct coder *coder, uint32_t x) {
#define FOUR(step) step step step step
    FOUR(FOUR(x = heavy(x) + (x >> 3);))
    coder->state = fold(coder->state, x);
    coder->count++;
}

APART void hidden_stage(int n) {
    struct coder coder = {0};
    encode(&coder, n);
    for (int i = 0; i < n; i++)
        encode(&coder, i);
    printf("%u %u\n", coder.state, coder.count);
}

int main(int argc, char **argv) {
    CASE(many_queues);
    CASE(both_streams);
    CASE(library_state);
    CASE(local_array);
    CASE(array_at_exit);
    CASE(aligned_array);
    CASE(reused_global);
    CASE(partly_reused);
    CASE(deep_stack);
    CASE(freed_list);
    CASE(freed_later);
    CASE(recursive);
    CASE(forward_in_memory);
    CASE(overwritten);
    CASE(inner_result);
    CASE(inner_exits);
    CASE(inner_fold);
    CASE(lists_of_lists);
    CASE(stale_phis);
    CASE(reductions);
    CASE(float_order);
    CASE(odd_types);
    CASE(volatile_order);
    CASE(volatile_local);
    CASE(several_exits);
    CASE(distances);
    CASE(fixed_element);
    CASE(hidden_stage);
    return 0;
}
