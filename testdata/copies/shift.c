// Rows of 8 elements, whose distance differs from call to call and grows by one from row to row.
#include <stdio.h>

__attribute__((noinline)) unsigned shift(unsigned *to, const unsigned *from, long rows, long n) {
  unsigned sum = 0;
  for (long row = 0; row < rows; row++)
    for (long i = 0; i < n; i++)
      sum += to[17 * row + i] = from[16 * row + i] * 3 + 1;
  return sum;
}

void mark(void) { putchar('+'); }

int main(void) {
  static const int gaps[] = {-9, -8, -7, 0, 6, 7, 8};
  static unsigned data[64];
  for (int i = 0; i < 7; i++) {
    printf("%u", shift(data + 16 + gaps[i], data + 16, 2, 8));
    putchar('\n');
  }
}
