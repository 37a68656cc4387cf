#include <stdint.h>

#define PERSISTENT __attribute__((section(".persistent")))

void print_number(const char *label, uint32_t number);

/* Power failures, which the board imitates with a timer. */
void start_failures(void);
void stop_failures(void);
extern uint32_t failures;

/* Goes on from the last checkpoint. Returns only if there is none. */
void restore_checkpoint(void);
