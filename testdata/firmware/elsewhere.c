__attribute__((section(".fram"))) int events;

void elsewhere(void) { events++; }
