const char *describe(void) { return "app"; }
