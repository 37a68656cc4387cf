#include <stdio.h>

#include "area.h"

int main(int argc, char **argv) { printf("%s: %d %s\n", describe(), area(argc + 2), unit()); }
