// Distances and directions in loops and nests, trip counts, and overlap tests.
#include <string.h>

//= in_place memory: anti a>a same
//= in_place back-edges: 99
void in_place(int *x) {
  for (int i = 0; i < 100; i++)
    x[i] += 1; // a
}

//= even_and_odd memory: none
void even_and_odd(int *x, int n) {
  for (int i = 0; i < n; i++)
    x[2 * i] = x[2 * i + 5]; // a
}

//= halves memory: none
void halves(int *x, int n) {
  for (int i = 0; i < n; i++)
    x[i + n] = x[i]; // a
}

//= downwards memory: anti a>a 3
void downwards(int *x, int n) {
  for (int i = n; i >= 3; i--)
    x[i] = x[i - 3]; // a
}

//= reverse carried: none
void reverse(int *x, int n) {
  for (int i = 0, j = n - 1; i < j; i++, j--) {
    int low = x[i]; // a
    x[i] = x[j];    // b
    x[j] = low;     // c
  }
}

//= wide_and_narrow memory: flow a>b same; output a>a 1..3
int wide_and_narrow(char *x, int n) {
  int s = 0;
  for (int i = 0; i < n; i++) {
    *(int *)(x + i) = i; // a
    s += x[i];           // b
  }
  return s;
}

//= stencil memory: flow c>a 1,-1; anti b>c 0,1
void stencil(int x[][64]) {
  for (int i = 1; i < 50; i++)
    for (int j = 0; j < 60; j++) {
      int above = x[i - 1][j + 1]; // a
      int right = x[i][j + 1];     // b
      x[i][j] = above + right;     // c
    }
}

//= rows_of_any_length carried: none
void rows_of_any_length(int *x, int rows, int columns) {
  for (int i = 0; i < rows; i++)
    for (int j = 0; j < columns; j++)
      x[i * columns + j] += 1; // a
}

//= row_above carried: flow a>a 1,*
void row_above(char *x, int rows, int columns) {
  for (int i = 1; i < rows; i++)
    for (int j = 0; j < columns; j++)
      x[i * columns + j] = x[(i - 1) * columns + j]; // a
}

//= rows_that_may_overlap carried: output a>a 1..,*
void rows_that_may_overlap(int *x, int rows, int columns, int stride) {
  for (int i = 0; i < rows; i++)
    for (int j = 0; j < columns; j++)
      x[i * stride + j] = j; // a
}

//= product carried: flow a>a 0,0,1..; output a>a 0,0,1..
void product(double *restrict c, double *restrict x, double *restrict y, int n) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++)
      for (int k = 0; k < n; k++)
        c[i * n + j] += x[i * n + k] * y[k * n + j]; // a
}

//= triangle carried: none
void triangle(int x[][64]) {
  for (int i = 1; i < 64; i++)
    for (int j = 0; j < i; j++)
      x[i][j] = x[i][i]; // a
}

//= clears_rows carried: none
void clears_rows(char *x, long rows, long columns) {
  for (long i = 0; i < rows && columns > 0; i++)
    memset(x + i * columns, 0, columns); // a
}

//= copy carried: flow a>a 1..; anti a>a 1..
//= copy testable: flow a>a 1..; anti a>a 1..
void copy(int *x, int *y, int n) {
  for (int i = 0; i < n; i++)
    x[i] = y[i]; // a
}

//= gather carried: flow a>a 1..; anti a>a 1..
//= gather testable: none
void gather(float *x, float *y, int *index, int n) {
  for (int i = 0; i < n; i++)
    x[i] = y[index[i]]; // a
}

//= overwritten_on_both_arms carried: flow b>a 1..; flow c>a 1..; output b>b 1..; output b>c 1..
//= overwritten_on_both_arms carried: output c>b 1..; output c>c 1..
void overwritten_on_both_arms(volatile int *x, int n) {
  for (int i = 0; i < n; i++) {
    int old = *x; // a
    if (old & 1)
      *x = i; // b
    else
      *x = n / old; // c
  }
}

//= overwritten_on_one_arm carried: flow b>a 1..; anti a>b 1..; output b>b 1..
void overwritten_on_one_arm(int *x, int n) {
  for (int i = 0; i < n; i++) {
    int old = *x; // a
    if (old & i)
      *x = i; // b
  }
}

//= stride_chosen_by_a_switch carried: output c>c 1..
void stride_chosen_by_a_switch(char *x, int stride, int n) {
  switch (stride) {
  case 2:
    for (int i = 0; i < n; i++)
      x[i * stride + 1] = i; // a
    break;
  case 3:
    for (int i = 0; i < n; i++)
      x[i * stride + 2] = i; // b
    break;
  default:
    for (int i = 0; i < n; i++)
      x[i * stride] = i; // c
  }
}

//= rows_that_must_end carried: none
void rows_that_must_end(int *x, unsigned short side) {
  long n = side;
  for (long i = 0; i < 100; i++) {
    long j = 0;
    do
      x[i * n + j] = j; // a
    while (++j != n);
  }
}
