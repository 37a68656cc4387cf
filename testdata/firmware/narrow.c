/* Prints the same on every target, and goes wrong if 32-bit layouts or addresses are mishandled. */

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

int printf(const char *, ...);
void *malloc(size_t);
void free(void *);
void *memcpy(void *, const void *, size_t);
size_t strlen(const char *);

struct node {
    char tag;
    struct node *next;
    long long weight;
    int (*visit)(int);
    short tail[3];
};

struct big {
    const char *names[20];
    double scale;
};

static int twice(int x) { return 2 * x; }
static int negate(int x) { return -x; }

struct node last = {'c', 0, 1LL << 40, negate, {7, 8, 9}};
struct node nodes[2] = {{'a', &nodes[1], 5, twice, {1, 2, 3}}, {'b', &last, -6, negate, {4, 5, 6}}};
short *inner = &nodes[1].tail[2];
void *volatile sentinel = (void *)-1;
struct node *_Atomic head;

__attribute__((noinline)) long long total(const char *kinds, ...) {
    va_list list, copy;
    va_start(list, kinds);
    va_copy(copy, list);
    long long sum = va_arg(copy, int);
    for (; *kinds; kinds++)
        sum = sum * 3 + (*kinds == 'i'   ? va_arg(list, int)
                         : *kinds == 'l' ? va_arg(list, long long)
                         : *kinds == 'd' ? (long long)va_arg(list, double)
                         : *kinds == 'n' ? va_arg(list, struct node).weight
                                         : (long long)strlen(va_arg(list, char *)));
    va_end(copy);
    va_end(list);
    return sum;
}

__attribute__((noinline)) struct big rename_first(struct big big, const char *name) {
    big.names[0] = name;
    big.scale *= 2;
    return big;
}

__attribute__((noinline)) int interpret(const unsigned char *code) {
    static void *const labels[] = {&&add, &&shift, &&end};
    int value = 1;
    goto *labels[*code++];
add:
    value += 3;
    goto *labels[*code++];
shift:
    value <<= 2;
    goto *labels[*code++];
end:
    return value;
}

int main(void) {
    struct node on_stack = nodes[0], *on_heap = malloc(sizeof *on_heap);
    *on_heap = on_stack;
    on_heap->next = &on_stack;
    struct node *volatile first = on_heap;
    for (struct node *node = first; node; node = node->next)
        printf("%c %lld %d %d\n", node->tag, node->weight, node->visit(node->tag), node->tail[1]);
    printf("%d %d %d\n", *inner, nodes[1].tail[2], sentinel == (void *)-1);

    volatile uintptr_t hidden = (uintptr_t)&on_stack | 1;
    printf("%c %d\n", ((struct node *)(hidden & ~(uintptr_t)1))->tag, (int)(&nodes[1] - first->next->next + 1));

    struct node *expected = 0;
    int won = __c11_atomic_compare_exchange_strong(&head, &expected, &on_stack, 5, 5);
    int lost = __c11_atomic_compare_exchange_strong(&head, &expected, on_heap, 5, 5);
    printf("%d %d %d\n", won, lost, __c11_atomic_exchange(&head, on_heap, 5) == expected);

    printf("%lld\n", total("ildsin", 1, 1LL << 35, 2.5, "four", -7, last));
    struct big big = {{"old", [19] = "end"}, 1.5}, renamed = rename_first(big, "new");
    printf("%s %s %s %g\n", big.names[0], renamed.names[0], renamed.names[19], renamed.scale);
    printf("%lu %lx %ld %zu 100%%l\n", 4000000000ul, 0xfedcba98ul, -5l, (size_t)3000000000u);
    printf("%d\n", interpret((const unsigned char[]){0, 1, 0, 2}));
    free(on_heap);
    return 3;
}
