/* Each function that must not checkpoint updates a variable, itself or through a callee. */

#include <kerf.h>

#define PERSISTENT __attribute__((section(".fram")))

PERSISTENT int by_name, by_table, by_attribute, by_mark, by_callback, by_main, shared;
int saved;

void elsewhere(void);
int main(void);

__attribute__((noinline)) void bump(int *counter) { ++*counter; }

static void callback(void) { by_callback++; }
static void other_callback(void) { by_callback--; }
static void (*const callbacks[])(void) = {callback, other_callback};

void TIM2_IRQHandler(void) { bump(&by_name); }
static void on_byte(void) { by_table++, callbacks[saved & 1](), elsewhere(); }
__attribute__((interrupt)) void on_edge(void) { by_attribute++; }
KERF_NO_CHECKPOINT void critical(void) { bump(&by_mark); }
void Reset_Handler(void) { main(); }

/* Ordinary code, whatever its name suggests. */
void Error_Handler(void) { shared++; }

__attribute__((section(".isr_vector"), used)) static void (*const table[])(void) = {Reset_Handler, on_byte};

__attribute__((noinline)) void only_saved(void) { saved++; }

int main(void) {
    bump(&by_main);
    only_saved();
    critical();
    return by_main + saved + by_mark;
}
