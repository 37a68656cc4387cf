/* Cuts placed by hand, to test the harness itself. The argument names a cut to leave out. */
#include <stdio.h>
#include <stdlib.h>

void kerf_replay(int id);

static int left_out;
int calls, total, visited;

static void cut(int id) {
    if (id != left_out)
        kerf_replay(id);
}

/* Regions open deep in the recursion and close after it has unwound, and the other way round. */
static int count_calls(int depth) {
    volatile int local = depth;
    int seen = calls;
    cut(0);
    calls = seen + 1;
    if (depth > 0)
        local += count_calls(depth - 1);
    local += 1;
    return local;
}

int main(int argc, char **argv) {
    left_out = argc > 1 ? atoi(argv[1]) : -1;
    int sum = total;
    cut(1);
    total = sum + 5;
    if (!visited) {
        cut(2);
        visited = 1;
        cut(3);
    }
    int result = count_calls(3);
    cut(4);
    printf("%d %d %d\n", calls, total, result);
    cut(5);
    return 0;
}
