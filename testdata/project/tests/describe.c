const char *describe(void) { return "selftest"; }
