// Shapes on which other compilers' dependence analyses have gone wrong in public.
#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

// An alias answer is about one iteration: these never meet within one, and always across two.
//= reads_ahead memory: anti a>a 1
void reads_ahead(int *x, int n) {
  for (int i = 0; i < n; i++)
    x[i] = x[i + 1] * 3 + 1; // a
}

//= writes_ahead memory: flow a>a 1
void writes_ahead(int *x, int n) {
  for (int i = 0; i < n; i++)
    x[i + 1] = x[i] * 3; // a
}

//= reads_behind memory: flow a>a 1
void reads_behind(int *x, int n) {
  for (int i = 1; i < n; i++)
    x[i] = x[i - 1] * 3; // a
}

//= store_before_load memory: anti b>a 1
int store_before_load(int *x, int n, int s) {
  for (int i = 0; i < n; i++) {
    x[i] = s;      // a
    s += x[i + 1]; // b
  }
  return s;
}

static inline __attribute__((always_inline)) void step(int *restrict to, int *restrict from) {
  *to = *from + 1; // s
}

// The promise of an inlined `restrict` ends with the call.
//= inlined_restrict memory: anti s>s 1
void inlined_restrict(int *x, int n) {
  for (int i = 0; i < n; i++)
    step(&x[i], &x[i + 1]);
}

//= inlined_restrict_of_any memory: flow s>s 1..; anti s>s 1..
void inlined_restrict_of_any(int *x, int *y, int n) {
  for (int i = 0; i < n; i++)
    step(&x[i], &y[i]);
}

//= run_time_distance memory: flow a>b same; flow a>b 1..; anti b>a 1..
int run_time_distance(int *x, int n, int k) {
  int s = 0;
  for (int i = 0; i < n; i++) {
    x[i + k] = i; // a
    s += x[i];    // b
  }
  return s;
}

// Lifetime markers allow a copy for each iteration. Until there is one, the slot is shared.
//= scoped_local memory: flow a>b same; flow a>b 1..; anti b>a 1..; output a>a 1..
//= scoped_local private: flow a>b 1..; anti b>a 1..; output a>a 1..
int scoped_local(int n, int j, int k) {
  int s = 0;
  for (int i = 0; i < n; i++) {
    int slot[8];
    slot[j] = i;  // a
    s += slot[k]; // b
  }
  return s;
}

//= fixed_element memory: output a>a 1..
void fixed_element(int *x, int n) {
  for (int i = 0; i < n; i++)
    x[5] = i; // a
}

static int shared;
void put(int value) { shared = value; }
int get(void) { return shared; }

//= call_then_call memory: flow a>b same
int call_then_call(void) {
  put(1);       // a
  return get(); // b
}

//= calls_in_a_loop memory: anti a>b same; anti a>b 1..; flow b>a 1..; output b>b 1..
void calls_in_a_loop(int n) {
  for (int i = 0; i < n; i++) {
    int seen = get(); // a
    put(seen + i);    // b
  }
}

//= aligned_allocation carried: flow a>a 1..; anti a>a 1..
void aligned_allocation(int n) {
  int *x;
  posix_memalign((void **)&x, 64, 4096);
  int *same = x, *aligned = __builtin_align_up(x, 64);
  for (int i = 0; i < n; i++)
    same[i] = aligned[i]; // a
}

//= through_an_integer memory: flow a>b same; flow a>b 1..; anti b>a 1..
int through_an_integer(int n) {
  int x[256], s = 0;
  int *aligned = (int *)(((uintptr_t)x + 63) & ~(uintptr_t)63);
  for (int i = 0; i < n; i++) {
    aligned[i] = i; // a
    s += x[i];      // b
  }
  return s;
}

//= wrapping_index memory: output a>a 1..
void wrapping_index(int *x, int n) {
  unsigned char at = 0;
  for (int i = 0; i < n; i++)
    x[at++] = i; // a
}

//= toggling_index carried: flow a>a 1..; anti a>a 1..; output a>a 1..
void toggling_index(int *x, int n) {
  int side = 0;
  for (int i = 0; i < n; i++) {
    x[side] = x[1 - side] + 1; // a
    side ^= 1;
  }
}

//= inside_the_library memory: flow a>b 1
long inside_the_library(char (*x)[32], int n) {
  long s = 0;
  for (int i = 0; i < n; i++) {
    s += x[i][7];                // b
    strncpy(x[i + 1], "ab", 32); // a
  }
  return s;
}

//= malloc_sets_errno memory: output a>b same; flow a>c same; flow b>c same
int malloc_sets_errno(void **out, size_t size) {
  errno = 0;              // a
  void *p = malloc(size); // b
  *out = p;
  return errno; // c
}

//= two_stores memory: output a>b 1
void two_stores(int *x, int n) {
  for (int i = 1; i < n; i++) {
    x[i] = 1;     // a
    x[i - 1] = 2; // b
  }
}

//= swapped_pointers carried: flow a>a 1..; anti a>a 1..; output a>a 1..
void swapped_pointers(int *restrict x, int *restrict y, int n) {
  for (int i = 0; i < n; i++) {
    *x = *y + 1; // a
    int *other = x;
    x = y, y = other;
  }
}

// Back by 8 bytes and on by 4 is a stride of -4.
//= stride_of_two_signs memory: flow a>a 1
void stride_of_two_signs(int *x, int n) {
  for (int i = 0; i < n; i++) {
    int *back = x - 2;
    x[0] = x[1] + 1; // a
    x = back + 1;
  }
}

//= diagonal memory: output a>a 1..9,-9..-1
void diagonal(int *x) {
  for (int i = 1; i <= 10; i++)
    for (int j = 10; j >= 1; j--)
      x[i - j] = 2 * i - j; // a
}
