/* sum FILE TERMS: prints the parallel sum of each run of TERMS doubles in FILE. The last is the region of interest,
 * so the runs before it start the threads and warm the caches. */
#include <kerf.h>
#include <stdio.h>
#include <stdlib.h>

__attribute__((noinline)) static double add_up(const double *terms, int n) {
    double sum = 0;
#pragma omp parallel for schedule(static) reduction(+ : sum)
    for (int i = 0; i < n; i++)
        sum += terms[i];
    return sum;
}

int main(int argc, char **argv) {
    FILE *file = argc == 3 ? fopen(argv[1], "rb") : NULL;
    int n = file ? atoi(argv[2]) : 0;
    double *terms = n > 0 ? malloc(n * sizeof *terms) : NULL;
    if (!terms) {
        fputs("usage: sum FILE TERMS\n", stderr);
        return 2;
    }
    while (fread(terms, sizeof *terms, n, file) == (size_t)n) {
        int is_last = ungetc(getc(file), file) == EOF;
        if (is_last)
            kerf_roi_begin();
        double sum = add_up(terms, n);
        if (is_last)
            kerf_roi_end();
        printf("%a\n", sum);
    }
    return 0;
}
