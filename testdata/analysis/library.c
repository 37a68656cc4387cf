// The C library in a whole program.
//= closed
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int number;
double values[64];
char text[64], spare[64];

//= mathematics memory: output a>a 1..63
void mathematics(void) {
  for (int i = 0; i < 64; i++) {
    double x = values[i]; // b
    x = log(x);           // a
    number += x > 0;
  }
}

//= reads_errno memory: flow a>c same
int reads_errno(double x) {
  x = log(x);       // a
  number = x;       // b
  return errno;     // c
}

// Standard output and standard error may be one file.
//= streams memory: flow a>c same; anti a>c same; output a>c same
void streams(void) {
  printf("%d", 1);     // a
  number = 2;          // b
  fputc('x', stderr);  // c
}

//= prints memory: flow a>c same
void prints(void) {
  text[3] = 1;           // a
  spare[3] = 1;          // b
  printf("%s %p", text); // c
}

//= counts memory: flow a>b same
int counts(void) {
  printf("ab%n", &number); // a
  return number;           // b
}

//= hidden_state memory: flow a>c same; anti a>c same; output a>c same
int hidden_state(void) {
  int s = rand();    // a
  number = 1;        // b
  return s + rand(); // c
}

//= lengths memory: flow a>b same
int lengths(void) {
  memcpy(text, spare, 20); // a
  int s = text[19];        // b
  return s + text[20];     // c
}

//= result_points_inside memory: output a>b same
void result_points_inside(int wanted) {
  char *found = strchr(text, wanted);
  *found = 0;   // a
  text[9] = 1;  // b
  spare[9] = 1; // c
}

//= releases memory: anti a>b same
int releases(int *x) {
  int last = x[7]; // a
  free(x);         // b
  return last;
}

int comparisons;
int compare(const void *left, const void *right) {
  comparisons++;
  return *(const char *)left - *(const char *)right;
}

//= sorts memory: flow a>b same; flow a>c same
int sorts(char *list) {
  qsort(list, 8, 1, compare); // a
  int s = comparisons;        // b
  s += list[5];               // c
  return s + number;          // d
}

int main(void) { return releases(calloc(8, 4)) + sorts(malloc(8)); }

//= percent_m_reads_errno memory: flow a>b same; output a>b same
void percent_m_reads_errno(const char *format, __builtin_va_list list) {
  errno = 1;                                  // a
  vsnprintf(text, sizeof text, format, list); // b
}
