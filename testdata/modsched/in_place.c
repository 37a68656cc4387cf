/* Loops over two pointers into one array: equal ones, or with an argument, at every small distance in bytes. */

#include <stdio.h>

typedef int word __attribute__((aligned(1), may_alias));

__attribute__((noinline)) void forwards(word *to, const word *from, int n) {
  for (int i = 0; i < n; i++) to[i] = (from[i] * 3u + 1) ^ 5;
}

__attribute__((noinline)) void backwards(word *to, const word *from, int n) {
  for (int i = n - 1; i >= 0; i--) to[i] = (from[i] * 5u + 2) ^ 9;
}

__attribute__((noinline)) void stencil(word *to, const word *from, int n) {
  for (int i = 0; i < n; i++) to[i] = from[i + 1] * 3u + from[i + 2] * 7u;
}

int main(int count, char **words) {
  static unsigned char bytes[1024];
  void (*volatile loops[])(word *, const word *, int) = {forwards, backwards, stencil};
  int farthest = count > 1 ? 170 : 0;
  for (int loop = 0; loop < 3; loop++) {
    unsigned hash = 0;
    for (int distance = -farthest; distance <= farthest; distance++) {
      for (int i = 0; i < 1024; i++) bytes[i] = i * 7;
      loops[loop]((word *)(bytes + 400 + distance), (word *)(bytes + 400), 40);
      for (int i = 0; i < 1024; i++) hash = hash * 31 + bytes[i];
    }
    printf("%08x\n", hash);
  }
}
