#include <stdio.h>

#include "area.h"

int main(void) { printf("%s: %d\n", describe(), area(5)); }
