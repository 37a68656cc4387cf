/* What reported.c calls and the pass does not see. */

double elsewhere(int i) { return i % 5; }

int MPI_Allreduce(const void *own, void *total, int count, int type, int operation, int group) {
  *(double *)total = *(const double *)own;
  return count - 1 + type + operation + group;
}
