/* endings CASE N: loops that the program does not get out of. Something goes wrong in iteration N, and
 * something else would in the next. */
#include "work.h"

#include <assert.h>

enum { LENGTH = 500 };

APART uint32_t checked(uint32_t key, uint32_t bad) {
    if (key == bad) {
        fprintf(stderr, "bad key %u\n", key);
        exit(3);
    }
    if (key > bad)
        return 1000 / (key - bad - 1);
    return heavy(key);
}

APART void exit_in_callee(int n) {
    for (struct node *node = make_list(LENGTH); node; node = node->next)
        printf("%u\n", heavy(checked(node->key, n)));
}

APART uint32_t heavier(uint32_t x) {
    for (int round = 0; round < 40; round++)
        x = heavy(x);
    return x;
}

APART void exit_in_loop(int n) {
    uint32_t bad = heavier(n);
    for (struct node *node = make_list(LENGTH); node; node = node->next) {
        printf("begin %u\n", node->key);
        uint32_t value = heavier(node->key);
        if (value == bad) {
            printf("found %u at %u\n", value, node->key);
            exit(4);
        }
        printf("end %u\n", heavy(value));
    }
}

APART void carry_on(int status) { (void)status; }

APART void exit_by_pointer(int n) {
    static void (*actions[LENGTH])(int);
    for (int i = 0; i < LENGTH; i++)
        actions[i] = i < n ? carry_on : exit;
    for (int i = 0; i < LENGTH; i++) {
        printf("%u\n", heavy(i));
        actions[i](5 + i - n);
    }
}

APART uint32_t asserting(uint32_t key, uint32_t bad) {
    uint32_t value = heavy(key);
    assert(key != bad);
    assert(key != bad + 1);
    return value;
}

APART void failed_assertion(int n) {
    for (struct node *node = make_list(LENGTH); node; node = node->next)
        fprintf(stderr, "%u\n", asserting(node->key, n));
}

/* The walk crashes after the line for node N is printed. */
APART void crash_in_walk(int n) {
    struct node *head = make_list(LENGTH), *last = head;
    for (int i = 0; i < n; i++)
        last = last->next;
    last->next = (struct node *)8;
    for (struct node *node = head; node; node = node->next) {
        printf("%u\n", heavy(node->key));
        fflush(stdout);
    }
}

/* The work crashes between two lines of one iteration. */
APART void crash_in_work(int n) {
    for (int i = 0; i < LENGTH; i++) {
        fprintf(stderr, "begin %d\n", i);
        uint32_t value = heavy(heavy(i) / (n - i));
        fprintf(stderr, "end %u\n", value);
    }
}

APART uint32_t descend(uint64_t x) {
    uint32_t steps = 0;
    while (1) {
        if (x == 1)
            return steps;
        x = x & 1 ? 3 * x + 1 : x / 2, steps++;
    }
}

/* The first stage would never finish the iteration after the one that exits. */
APART void exit_before_hang(int n) {
    uint32_t steps = 0;
    for (int i = 0; i < LENGTH; i++) {
        steps = descend(i == n + 1 ? 0 : steps + i + 1);
        printf("%u\n", checked(i, n) + steps);
    }
}

/* The first stage would crash in the iteration after the one that never ends. */
APART void hang_before_crash(int n) {
    uint32_t state = 1, sum = 0;
    for (int i = 0; i < LENGTH; i++) {
        state = heavy(state) / (n + 1 - i);
        sum = fold(sum, descend(i == n ? 0 : state % 1000 + 1));
    }
    printf("%u\n", sum);
}

APART void endless_output(int n) {
    for (uint32_t i = n;; i++)
        printf("%u\n", heavy(i));
}

/* Answers each of N characters before it gets the next. */
APART void dialogue(int n) {
    for (int i = 0; i < n; i++) {
        printf("%u\n", heavier(getchar()));
        fflush(stdout);
    }
}

APART void filter(int n) {
    for (char line[64]; fgets(line, sizeof line, stdin);)
        printf("%u\n", heavier(atoi(line) + n));
}

int main(int argc, char **argv) {
    CASE(exit_in_callee);
    CASE(exit_in_loop);
    CASE(exit_by_pointer);
    CASE(failed_assertion);
    CASE(crash_in_walk);
    CASE(crash_in_work);
    CASE(exit_before_hang);
    CASE(hang_before_crash);
    CASE(endless_output);
    CASE(dialogue);
    CASE(filter);
    return 0;
}
