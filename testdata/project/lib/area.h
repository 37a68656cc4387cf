int area(int side);
const char *unit(void);
const char *describe(void);
