/* The manual's program with a floating-point sum. */
#include <stdio.h>

double terms[100];

int main(void) {
    double sum = 0;
    for (int i = 0; i < 100; i++)
        terms[i] = 1.0 / (i + 1);
#pragma omp parallel for reduction(+ : sum)
    for (int i = 0; i < 100; i++)
        sum += terms[i];
    printf("%a\n", sum);
    return 0;
}
