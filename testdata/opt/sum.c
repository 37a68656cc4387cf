/* A loop to vectorise, a call to inline, a struct and a string. */
#include <stdio.h>

struct range {
    const int *first;
    int count;
};

static int square(int x) { return x * x; }

int sum_of_squares(struct range range) {
    int total = 0;
    for (int i = 0; i < range.count; i++)
        total += square(range.first[i]);
    return total;
}

int main(int argc, char **argv) {
    int values[100];
    for (int i = 0; i < 100; i++)
        values[i] = i * argc;
    printf("%s: %d\n", argv[0], sum_of_squares((struct range){values, 100 - argc}));
    return 0;
}
