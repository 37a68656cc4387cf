// Storage of which each iteration could have its own copy.
#include <stdlib.h>
#include <string.h>

static int scratch[8], total;

//= written_first private: flow a>b 1..; anti b>a 1..; output a>a 1..
int written_first(int n, int k) {
  int s = 0;
  for (int i = 0; i < n; i++) {
    memset(scratch, i, sizeof scratch); // a
    s += scratch[k & 7];                // b
  }
  return s;
}

//= written_in_part private: none
int written_in_part(int n, int k) {
  int s = 0;
  for (int i = 0; i < n; i++) {
    memset(scratch, i, sizeof scratch / 2); // a
    s += scratch[k & 7];                    // b
  }
  return s;
}

//= written_sometimes private: none
int written_sometimes(int n, int k) {
  int s = 0;
  for (int i = 0; i < n; i++) {
    if (i % 3)
      memset(scratch, i, sizeof scratch); // a
    s += scratch[k & 7];                  // b
  }
  return s;
}

//= read_first private: none
//= read_first carried: flow a>a 1..; output a>a 1..
void read_first(int n) {
  for (int i = 0; i < n; i++)
    total += i; // a
}

static int peek(void) { return total; }

//= read_by_a_call private: none
int read_by_a_call(int n) {
  int s = 0;
  for (int i = 0; i < n; i++) {
    s += peek(); // a
    total = i;   // b
  }
  return s;
}

//= allocated_each_time carried: none
int allocated_each_time(int n, int j, int k) {
  int s = 0;
  for (int i = 0; i < n; i++) {
    int *x = malloc(64);
    x[j] = i;  // a
    s += x[k]; // b
    free(x);
  }
  return s;
}

//= handed_on carried: flow a>b 1..; anti b>a 1..
int handed_on(int *before, int n) {
  int s = 0;
  for (int i = 0; i < n; i++) {
    int *x = malloc(64);
    *x = i;       // a
    s += *before; // b
    before = x;
  }
  return s;
}
