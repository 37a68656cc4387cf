// Summaries of calls in an open module.
#include <setjmp.h>

void unseen(void);

static int counter, other;
int exported;

static void set(int *x) { *x = 1; }
static int get(const int *x) { return *x; }

// One function called on two objects does not mix them up.
//= arguments memory: flow a>c same
int arguments(int *restrict x, int *restrict y) {
  set(x);        // a
  set(y);        // b
  return get(x); // c
}

//= elements carried: flow a>b 2
int elements(int *x, int n) {
  int s = 0;
  for (int i = 0; i < n; i++) {
    set(&x[i + 2]); // a
    s += get(&x[i]); // b
  }
  return s;
}

static int odd(int n);
static int even(int n) { return n ? odd(n - 1) : counter; }
static int odd(int n) { return n ? even(n - 1) : 0; }

//= mutual_recursion memory: flow a>c same
int mutual_recursion(int n) {
  counter = 1;   // a
  other = 2;     // b
  return odd(n); // c
}

static void fill(int *x, int n) {
  if (n) {
    *x = n;
    fill(x + 1, n - 1);
  }
}

//= walking_recursion memory: flow a>b same
int walking_recursion(int *restrict x, int *restrict y, int n) {
  fill(x, n);       // a
  int far = x[900]; // b
  return far + *y;  // c
}

static void exchange(int *x, int *y, int n) {
  if (n)
    exchange(y, x, n - 1);
  else
    *x = 0;
}

//= swapping_recursion memory: flow a>b same
int swapping_recursion(int *restrict x, int *restrict y, int n) {
  exchange(x, y, n); // a
  return *y;         // b
}

// The callee's local is not this call's, but this call's is reached through the argument.
//= frames memory: flow a>b same; output a>b same; flow a>c same; flow b>c same
int frames(int *above, int n) {
  int own = n; // a
  *above += 1;
  if (n)
    frames(&own, n - 1); // b
  return own;            // c
}

__attribute__((weak)) void replaceable(void) {}
void fixed(void) {}

//= weak_body memory: flow a>c same; output a>c same
void weak_body(void) {
  exported = 1;  // a
  fixed();       // b
  replaceable(); // c
}

static int reached, unreached;
void called_back(void) { reached = 0; }

// Unseen code can call what the module exports, this very function included.
//= call_back memory: flow a>b same
int call_back(void) {
  unseen();         // a
  int s = reached;  // b
  return s + unreached; // c
}

jmp_buf again;

//= jumps_back memory: anti a>b same; flow b>a same; output b>b same
int jumps_back(int *x) {
  setjmp(again);
  int seen = *x; // a
  *x = seen + 1; // b
  return seen;
}

// Every caller is known, and gives a stride of at least a row.
//= known_strides carried: none
static void known_strides(int *x, long stride) {
  for (long i = 0; i < 8; i++)
    x[i * stride] = x[i * stride + 7]; // a
}

//= taken_strides carried: flow a>a 1..7; anti a>a 1..7; output a>a 1..7
static void taken_strides(int *x, long stride) {
  for (long i = 0; i < 8; i++)
    x[i * stride] = x[i * stride + 7]; // a
}

void *strides(int *x) {
  known_strides(x, 8);
  known_strides(x, 16);
  taken_strides(x, 8);
  return taken_strides;
}
