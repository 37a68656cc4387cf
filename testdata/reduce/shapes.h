/* A shape is one way to write a sum. check.c runs each and compares it with integer arithmetic. */

#define BINS 7

/* What a shape adds to out[], whose elements hold the start values. */
enum terms {
  SUM,        /* out[0] += x[i] */
  DIFFERENCE, /* out[0] -= x[i] */
  DOT,        /* out[0] += x[i] * y[i] */
  POSITIVE,   /* out[0] += x[i], where y[i] > 0 */
  GATHER,     /* out[0] += x[index[i]] */
  MAGNITUDE,  /* out[0] += fabs(x[i]) */
  BOTH,       /* out[0] += x[i] and y[i] */
  EACH,       /* out[0] += x[i], and out[1] += y[i] */
  SCATTER,    /* out[index[i] % BINS] += x[i] */
  FLOATS,     /* as a float, out[0] += (float)x[i] */
  INTO_FLOAT, /* as a float, out[0] += x[i] */
  EACH_FLOAT, /* FLOATS, and the same for out[1] and y[i] */
};

#define SHAPE(name) void name(int n, const double *x, const double *y, const int *index, double *out)

struct shape {
  const char *name;
  enum terms terms;
  SHAPE((*run));
  /* The sum starts from +0, and the start value is one of its terms. */
  int from_zero;
};

#define ROW(name, terms) {#name, terms, name, 0}

/* Ends with a row of zeros. */
#ifdef __cplusplus
extern "C" const struct shape shapes[];
#else
extern const struct shape shapes[];
#endif
