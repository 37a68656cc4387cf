// Handlers, and a constructor, that call into library.cpp.

#include "library.h"

static Queue<int> queue;
Event at_start;

extern "C" {
void foreign(void (*callback)());

void A_IRQHandler() { direct(); }
void B_IRQHandler() { aliased(); }
void C_IRQHandler() { calls_weak(); }
void D_IRQHandler() { calls_pointer(); }
void E_IRQHandler() { threaded("\0\1\2"); }
void F_IRQHandler() { Event event; }
void G_IRQHandler() { queue.push(1); }
void H_IRQHandler() { foreign(direct); }
void I_IRQHandler() { foreign(A_IRQHandler), direct(); }
void SystemInit() { clears_gate(); }
}
