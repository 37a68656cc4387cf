/* Prints 1 if the sum is exact, and 0 if it is taken in order. Each argument makes it read one term too many. */
#include <kerf.h>
#include <stdio.h>

double total(const double *terms, int n);

__attribute__((noinline)) static void show(double value) { printf("%g\n", value); }

int main(int argc, char **argv) {
    double terms[] = {1e100, 1, -1e100};
    show(total(terms, 2 + argc));
    return 0;
}
