// Recursive programs of untied tasks: a merge sort, the n-queens count and a sparse LU factorisation.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static unsigned next(unsigned *state) { return (*state = *state * 1664525 + 1013904223) >> 8; }

static int compare(const void *left, const void *right) { return *(const int *)left - *(const int *)right; }

static void merge(const int *a, int a_count, const int *b, int b_count, int *to) {
  if (a_count < b_count) return merge(b, b_count, a, a_count, to);
  if (a_count < 128) {
    for (int i = 0, j = 0; i + j < a_count + b_count;)
      *to++ = j == b_count || (i < a_count && a[i] <= b[j]) ? a[i++] : b[j++];
    return;
  }
  int middle = a_count / 2, below = 0;
  for (int above = b_count; below < above;) {
    int probe = (below + above) / 2;
    if (b[probe] < a[middle]) below = probe + 1;
    else above = probe;
  }
#pragma omp task untied
  merge(a, middle, b, below, to);
#pragma omp task untied
  merge(a + middle, a_count - middle, b + below, b_count - below, to + middle + below);
#pragma omp taskwait
}

static void sort(int *keys, int *spare, int count) {
  if (count < 100) return qsort(keys, count, sizeof *keys, compare);
  int half = count / 2;
#pragma omp task untied
  sort(keys, spare, half);
#pragma omp task untied
  sort(keys + half, spare + half, count - half);
#pragma omp taskwait
  merge(keys, half, keys + half, count - half, spare);
  memcpy(keys, spare, count * sizeof *keys);
}

static void sorting(int count) {
  int *keys = malloc(2 * count * sizeof *keys);
  unsigned state = 1, hash = 0;
  for (int i = 0; i < count; i++) keys[i] = next(&state);
#pragma omp parallel
#pragma omp single nowait
#pragma omp task untied
  sort(keys, keys + count, count);
  for (int i = 0; i < count; i++) hash = hash * 31 + keys[i];
  printf("sorted %d keys from %d to %d: %u\n", count, keys[0], keys[count - 1], hash);
  free(keys);
}

static int leaves;
#pragma omp threadprivate(leaves)

static int queens(int size, int row, unsigned columns, unsigned left, unsigned right) {
  int counts[16] = {0}, total = 0;
  if (row == size) return leaves++, 1;
  for (int column = 0; column < size; column++) {
    unsigned bit = 1u << column;
    if ((columns | left | right) & bit) continue;
#pragma omp task untied shared(counts) final(row > 4)
    counts[column] = queens(size, row + 1, columns | bit, (left | bit) << 1, (right | bit) >> 1);
  }
#pragma omp taskwait
  for (int column = 0; column < size; column++) total += counts[column];
  return total;
}

static void placing(int size) {
  int placements = 0, counted = 0;
#pragma omp parallel
  {
#pragma omp single
    placements = queens(size, 0, 0, 0, 0);
#pragma omp critical
    counted += leaves;
  }
  printf("%d queens: %d placements, %d counted by the threads\n", size, placements, counted);
}

enum { BLOCKS = 9, SIDE = 8 };
typedef double (*Block)[SIDE];
static Block matrix[BLOCKS][BLOCKS];

// Eliminates with the pivots of `diagonal`, which may be `block` itself.
static void solve_right(Block diagonal, Block block) {
  for (int k = 0; k < SIDE; k++)
    for (int i = diagonal == block ? k + 1 : 0; i < SIDE; i++) {
      block[i][k] /= diagonal[k][k];
      for (int j = k + 1; j < SIDE; j++) block[i][j] -= block[i][k] * diagonal[k][j];
    }
}

static void subtract_product(Block left, Block right, Block block, int is_triangular) {
  for (int k = 0; k < SIDE; k++)
    for (int i = is_triangular ? k + 1 : 0; i < SIDE; i++)
      for (int j = 0; j < SIDE; j++) block[i][j] -= left[i][k] * right[k][j];
}

static void factorise_from(int k) {
  if (k == BLOCKS) return;
  solve_right(matrix[k][k], matrix[k][k]);
  for (int i = k + 1; i < BLOCKS; i++) {
    if (matrix[k][i]) {
#pragma omp task untied
      subtract_product(matrix[k][k], matrix[k][i], matrix[k][i], 1);
    }
    if (matrix[i][k]) {
#pragma omp task untied
      solve_right(matrix[k][k], matrix[i][k]);
    }
  }
#pragma omp taskwait
  for (int i = k + 1; i < BLOCKS; i++)
    for (int j = k + 1; j < BLOCKS; j++)
      if (matrix[i][k] && matrix[k][j]) {
#pragma omp task untied
        {
          if (!matrix[i][j]) matrix[i][j] = calloc(SIDE, sizeof *matrix[i][j]);
          subtract_product(matrix[i][k], matrix[k][j], matrix[i][j], 0);
        }
      }
#pragma omp taskwait
#pragma omp task untied
  factorise_from(k + 1);
}

static void factorising(void) {
  unsigned state = 2, filled = 0;
  double sum = 0;
  for (int i = 0; i < BLOCKS; i++)
    for (int j = 0; j < BLOCKS; j++) {
      if (i != j && next(&state) % 3) continue;
      matrix[i][j] = malloc(SIDE * sizeof *matrix[i][j]);
      for (int at = 0; at < SIDE * SIDE; at++)
        matrix[i][j][at / SIDE][at % SIDE] = next(&state) % 100 / 50.0 + (i == j && at % (SIDE + 1) == 0) * 99;
    }
#pragma omp parallel
#pragma omp single nowait
  factorise_from(0);
  for (int i = 0; i < BLOCKS; i++)
    for (int j = 0; j < BLOCKS; j++)
      for (int at = 0; matrix[i][j] && at < SIDE * SIDE; at++, filled++) sum += matrix[i][j][at / SIDE][at % SIDE];
  printf("LU of %u entries: %a\n", filled, sum);
}

int main(int argc, char **argv) {
  sorting(argc > 1 ? atoi(argv[1]) : 6000);
  placing(argc > 2 ? atoi(argv[2]) : 8);
  factorising();
}
