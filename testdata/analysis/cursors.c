// Pointers and counters that move one way by varying amounts.

//= filter carried: none
void filter(int *restrict out, int *in, int n) {
  for (int i = 0; i < n; i++)
    if (in[i] > 0)
      *out++ = in[i]; // a
}

//= by_index carried: none
void by_index(int *restrict out, int *in, int n) {
  for (int i = 0, count = 0; i < n; i++) {
    if (in[i] > 0)
      out[count++] = 1; // a
    if (in[i] & 1)
      out[count++] = 2; // b
  }
}

//= downwards carried: none
void downwards(int *restrict out, int *in, int n) {
  for (int i = 0; i < n; i++)
    if (in[i] > 0)
      *--out = i; // a
}

//= may_stand_still carried: output a>a 1..
void may_stand_still(int *restrict out, int *in, int n) {
  for (int i = 0; i < n; i++) {
    *out = i; // a
    if (in[i] > 0)
      out++;
  }
}

//= may_go_back carried: output a>a 1..
void may_go_back(int *restrict out, int *in, int n) {
  for (int i = 0; i < n; i++) {
    if (in[i] > 0)
      *out++ = i; // a
    else
      out--;
  }
}

//= looks_back carried: flow a>a 1..
void looks_back(int *restrict out, int *in, int n) {
  for (int i = 0; i < n; i++)
    if (in[i] > 0)
      *out = out[-1] + 1, out++; // a
}
