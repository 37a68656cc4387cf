/* A sum whose value tells whether `reduce` saw it, and an integer loop for the vectoriser. */
double total(const double *terms, int n) {
    double sum = 0;
    for (int i = 0; i < n; i++)
        sum += terms[i];
    return sum;
}

void twice(int *numbers, int n) {
    for (int i = 0; i < n; i++)
        numbers[i] *= 2;
}
