// What tells two accesses apart within one function of an open module.
#include <stdlib.h>
#include <string.h>

void unseen(void);
void keep(int *);

int first[64], second[64];
static int hidden;

//= distinct_globals memory: none
void distinct_globals(int i, int j) {
  first[i] = 1;  // a
  second[j] = 2; // b
}

// Unseen code may pass an exported global, and cannot know a static one.
//= parameter_and_globals memory: output a>c same
void parameter_and_globals(int *x) {
  first[0] = 1; // a
  hidden = 2;   // b
  *x = 3;       // c
}

//= unescaped_local memory: flow a>c same
int unescaped_local(int i, int j) {
  int x[8];
  x[i] = 1;    // a
  unseen();    // b
  return x[j]; // c
}

//= escaped_local memory: flow a>b same; output a>b same; flow a>c same; flow b>c same
int escaped_local(int i, int j) {
  int x[8];
  keep(x);
  x[i] = 1;    // a
  unseen();    // b
  return x[j]; // c
}

//= fresh_memory memory: none
int *fresh_memory(int *x) {
  int *y = malloc(8), *z = malloc(8);
  *x = 1; // a
  *y = 2; // b
  *z = 3; // c
  keep(z);
  return y;
}

union word {
  int whole;
  char bytes[8];
};

//= byte_ranges memory: anti a>b same
int byte_ranges(union word *u) {
  int whole = u->whole; // a
  u->bytes[2] = 0;      // b
  u->bytes[4] = 0;      // c
  return whole;
}

//= types memory: output a>c same; output b>c same
void types(int *x, float *y, char *z) {
  *x = 1; // a
  *y = 2; // b
  *z = 3; // c
}

struct point {
  int x, y;
};
struct line {
  struct point from, to;
};

//= fields memory: output a>c same; output a>d same; output b>d same; output c>d same
void fields(struct point *p, struct point *q, struct line *l, int *any) {
  p->x = 1;    // a
  q->y = 2;    // b
  l->to.x = 3; // c
  *any = 4;    // d
}

//= punned memory: output a>b same
void punned(int *x, long i) {
  x[i] = 1;                     // a
  ((short *)&x[i])[1] = 2;      // b
}

//= restricted memory: none
void restricted(int *restrict x, int *y, int n) {
  for (int i = 0; i < n; i++)
    x[i] = y[i + 1]; // a
}

//= struct_copy memory: anti a>b same; anti b>c same
int struct_copy(struct line *restrict to, struct line *restrict from) {
  int old = to->to.y; // a
  *to = *from;        // b
  from->to.x = 0;     // c
  return old;
}

struct node {
  struct node *next;
  int value;
};

//= list carried: flow a>a 1..; output a>a 1..
void list(struct node *node) {
  while (node) {
    node->value++;     // a
    node = node->next; // b
  }
}

//= arms memory: output a>c same; output b>c same
void arms(volatile int *x, volatile char *y, int which) {
  if (which)
    *x = 1; // a
  else
    *y = 2; // b
  *x = 3;   // c
}
