// Nothing calls into this file either, but it is the program's own.
extern "C" int puts(const char *);

static int shown = puts("banner");
