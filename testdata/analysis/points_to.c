// What only the whole program shows. No type tells these accesses apart.
//= closed
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

int first[64], second[64], third[64];

//= apart memory: none
void apart(int *x, int *y, int n) {
  for (int i = 0; i < n; i++)
    x[i] = y[i + 1]; // a
}

//= sometimes_one memory: output a>b same
void sometimes_one(int *x, int *y) {
  *x = 1; // a
  *y = 2; // b
}

struct pair {
  int *left, *right;
};

//= through_fields memory: output a>c same
void through_fields(struct pair *pair) {
  *pair->left = 1;  // a
  *pair->right = 2; // b
  first[0] = 3;     // c
}

//= through_elements memory: output b>c same
void through_elements(struct pair *pairs, int i, int j) {
  *pairs[i].left = 1;  // a
  *pairs[j].right = 2; // b
  second[0] = 3;       // c
}

//= through_a_copy memory: output a>c same
void through_a_copy(struct pair *copy) {
  *copy->left = 1;  // a
  *copy->right = 2; // b
  first[0] = 3;     // c
}

//= through_bytes memory: output a>b same
void through_bytes(int **copy) {
  **copy = 1;   // a
  third[0] = 2; // b
  first[0] = 3; // c
}

//= through_realloc memory: output a>b same
void through_realloc(int **grown) {
  **grown = 1;  // a
  third[0] = 2; // b
  first[0] = 3; // c
}

//= through_varargs memory: output a>b same
void through_varargs(int count, ...) {
  va_list list;
  va_start(list, count);
  int *x = va_arg(list, int *);
  va_end(list);
  *x = 1;        // a
  second[0] = 2; // b
  first[0] = 3;  // c
}

//= through_a_tag memory: output a>b same
void through_a_tag(uintptr_t tagged) {
  *(int *)(tagged & ~(uintptr_t)1) = 1; // a
  third[0] = 2;                         // b
  first[0] = 3;                         // c
}

// An address is rounded as a number, and memory hands it back as a pointer.
union word {
  uintptr_t number;
  int *pointer;
} divided, shifted;

//= through_rounding memory: output a>c same; output b>d same
void through_rounding(int *quotient, int *aligned) {
  *quotient = 1; // a
  *aligned = 2;  // b
  third[0] = 3;  // c
  second[0] = 4; // d
}

void round_down(int *p, int *q, uintptr_t n) {
  divided.number = (uintptr_t)p / n * n;
  shifted.number = (uintptr_t)q >> n << n;
}

void *checked(size_t size) {
  void *memory = malloc(size);
  if (!memory)
    abort();
  return memory;
}

void *cleared(size_t size) {
  void *memory = checked(size);
  memset(memory, 0, size);
  return memory;
}

//= from_wrappers memory: none
void from_wrappers(int *x, int *y) {
  *x = 1; // a
  *y = 2; // b
}

void *(*allocator)(size_t) = checked;

//= from_a_chosen_wrapper memory: none
void from_a_chosen_wrapper(int *x, int *y) {
  *x = 1; // a
  *y = 2; // b
}

struct mixed {
  int counts[4];
  int *left, *right;
};

// An index that may be anything reaches the pointers too, but an `int` cannot carry one.
//= beside_numbers memory: none
void beside_numbers(struct mixed *mixed, int i, int j) {
  mixed->counts[i] = mixed->counts[j];
  *mixed->left = 1;  // a
  *mixed->right = 2; // b
}

void *last;
void *cached(size_t size) {
  if (!last)
    last = malloc(size);
  return last;
}

//= from_a_cache memory: output a>b same
void from_a_cache(int *x, int *y) {
  *x = 1; // a
  *y = 2; // b
}

void set_first(void) { first[0] = 1; }
void set_second(void) { second[0] = 1; }
void set_third(void) { third[0] = 1; }
struct {
  void (*chosen[2])(void), (*other)(void);
} table = {{set_first, set_second}, set_third};

//= by_pointer memory: output a>b same; output a>c same
void by_pointer(int which) {
  table.chosen[which & 1](); // a
  first[0] = 2;              // b
  second[0] = 2;             // c
  third[0] = 2;              // d
}

int main(int n, char **argv) {
  apart(first, second, n);
  apart(third, second, n);
  sometimes_one(first, second);
  sometimes_one(second, second);

  struct pair pair = {first, second}, copy;
  through_fields(&pair);
  memcpy(&copy, &pair, sizeof pair);
  through_a_copy(&copy);
  struct pair *pairs = malloc(n * sizeof *pairs);
  for (int i = 0; i < n; i++)
    pairs[i].left = first, pairs[i].right = second;
  through_elements(pairs, n / 2, n / 3);

  int *original = third, *bytewise;
  for (int i = 0; i < sizeof original; i++)
    ((char *)&bytewise)[i] = ((char *)&original)[i];
  through_bytes(&bytewise);
  int **small = malloc(8);
  *small = third;
  through_realloc(realloc(small, 64));
  through_varargs(1, second);
  through_a_tag((uintptr_t)third | 1);
  round_down(third, second + 1, n);
  through_rounding(divided.pointer, shifted.pointer);

  from_wrappers(cleared(4), cleared(4));
  from_a_chosen_wrapper(allocator(4), allocator(4));
  beside_numbers(&(struct mixed){{0}, first, second}, n, n / 2);
  from_a_cache(cached(4), cached(4));
  by_pointer(n);
  table.other();
}
