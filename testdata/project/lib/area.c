#include "area.h"

int area(int side) { return side * side; }
const char *unit(void) { return UNIT; }
