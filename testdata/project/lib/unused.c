// Nothing calls into this file, so a linker leaves it out of a program.
int puts(const char *);

__attribute__((constructor)) static void announce(void) { puts("unused"); }
